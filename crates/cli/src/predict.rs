//! `orchestrator predict`.

#[derive(clap::Args)]
pub struct Predict {}

impl Predict {
    pub fn run(self) -> anyhow::Result<()> {
        todo!()
    }
}
