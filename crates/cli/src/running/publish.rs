//! Puts a run's files into a folder.

pub fn publish(_files: &super::Files, _folder: &std::path::Path) -> anyhow::Result<()> {
    todo!()
}
