//! A server puts a coordinator on the network.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use orchestrator_store::{Role, Store};
use orchestrator_task::{Driver, Failure};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use super::ledgers::Ledgers;
use super::{Coordinator, Mode, serve};
use crate::identity::Authority;
use crate::{Address, Error, Result, unblock};

/// A caller may take this long over the TLS handshake.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const CONCURRENT_HANDSHAKES: usize = 512;

pub struct ServerSettings {
    pub store: PathBuf,
    pub store_limit: u64,
    pub listen: Address,
    /// Members dial this address, if it is not `listen`.
    pub advertise: Option<Address>,
    pub metrics: Option<Address>,
    /// A worker that is silent for this long is taken for dead.
    pub lease: Duration,
    pub certificate_lifetime: Duration,
}

pub struct Server {
    coordinator: Arc<Coordinator>,
    authority: Arc<Authority>,
    listener: TcpListener,
    metrics: Option<TcpListener>,
}

impl Server {
    /// Takes the store and the ports, and on a first start creates the authority.
    pub async fn bind(settings: ServerSettings, driver: Arc<dyn Driver>) -> Result<Self> {
        let (listener, bound) = listen(&settings.listen).await?;
        if bound.ip().is_unspecified() && settings.advertise.is_none() {
            return Err(Failure::input(format!(
                "nobody can dial the wildcard address {}; add --advertise HOST:PORT",
                settings.listen
            ))
            .into());
        }
        let address = settings.advertise.unwrap_or_else(|| settings.listen.with_port(bound.port()));
        let mut metrics = None;
        if let Some(address) = &settings.metrics {
            let (listener, bound) = listen(address).await?;
            tracing::info!("metrics are at http://{bound}/metrics");
            metrics = Some(listener);
        }
        let store = Arc::new(Store::open(&settings.store, Role::Coordinator)?);
        let authority = Arc::new(Authority::open(
            &settings.store,
            address.clone(),
            settings.certificate_lifetime,
        )?);
        authority.refresh_administrator()?;
        let ledgers = Ledgers(settings.store.join("ledgers"));
        let mode =
            Mode::Consortium { authority: authority.clone(), lease: settings.lease, ledgers };
        let coordinator = Coordinator::start(store, settings.store_limit, driver, mode);
        coordinator.resume()?;
        tracing::info!("listening on {bound} as {address}");
        Ok(Self { coordinator, authority, listener, metrics })
    }

    /// Serves until `stop` resolves. Runs in progress stay in the journal.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { coordinator, authority, listener, metrics } = self;
        let acceptor = TlsAcceptor::from(Arc::new(authority.server_config()?));
        let handshake = move |stream: TcpStream| {
            let (acceptor, peer) = (acceptor.clone(), stream.peer_addr().ok());
            async move {
                let secured =
                    tokio::time::timeout(HANDSHAKE_TIME, acceptor.accept(stream)).await.ok()?;
                // A probe that only opens the port is no news.
                let is_news =
                    |cause: &&std::io::Error| cause.kind() == std::io::ErrorKind::InvalidData;
                if let Some(cause) = secured.as_ref().err().filter(is_news) {
                    tracing::warn!(?peer, "refused a connection: {cause}");
                }
                secured.ok().map(Ok)
            }
        };
        let connections = futures::stream::unfold(listener, |listener| async {
            Some((accept(&listener).await, listener))
        })
        .map(handshake)
        .buffer_unordered(CONCURRENT_HANDSHAKES)
        .filter_map(std::future::ready);

        tokio::spawn(coordinator.clone().keep_within_limit());
        tokio::spawn(keep_administrator_fresh(authority));
        if let Some(listener) = metrics {
            tokio::spawn(coordinator.clone().serve_metrics(listener));
        }
        tokio::select! {
            served = serve(coordinator.clone(), connections) => served,
            () = stop => Ok(coordinator.store.flush()?),
        }
    }
}

/// Returns the next connection. Running out of file descriptors passes, so it is no reason to stop.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener
            .accept()
            .await
            .and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream))
        {
            Ok(stream) => return stream,
            Err(cause) => tracing::warn!("cannot accept a connection: {cause}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn listen(address: &Address) -> Result<(TcpListener, SocketAddr)> {
    let failed = |cause| Error::Listen { address: address.to_string(), cause };
    let listener = TcpListener::bind(address.to_string()).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

/// The administrator may go unheard for longer than a certificate lasts.
async fn keep_administrator_fresh(authority: Arc<Authority>) {
    loop {
        tokio::time::sleep(authority.lifetime / 8).await;
        let authority = authority.clone();
        if let Err(error) = unblock(move || authority.refresh_administrator()).await {
            tracing::error!("cannot renew admin.identity: {error}");
        }
    }
}
