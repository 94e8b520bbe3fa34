//! Commands call the cluster's asynchronous code through these functions.

use std::path::{Path, PathBuf};

use orchestrator_cluster::{Client, Error};
use orchestrator_task::Failure;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

/// The commands that only talk to a coordinator take this option.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct IdentityArgs {
    /// Who you are, and where the coordinator is.
    #[arg(long, value_name = "FILE", env = "ORCHESTRATOR_IDENTITY")]
    pub identity: PathBuf,
}

/// Runs `work` to its end on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> anyhow::Result<T> {
    finish(&mut Builder::new_current_thread(), work)
}

/// This is like [`block_on`], but uses every core for the connections of a coordinator.
pub fn block_on_all_cores<T>(work: impl Future<Output = Result<T, Error>>) -> anyhow::Result<T> {
    finish(&mut Builder::new_multi_thread(), work)
}

/// Connects, and does `work` with the coordinator.
pub fn call<T>(
    identity: &Path,
    work: impl AsyncFnOnce(&mut Client) -> Result<T, Error>,
) -> anyhow::Result<T> {
    block_on(async { work(&mut Client::connect(identity).await?).await })
}

/// Resolves at SIGTERM or SIGINT, counted from this call. A second SIGINT ends the process.
pub fn stop_signal() -> Result<impl Future<Output = ()>, Failure> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::system)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::system)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tokio::spawn(async move {
            if interrupt.recv().await.is_some() {
                std::process::exit(1);
            }
        });
    })
}

fn finish<T>(
    builder: &mut Builder,
    work: impl Future<Output = Result<T, Error>>,
) -> anyhow::Result<T> {
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(work);
    // Disk work that is under way can be cut off at any point, so none is waited for.
    runtime.shutdown_background();
    Ok(outcome.map_err(Failure::from)?)
}
