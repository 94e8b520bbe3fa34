//! Writes seeded synthetic consortia in the shapes of five published studies, for `orchestrator
//! demo`. Start at [`Demo`]. Each file in `study/` says who is scanned in one study, and what is
//! planted there.
//!
//! Each measure has a disease pattern of its own, in known regions. How strongly a subject expresses
//! it is the sum of the diagnosis's share, the site's bias and a standard normal term that no other
//! measure has. So no measure is perfect, measures add up, and sites mislead a classifier.

mod anatomy;
mod bold;
mod brain;
mod cohort;
mod consortium;
mod cortex;
mod folder;
mod maps;
mod motion;
mod random;
mod study;
mod workflow;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

pub use folder::Error;
pub use study::{Size, Study};

/// This is one synthetic consortium. Its files depend on nothing else.
#[derive(Clone, Copy, Debug)]
pub struct Demo {
    pub study: Study,
    pub size: Size,
    pub seed: u64,
}

/// This says what [`Demo::write`] left in the folder.
#[derive(Debug)]
pub struct Written {
    pub workflow: PathBuf,
    /// This says whether the workflow was changed after an earlier call wrote it.
    pub edited: bool,
    /// This says how many files were not yet there.
    pub new_files: usize,
}

const WORKFLOW: &str = "workflow.toml";

impl Demo {
    /// Writes whichever of the consortium's files `folder` lacks. It never replaces a file.
    pub fn write(self, folder: &Path, threads: NonZeroUsize) -> Result<Written, Error> {
        let text = workflow::text(self.study, self.size);
        let mut consortium = self.study.consortium(self.size, random::Seed::new(self.seed));
        consortium.add_bytes(WORKFLOW, text.clone().into_bytes());
        let new_files = folder::fill(folder, &self.stamp(), &consortium.into_files(), threads)?;
        let workflow = folder.join(WORKFLOW);
        let edited = std::fs::read(&workflow).is_ok_and(|found| found != text.as_bytes());
        Ok(Written { workflow, edited, new_files })
    }

    fn stamp(self) -> String {
        let (version, full) = (env!("CARGO_PKG_VERSION"), self.size.pick("", " --full"));
        format!("`demo {}{full} --seed {}` of version {version}", self.study.name(), self.seed)
    }
}
