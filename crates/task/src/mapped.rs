//! Large inputs are mapped into memory, and a task can give back the pages that it has read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};

/// These are the open maps by their address, since `Bytes` does not tell what owns it.
static MAPS: Mutex<BTreeMap<usize, Weak<Mmap>>> = Mutex::new(BTreeMap::new());

fn maps() -> MutexGuard<'static, BTreeMap<usize, Weak<Mmap>>> {
    MAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Listed(Arc<Mmap>);

impl AsRef<[u8]> for Listed {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        maps().remove(&self.0.as_ptr().addr());
    }
}

/// Maps a file for reading.
///
/// # Safety
///
/// Nobody may write to the file while the bytes live.
pub unsafe fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: the caller promises just that.
    let map = Arc::new(unsafe { Mmap::map(file)? });
    maps().insert(map.as_ptr().addr(), Arc::downgrade(&map));
    Ok(Bytes::from_owner(Listed(map)))
}

/// Takes a mapped input's pages out of the process's memory, until they are read again. It does
/// nothing to any other bytes.
pub fn release(input: &Bytes) {
    let Some(map) = maps().get(&input.as_ptr().addr()).and_then(Weak::upgrade) else { return };
    // SAFETY: the map is shared and read-only, and its file does not change, so each page comes back
    // with the same contents. If the advice fails, the pages merely stay.
    let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
}
