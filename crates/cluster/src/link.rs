//! A connection to the coordinator is made in layers: TCP, perhaps through a proxy, then TLS, then
//! HTTP/2.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::rt::TokioIo;
use orchestrator_cluster_proto::PROTOCOL;
use orchestrator_task::Failure;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;

use crate::error::causes;
use crate::proxy::Proxy;
use crate::{Address, Error, Result, VERSION};

pub const HTTP2: &[u8] = b"h2";
/// With this many bytes in flight, a stream fills 300 Mbit/s at a round trip of 50 ms.
pub const STREAM_WINDOW: u32 = 2 << 20;
pub const CONNECTION_WINDOW: u32 = 8 << 20;
const DIAL_TIME: Duration = Duration::from_secs(20);
/// This is shorter than firewalls let a connection idle.
const KEEPALIVE: Duration = Duration::from_secs(20);
const VERSION_MARK: &str = "orchestrator/";
const PROTOCOL_MARK: &str = "protocol/";

/// Both are PEM.
pub struct Credentials<'a> {
    pub certificate: &'a str,
    pub key: &'a str,
}

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

/// Trusts `authority` alone. The channel never redials by itself, which would hide the reason.
pub async fn dial(
    address: &Address,
    authority: &str,
    credentials: Option<Credentials<'_>>,
) -> Result<Channel> {
    let stream = secure(address, authority, credentials).await?;
    open(endpoint().http2_keep_alive_interval(KEEPALIVE).keep_alive_timeout(2 * KEEPALIVE), stream)
        .await
}

/// Every call states the version and the protocol, in its user agent.
pub fn endpoint() -> Endpoint {
    Endpoint::from_static("http://coordinator")
        .user_agent(format!("{VERSION_MARK}{VERSION} {PROTOCOL_MARK}{PROTOCOL}"))
        .expect("the user agent is ASCII")
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
}

pub fn protocol_of(headers: &http::HeaderMap) -> Option<u32> {
    stated(headers, PROTOCOL_MARK)?.parse().ok()
}

/// Returns the version of the caller's binary, as it is shown to others.
pub fn version_of(headers: &http::HeaderMap) -> String {
    stated(headers, VERSION_MARK).unwrap_or("unknown").chars().take(40).collect()
}

fn stated<'a>(headers: &'a http::HeaderMap, mark: &str) -> Option<&'a str> {
    let agent = headers.get(http::header::USER_AGENT)?.to_str().ok()?;
    agent.split_whitespace().find_map(|word| word.strip_prefix(mark))
}

pub async fn open(endpoint: Endpoint, stream: Box<dyn Io>) -> Result<Channel> {
    let mut stream = Some(stream);
    let once = tower::service_fn(move |_: Uri| {
        let closed = || io::Error::new(io::ErrorKind::NotConnected, "the connection has closed");
        std::future::ready(stream.take().map(TokioIo::new).ok_or_else(closed))
    });
    endpoint.connect_with_connector(once).await.map_err(|cause| Error::Lost(causes(&cause)))
}

pub async fn secure(
    address: &Address,
    authority: &str,
    credentials: Option<Credentials<'_>>,
) -> Result<Box<dyn Io>> {
    let connector = TlsConnector::from(Arc::new(client_config(authority, credentials)?));
    let name = ServerName::try_from(address.name().to_owned()).map_err(damaged)?;
    let securing = async {
        let stream = connector.connect(name, reach(address).await?).await;
        let mut stream = stream.map_err(|cause| explain(cause, address))?;
        // In TLS 1.3 the server judges our certificate after our side of the handshake has ended.
        // It speaks first in HTTP/2, so its first bytes are either its settings or its reason.
        stream.fill_buf().await.map_err(|cause| explain(cause, address))?;
        Ok(Box::new(stream) as Box<dyn Io>)
    };
    let silent = |_| Error::Unreachable {
        address: address.clone(),
        cause: format!("no answer in {DIAL_TIME:?}"),
    };
    tokio::time::timeout(DIAL_TIME, securing).await.map_err(silent)?
}

async fn reach(address: &Address) -> Result<TcpStream> {
    let target: Uri = format!("https://{address}").parse().map_err(damaged)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Unit tests stay on loopback, whatever the developer's environment says.
    let environment = |name: &str| std::env::var(name).ok().filter(|_| !cfg!(test));
    let Some(Proxy { proxy, variable }) = Proxy::towards(&target, address.port(), environment)?
    else {
        let failed = |cause| Error::Unreachable { address: address.clone(), cause: causes(&cause) };
        return Ok(tcp.oneshot(target).await.map_err(failed)?.into_inner());
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    let failed = |cause| Error::Proxy {
        address: address.clone(),
        proxy: proxy.uri().to_string(),
        variable,
        cause: causes(&cause),
    };
    Ok(tunnel.oneshot(target).await.map_err(failed)?.into_inner())
}

fn explain(error: io::Error, address: &Address) -> Error {
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    use rustls::Error::{AlertReceived, InvalidCertificate};

    let (address, cause) = (address.clone(), error.to_string());
    match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        None => Error::Unreachable { address, cause },
        Some(InvalidCertificate(UnknownIssuer | BadSignature)) => Error::WrongAuthority(address),
        Some(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
            Error::WrongName { address, cause }
        }
        Some(AlertReceived(AlertDescription::CertificateExpired)) => Error::Expired,
        Some(AlertReceived(
            AlertDescription::UnknownCA
            | AlertDescription::BadCertificate
            | AlertDescription::DecryptError,
        )) => Error::Rejected(cause),
        Some(_) => Error::Tls { address, cause },
    }
}

fn client_config(authority: &str, credentials: Option<Credentials>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(cryptography())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(Failure::system)?
        .with_root_certificates(roots(authority)?);
    let mut config = match credentials {
        Some(Credentials { certificate, key }) => {
            let chain =
                vec![CertificateDer::from_pem_slice(certificate.as_bytes()).map_err(damaged)?];
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(damaged)?;
            builder.with_client_auth_cert(chain, key).map_err(damaged)?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![HTTP2.to_vec()];
    Ok(config)
}

pub fn roots(authority: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(authority.as_bytes()).map_err(damaged)?)
        .map_err(damaged)?;
    Ok(roots)
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, as the operator's guide says"
)]
pub fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::input(format!("the identity or token is damaged: {cause}; ask for a new invitation"))
}

/// The pauses double and have jitter, so that a restarted coordinator is not met by all at once.
pub struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(Duration::from_millis(100))
    }

    /// Waits if that can help, and gives the error back if not.
    pub async fn outwait(&mut self, error: Error) -> Result<()> {
        if !error.is_transient() {
            return Err(error);
        }
        let pause = self.0.mul_f64(rand::random_range(0.5..1.0));
        tracing::warn!("{error} (trying again in {pause:.1?})");
        tokio::time::sleep(pause).await;
        self.0 = Duration::from_secs(15).min(2 * self.0);
        Ok(())
    }
}
