//! This is the command `orchestrator coordinator`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use orchestrator_cluster::{Address, Server, ServerSettings};
use orchestrator_study::StudyDriver;

use super::logging;
use super::machine::DEFAULT_STORE_LIMIT;
use super::runtime::{block_on_all_cores, stop_signal};
use super::span::span;

/// Serve a consortium. The first start creates its authority and DIR/admin.identity.
#[derive(clap::Args)]
pub struct Coordinator {
    /// For the authority, the journal and the cache; on a local disk.
    #[arg(long, value_name = "DIR")]
    store: PathBuf,
    /// The one port that members need to reach.
    #[arg(long, value_name = "HOST:PORT")]
    listen: Address,
    /// The address that members dial [default: that of --listen].
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// The size past which the least recently used work is evicted.
    #[arg(long, value_name = "SIZE", default_value_t = DEFAULT_STORE_LIMIT)]
    store_limit: ByteSize,
    /// Serve Prometheus metrics here, over plain HTTP.
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<Address>,
    /// How long a worker may be silent before its tasks go to others.
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = span)]
    lease: Duration,
    /// How long members' certificates last. They renew themselves after a third of it.
    #[arg(long, value_name = "TIME", default_value = "180days", value_parser = span)]
    certificate_lifetime: Duration,
}

impl Coordinator {
    pub fn run(self) -> anyhow::Result<()> {
        logging::speak_as_service();
        let Self { store, listen, advertise, store_limit, metrics, lease, certificate_lifetime } =
            self;
        let store_limit = store_limit.0;
        let settings = ServerSettings {
            store,
            store_limit,
            listen,
            advertise,
            metrics,
            lease,
            certificate_lifetime,
        };
        block_on_all_cores(async {
            let stop = stop_signal()?;
            Server::bind(settings, Arc::new(StudyDriver)).await?.serve(stop).await
        })
    }
}
