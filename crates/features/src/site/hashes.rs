//! Remembers the hashes of a site's files, so that an unchanged file is not read again.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use orchestrator_tables::{MAX_BYTES, Problem, Table};
use orchestrator_task::{Digest, Failure};
use orchestrator_workflow::cohort::Permission;
use serde::{Deserialize, Serialize};

use super::Access;
use orchestrator_task::kind::{decode, encode};

/// This is a file as the inventory found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HashedFile {
    /// The path is relative to the data folder.
    pub path: String,
    pub digest: Digest,
    stamp: Stamp,
}

/// This says what changes when a file does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Stamp {
    size: u64,
    modified: Option<Duration>,
    inode: u64,
    /// Unlike the time of modification, `cp -p` and `touch` cannot set this back.
    changed: (i64, i64),
}

impl Stamp {
    fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ino(), (metadata.ctime(), metadata.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (inode, changed) = (0, (0, 0));
        let modified = metadata.modified()?.duration_since(SystemTime::UNIX_EPOCH).ok();
        Ok(Self { size: metadata.len(), modified, inode, changed })
    }

    /// A file written this recently can be written again without its times moving on.
    fn is_fresh(&self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.modified.is_none_or(|modified| now.abs_diff(modified) < Duration::from_secs(2))
    }
}

/// Hashes a file that has just been opened. It is read and not mapped, since a mapped file that
/// someone truncates would kill the process.
fn hash(file: File) -> io::Result<Digest> {
    /// So many bytes take few system calls, and are still in the processor's cache when hashed.
    const BLOCK: usize = 256 << 10;
    let (mut file, mut hasher) = (BufReader::with_capacity(BLOCK, file), blake3::Hasher::new());
    io::copy(&mut file, &mut hasher)?;
    Ok(Digest(hasher.finalize().into()))
}

impl HashedFile {
    pub fn size(&self) -> u64 {
        self.stamp.size
    }

    pub fn unreadable(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::input(format!("{}: cannot be read: {cause}", self.path))
    }

    pub fn changed(&self) -> Failure {
        Failure::system(format!("{} changed during the run; submit again", self.path))
    }

    /// Call it after reading the file, or outputs could be cached under contents that they did not
    /// come from. `keyed` is the hash in the task's key.
    pub fn verify(&self, keyed: Digest, access: &Access) -> Result<(), Failure> {
        let is_same = || {
            let file = access.open(&self.path)?;
            let is_untouched = self.digest == keyed && Stamp::of(&file)? == self.stamp;
            io::Result::Ok(is_untouched || hash(file)? == keyed)
        };
        match is_same().map_err(|cause| self.unreadable(cause))? {
            true => Ok(()),
            false => Err(self.changed()),
        }
    }
}

/// Reads a table whose rows are subjects, and hashes the very bytes that were read.
pub fn read_table(
    access: &Access,
    path: &str,
    sheet: Option<&str>,
) -> Result<(Table, Digest), String> {
    access.allow_rows(path).map_err(|refusal| refusal.to_string())?;
    let unreadable = |cause| format!("{path}: cannot be read: {cause}");
    let mut file = access.open(path).map_err(|cause: io::Error| match cause.kind() {
        io::ErrorKind::NotFound => format!(
            "{path}: there is no such file in the data folder; correct the path or `--data`"
        ),
        _ => unreadable(cause),
    })?;
    if file.metadata().map_err(unreadable)?.len() > MAX_BYTES {
        return Err(format!("{path}: {}", Problem::TooLarge));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    let table = Table::parse_sheet(path, &bytes, sheet).map_err(|error| access.tell(error))?;
    Ok((table, Digest::of(&bytes)))
}

/// These are the hashes of one data folder. Losing them costs only time.
pub struct Hashes {
    file: PathBuf,
    known: BTreeMap<String, (Stamp, Digest)>,
    grown: bool,
}

impl Hashes {
    /// Each site has a file of its own, since inventories of several can run at once.
    pub fn load(access: &Access, sites: &[String]) -> Self {
        let sites = access.policy().map(|_| sites);
        let name = Digest::of(&encode(&(access.root().to_string_lossy(), sites)));
        let file = access.data.state.join(format!("hashes-v1-{}", &name.to_string()[..16]));
        let known = fs::read(&file).ok().and_then(|bytes| decode(&bytes).ok());
        Self { file, known: known.unwrap_or_default(), grown: false }
    }

    pub fn of(&mut self, access: &Access, path: &str) -> io::Result<HashedFile> {
        let file = access.open(path)?;
        let mut stamp = Stamp::of(&file)?;
        let digest = match self.known.get(path) {
            Some(&(known, digest)) if known == stamp => digest,
            _ => {
                let is_fresh = stamp.is_fresh();
                let digest = hash(file)?;
                if is_fresh {
                    // No file has this stamp, so the file is hashed again once it has been read.
                    stamp.modified = None;
                } else {
                    self.known.insert(path.to_owned(), (stamp, digest));
                    self.grown = true;
                }
                digest
            }
        };
        Ok(HashedFile { path: path.to_owned(), digest, stamp })
    }

    pub fn save(&self, access: &Access) {
        let write = || {
            fs::create_dir_all(&access.data.state)?;
            let mut temporary = tempfile::NamedTempFile::new_in(&access.data.state)?;
            temporary.write_all(&encode(&self.known))?;
            io::Result::Ok(temporary.persist(&self.file)?)
        };
        if self.grown
            && let Err(cause) = write()
        {
            tracing::warn!(%cause, "cannot remember file hashes, so the next run reads every file again");
        }
    }
}
