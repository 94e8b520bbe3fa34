//! These are the commands that run workflows and consortia. Other commands run a workflow through
//! [`RunArgs`].

mod administer;
mod coordinator;
mod dashboard;
mod invitations;
mod listing;
mod logging;
mod machine;
mod progress;
mod publish;
mod report;
mod requests;
mod run_args;
mod runs;
mod runtime;
mod slurm;
mod span;
mod submit;
mod worker;
mod worker_args;

pub use logging::{Logging, note};
pub use machine::Machine;
pub use orchestrator_cluster::Files;
pub use publish::{check_writable, publish};
pub use run_args::RunArgs;
pub use submit::{note_warnings, submit};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(visible_alias = "run")]
    Submit(submit::Submit),
    Status(runs::Status),
    Results(runs::Results),
    Report(report::Report),
    Cancel(runs::Cancel),
    Dashboard(dashboard::Dashboard),
    Coordinator(coordinator::Coordinator),
    Invite(invitations::Invite),
    Invitations(invitations::Invitations),
    Withdraw(invitations::Withdraw),
    Join(invitations::Join),
    Worker(worker::Worker),
    Slurm(slurm::Slurm),
    Requests(requests::Requests),
    Approve(requests::Approve),
    Decline(requests::Decline),
    Workers(runs::Workers),
    Members(administer::Members),
    Revoke(administer::Revoke),
    Cache(administer::Cache),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Submit(command) => command.run(),
            Self::Status(command) => command.run(),
            Self::Results(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Cancel(command) => command.run(),
            Self::Dashboard(command) => command.run(),
            Self::Coordinator(command) => command.run(),
            Self::Invite(command) => command.run(),
            Self::Invitations(command) => command.run(),
            Self::Withdraw(command) => command.run(),
            Self::Join(command) => command.run(),
            Self::Worker(command) => command.run(),
            Self::Slurm(command) => command.run(),
            Self::Requests(command) => command.run(),
            Self::Approve(command) => command.run(),
            Self::Decline(command) => command.run(),
            Self::Workers(command) => command.run(),
            Self::Members(command) => command.run(),
            Self::Revoke(command) => command.run(),
            Self::Cache(command) => command.run(),
        }
    }
}
