//! An artifact may arrive in pieces, even over several connections.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use orchestrator_task::{Artifact, Digest};
use tempfile::NamedTempFile;

use crate::error::if_present;
use crate::{Error, Objects, Result};

/// Dropping it sets the bytes aside for the same sender to go on from; they are no cache entry.
pub struct Partial {
    objects: Arc<Objects>,
    artifact: Artifact,
    /// This is `None` once the transfer has ended, well or badly.
    file: Option<NamedTempFile>,
    set_aside: PathBuf,
    hasher: blake3::Hasher,
}

impl Partial {
    /// Senders never see each other's progress, so that claiming a hash proves nothing.
    pub fn resume(objects: Arc<Objects>, artifact: Artifact, sender: &str) -> Result<Self> {
        let name = format!("{}.{}.part", artifact.digest, Digest::of(sender.as_bytes()));
        let set_aside = objects.incoming().join(name);
        let path = objects.scratch()?.into_temp_path();
        // Of several processes, the one whose rename succeeds goes on, and the others start anew.
        if_present(fs::rename(&set_aside, &path), &set_aside)?;
        let file = File::options().read(true).append(true).open(&path).map_err(Error::at(&path))?;
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(&file).map_err(Error::at(&path))?;
        let file = Some(NamedTempFile::from_parts(file, path));
        Ok(Self { objects, artifact, file, set_aside, hasher })
    }

    /// Returns how many bytes have arrived.
    pub fn offset(&self) -> u64 {
        self.hasher.count()
    }

    pub fn missing(&self) -> u64 {
        self.artifact.size.saturating_sub(self.offset())
    }

    pub fn append(&mut self, data: &[u8]) -> Result<()> {
        let file = self.file.take().filter(|_| data.len() as u64 <= self.missing());
        let mut file = file.ok_or(Error::Mismatch(self.artifact.digest))?;
        file.as_file_mut().write_all(data).map_err(Error::at(&self.objects.root))?;
        self.hasher.update(data);
        self.file = Some(file);
        Ok(())
    }

    /// Stores the artifact if the bytes have its hash, and discards them if not.
    pub fn finish(mut self) -> Result<()> {
        let received =
            Artifact { digest: Digest(self.hasher.finalize().into()), size: self.offset() };
        let file = self.file.take().filter(|_| received == self.artifact);
        self.objects.install(file.ok_or(Error::Mismatch(self.artifact.digest))?, self.artifact)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if let Some(file) = self.file.take().filter(|_| self.offset() > 0) {
            // Failing that, the next attempt starts from the first byte.
            let _ = file.persist(&self.set_aside);
        }
    }
}
