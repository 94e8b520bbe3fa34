//! The commands that run things, and what other commands need to run a workflow.

mod publish;
mod submit;
mod venue;

pub use publish::publish;
pub use submit::submit;
pub use venue::{Files, Machine, Venue};

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {}
    }
}

#[derive(clap::Args)]
pub struct Logging {}

impl Logging {
    pub fn start(&self) {}
}
