//! This is the command `orchestrator dashboard`.

mod page;
mod server;

use std::convert::Infallible;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orchestrator_cluster::{Client, Error, Identity, Overview};
use orchestrator_study::requests::{self, Decision};
use orchestrator_task::Failure;
use tokio::sync::watch;

use super::runtime::{block_on, stop_signal};
use page::Page;
use server::Server;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// Serve a live page of runs, sites and workers on this machine, and print its address.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true))]
pub struct Dashboard {
    /// Show what this identity may see of its consortium.
    #[arg(long, value_name = "FILE", env = "ORCHESTRATOR_IDENTITY", group = "source")]
    identity: Option<PathBuf>,
    /// At a site, the worker's store: show its requests and what has left, and take answers.
    #[arg(long, value_name = "DIR", group = "source")]
    store: Option<PathBuf>,
    /// The port of 127.0.0.1 to listen on [default: any free one].
    #[arg(long, value_name = "N")]
    port: Option<u16>,
}

/// The page is made from these.
struct Sources {
    identity: Option<Identity>,
    /// This holds the coordinator's latest answer, or why there is none.
    consortium: watch::Receiver<Result<Overview, String>>,
    store: Option<PathBuf>,
}

impl Dashboard {
    pub fn run(self) -> anyhow::Result<()> {
        let identity =
            self.identity.as_deref().map(Identity::load).transpose().map_err(Failure::from)?;
        if let Some(store) = &self.store {
            orchestrator_study::federated::overview(store)?;
        }
        let (latest, consortium) = watch::channel(Err("Connecting to the coordinator.".to_owned()));
        let sources = Arc::new(Sources { identity, consortium, store: self.store });
        block_on(async {
            let stop = stop_signal()?;
            let server = Server::bind(self.port.unwrap_or(0)).await?;
            writeln!(stdout(), "{}", server.url()).map_err(Failure::system)?;
            if let Some(identity) = self.identity {
                tokio::spawn(keep_asking(identity, latest));
            }
            tokio::select! {
                never = server.serve(sources) => match never {},
                () = stop => Ok(()),
            }
        })
    }
}

impl Sources {
    fn page(&self) -> Page {
        let mut page = Page::default();
        if let Some(store) = &self.store {
            page.add_site(store, orchestrator_study::federated::overview(store));
        }
        if let Some(identity) = &self.identity {
            page.add_consortium(identity, &self.consortium.borrow());
        }
        page
    }

    fn decide(
        &self,
        request: u64,
        decision: Decision,
        reason: Option<String>,
    ) -> Result<(), Failure> {
        let no_store = || Failure::input("this dashboard was started without --store");
        let store = self.store.as_ref().ok_or_else(no_store)?;
        requests::decide(store, request, decision, reason).map(drop)
    }
}

/// No error ends the dashboard, since a site's requests can be answered without the coordinator.
/// The error takes the place of the last answer, so a revoked identity sees nothing more.
async fn keep_asking(identity: PathBuf, latest: watch::Sender<Result<Overview, String>>) {
    loop {
        let Err(error) = ask_until_error(&identity, &latest).await;
        latest.send_modify(|latest| *latest = Err(error.to_string()));
        tokio::time::sleep(RETRY_INTERVAL).await;
    }
}

async fn ask_until_error(
    identity: &Path,
    latest: &watch::Sender<Result<Overview, String>>,
) -> Result<Infallible, Error> {
    let mut client = Client::connect(identity).await?;
    loop {
        client.renew_if_due().await?;
        let overview = client.overview().await?;
        latest.send_modify(|latest| *latest = Ok(overview));
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
