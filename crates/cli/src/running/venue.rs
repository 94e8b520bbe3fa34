//! Where a workflow runs: in this process, or on a coordinator.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use bytesize::ByteSize;
use orchestrator_study::Goal;

/// Contents by relative path.
pub type Files = BTreeMap<String, Bytes>;

#[derive(Clone, Default, clap::Args)]
pub struct Venue {
    #[arg(long)]
    pub data: Option<PathBuf>,
    #[arg(long)]
    pub store: Option<PathBuf>,
    #[command(flatten)]
    pub machine: Machine,
    #[arg(long)]
    pub identity: Option<PathBuf>,
}

#[derive(Clone, Default, clap::Args)]
pub struct Machine {
    #[arg(long)]
    pub threads: Option<std::num::NonZeroU32>,
    #[arg(long)]
    pub memory: Option<ByteSize>,
}

impl Venue {
    pub fn run(&self, _workflow: &Path, _goal: Goal, _assets: Files) -> anyhow::Result<Files> {
        todo!()
    }
}
