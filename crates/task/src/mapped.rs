//! Large inputs are mapped into memory, and a task can give back the pages that it has read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};

use crate::Digest;

/// A file is known by the hash of its contents and by its inode, which a repair changes.
type FileKey = (Digest, u64);

/// These are the open maps.
struct Maps {
    /// `Bytes` does not tell what owns it, but it has an address.
    by_address: BTreeMap<usize, Weak<Map>>,
    by_file: BTreeMap<FileKey, Weak<Map>>,
}

static MAPS: Mutex<Maps> =
    Mutex::new(Maps { by_address: BTreeMap::new(), by_file: BTreeMap::new() });

fn maps() -> MutexGuard<'static, Maps> {
    MAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Map {
    pages: Mmap,
    key: FileKey,
}

impl Drop for Map {
    fn drop(&mut self) {
        let mut maps = maps();
        maps.by_address.remove(&self.pages.as_ptr().addr());
        // Another thread may have mapped the file anew meanwhile.
        if maps.by_file.get(&self.key).is_some_and(|map| map.strong_count() == 0) {
            maps.by_file.remove(&self.key);
        }
    }
}

struct Shared(Arc<Map>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0.pages
    }
}

/// Maps a file whose contents have this `digest`, for reading.
///
/// Tasks that read one file at the same time share its map. Linux allows a process 65,530 maps,
/// which a few dozen tasks on the images of a few thousand subjects would otherwise exceed.
///
/// # Safety
///
/// Nobody may write to the file while the bytes live.
pub unsafe fn map(file: &File, digest: Digest) -> io::Result<Bytes> {
    let key = (digest, file.metadata()?.ino());
    let mut maps = maps();
    if let Some(map) = maps.by_file.get(&key).and_then(Weak::upgrade) {
        return Ok(Bytes::from_owner(Shared(map)));
    }
    // SAFETY: the caller promises just that.
    let map = Arc::new(Map { pages: unsafe { Mmap::map(file)? }, key });
    maps.by_address.insert(map.pages.as_ptr().addr(), Arc::downgrade(&map));
    maps.by_file.insert(key, Arc::downgrade(&map));
    Ok(Bytes::from_owner(Shared(map)))
}

/// Takes a mapped input's pages out of the process's memory, until they are read again. It does
/// nothing to any other bytes.
pub fn release(input: &Bytes) {
    let map = maps().by_address.get(&input.as_ptr().addr()).and_then(Weak::upgrade);
    let Some(map) = map else { return };
    // SAFETY: the map is shared and read-only, and its file does not change, so each page comes back
    // with the same contents. If the advice fails, the pages merely stay.
    let _ = unsafe { map.pages.unchecked_advise(UncheckedAdvice::DontNeed) };
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::Artifact;

    #[test]
    fn readers_of_one_file_share_a_map_until_the_last_is_done() {
        let digest = Artifact::of(b"features").digest;
        let [file, repaired] = [(); 2].map(|()| {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(b"features").unwrap();
            file
        });
        // SAFETY: the files have no names, and are not written to again.
        let [first, second, other] =
            [&file, &file, &repaired].map(|file| unsafe { map(file, digest) }.unwrap());
        assert_eq!(first.as_ptr(), second.as_ptr());
        assert_ne!(first.as_ptr(), other.as_ptr());
        release(&first);
        drop((first, other));
        assert_eq!(second, b"features"[..]);
        drop(second);
        assert!(maps().by_file.is_empty() && maps().by_address.is_empty());
    }
}
