//! The coordinator remembers a mark of the ledger of each site that shares only aggregates.
//!
//! Each site has a small file apart from sled, so that losing the cache's index cannot let a site
//! that has lost its ledger start afresh unnoticed.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use orchestrator_store::{Error, Result, write_private};
use orchestrator_task::{Digest, SiteName};

pub struct Ledgers(pub PathBuf);

impl Ledgers {
    pub fn mark(&self, site: &SiteName) -> Result<Option<String>> {
        let path = self.path(site);
        match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            mark => mark.map(Some).map_err(Error::at(&path)),
        }
    }

    pub fn remember(&self, site: &SiteName, mark: &str) -> Result<()> {
        fs::create_dir_all(&self.0).map_err(Error::at(&self.0))?;
        write_private(&self.path(site), mark.as_bytes())
    }

    /// A site's name may hold any character, so its hash names the file.
    fn path(&self, site: &SiteName) -> PathBuf {
        self.0.join(Digest::of(site.as_str().as_bytes()).to_string())
    }
}
