//! Every call passes through this one layer, which checks who makes it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use orchestrator_cluster_proto::enrolment_server::EnrolmentServer;
use orchestrator_cluster_proto::members_server::MembersServer;
use orchestrator_cluster_proto::runs_server::RunsServer;
use orchestrator_cluster_proto::work_server::WorkServer;
use orchestrator_cluster_proto::{Grants, PROTOCOL};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::transport::server::{Connected, TcpConnectInfo, TlsConnectInfo};
use tonic::{Request, Status};
use tower::ServiceExt;

use super::overview::RefusedWorker;
use super::{Coordinator, Services};
use crate::identity::Caller;
use crate::link::{CONNECTION_WINDOW, STREAM_WINDOW, protocol_of, version_of};
use crate::{Error, Result, VERSION, limits, lock};

/// A caller without a certificate may send this many bytes.
const ENROLMENT_BYTES: usize = 16 << 10;

/// Serves the connections until they have all ended.
pub async fn serve<Io>(
    coordinator: Arc<Coordinator>,
    connections: impl Stream<Item = Result<Io, Infallible>>,
) -> Result<()>
where
    Io: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let services = Services(coordinator.clone());
    let (_, health) = tonic_health::server::health_reporter();
    let routes = Routes::new(health)
        .add_service(
            EnrolmentServer::new(services.clone()).max_decoding_message_size(ENROLMENT_BYTES),
        )
        .add_service(MembersServer::new(services.clone()))
        .add_service(RunsServer::new(services.clone()).max_decoding_message_size(limits::MESSAGE))
        .add_service(WorkServer::new(services).max_decoding_message_size(limits::MESSAGE))
        .prepare();
    // Pings find connections whose other end has vanished, which a process's own never does.
    let keepalive = (!coordinator.is_embedded()).then_some(Duration::from_secs(60));
    let guarded = tower::service_fn(move |mut request: http::Request<Body>| {
        let admitted = admit(&coordinator, &mut request);
        let routes = routes.clone();
        async move {
            match admitted {
                Ok(()) => routes.oneshot(request).await,
                Err(refusal) => {
                    tracing::warn!(call = request.uri().path(), "refused: {}", refusal.message());
                    Ok(refusal.into_http())
                }
            }
        }
    });
    tonic::transport::Server::builder()
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(256)
        .http2_keepalive_interval(keepalive)
        .http2_keepalive_timeout(keepalive)
        .serve_with_incoming(guarded, connections)
        .await
        .map_err(|cause| Error::Lost(crate::error::causes(&cause)))
}

/// Returns who made a call that [`admit`] let through.
pub fn caller<T>(request: &Request<T>) -> Result<Caller, Status> {
    request.extensions().get().cloned().ok_or_else(no_certificate)
}

fn admit(coordinator: &Coordinator, request: &mut http::Request<Body>) -> Result<(), Status> {
    let (service, method) = request.uri().path().rsplit_once('/').unwrap_or_default();
    if service == "/grpc.health.v1.Health" {
        return Ok(());
    }
    let caller = identify(coordinator, request);
    let theirs = protocol_of(request.headers());
    if theirs != Some(PROTOCOL) {
        let version = version_of(request.headers());
        let refusal = Status::failed_precondition(format!(
            "the coordinator speaks protocol {PROTOCOL} and the caller {}; install its release, \
             {VERSION}, in place of {version}. Identities and stores stay as they are",
            theirs.map_or("none".to_owned(), |protocol| protocol.to_string()),
        ));
        // A worker whose certificate is due asks for a new one before anything else.
        let may_be_worker = service == "/orchestrator.Work" || method == "Renew";
        if let Some(caller) = caller.ok().filter(|caller| may_be_worker && works(&caller.grants)) {
            let id = caller.id.clone();
            lock(&coordinator.refused_workers).insert(id, RefusedWorker { caller, version });
        }
        return Err(refusal);
    }
    if service == "/orchestrator.Enrolment" {
        return Ok(());
    }
    let caller = caller?;
    if let Some(needed) = missing_grant(service, method, &caller) {
        let message = format!("the identity {} may not do this; it takes {needed}", caller.id);
        return Err(Status::permission_denied(message));
    }
    request.extensions_mut().insert(caller);
    Ok(())
}

fn identify(coordinator: &Coordinator, request: &http::Request<Body>) -> Result<Caller, Status> {
    let Some(authority) = coordinator.authority() else {
        return Ok(Caller {
            id: "embedded".to_owned(),
            grants: Grants { compute: true, admin: true, ..Grants::default() },
            revoked: CancellationToken::new(),
        });
    };
    let connection = request.extensions().get::<TlsConnectInfo<TcpConnectInfo>>();
    let chain = connection.and_then(TlsConnectInfo::peer_certs).unwrap_or_default();
    authority.recognise(chain.first().ok_or_else(no_certificate)?)
}

fn works(grants: &Grants) -> bool {
    grants.compute || !grants.sites.is_empty()
}

/// Whatever is not listed is the administrator's alone.
fn missing_grant(service: &str, method: &str, caller: &Caller) -> Option<&'static str> {
    let grants = &caller.grants;
    let (granted, needed) = match (service, method) {
        ("/orchestrator.Members", "Renew" | "GetOverview") => return None,
        ("/orchestrator.Work", _) => (works(grants), "one invited with --site or --compute"),
        ("/orchestrator.Runs", _) => (caller.is_user(), "one invited with --user"),
        _ => (grants.admin, "the coordinator's admin.identity"),
    };
    (!granted).then_some(needed)
}

fn no_certificate() -> Status {
    Status::unauthenticated(
        "this call needs a client certificate; get one with `orchestrator join`",
    )
}
