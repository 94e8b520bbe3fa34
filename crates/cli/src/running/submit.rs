//! `orchestrator submit`.

use std::path::Path;

pub fn submit(_workflow: &Path, _out: &Path, _venue: &super::Venue) -> anyhow::Result<()> {
    todo!()
}
