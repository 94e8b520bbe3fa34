//! This HTTP server serves the dashboard.
//!
//! Loopback is open to every user of the machine, and to every page in their browsers, so each
//! path starts with a random token. It is no cookie, because a browser would send that to every
//! other port of the same host too.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use orchestrator_cluster::{Error, accept};
use orchestrator_study::requests::Decision;
use orchestrator_task::Digest;
use tokio::net::TcpListener;

use super::Sources;

/// A connection serves one request, and is closed after this long whatever its client does.
const CONNECTION_TIME: Duration = Duration::from_secs(60);

/// The only body that is ever sent is the reason for declining a request.
const BODY_BYTES: usize = 16 << 10;

const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
];

const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
}

impl Server {
    /// Port 0 takes any free one.
    pub async fn bind(port: u16) -> Result<Self, Error> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let failed = |cause| Error::Listen { address: address.to_string(), cause };
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        Ok(Self { listener, address, token: format!("{:032x}", rand::random::<u128>()) })
    }

    pub fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.token)
    }

    pub async fn serve(self, sources: Arc<Sources>) -> Infallible {
        // Comparing hashes takes a time that tells nothing about the token.
        let token = Digest::of(self.token.as_bytes());
        loop {
            let stream = TokioIo::new(accept(&self.listener).await);
            let sources = sources.clone();
            let service = hyper::service::service_fn(move |request: Request<Incoming>| {
                let ((head, body), sources) = (request.into_parts(), sources.clone());
                async move {
                    let body = Limited::new(body, BODY_BYTES).collect().await?.to_bytes();
                    // A site's store may be on a slow network file system.
                    let responding = tokio::task::spawn_blocking(move || {
                        let body = String::from_utf8_lossy(&body);
                        respond(&sources, token, &head.method, head.uri.path(), body.trim())
                    });
                    Ok::<_, Box<dyn std::error::Error + Send + Sync>>(responding.await?)
                }
            });
            let mut http = hyper::server::conn::http1::Builder::new();
            let connection = http.keep_alive(false).serve_connection(stream, service);
            tokio::spawn(tokio::time::timeout(CONNECTION_TIME, connection));
        }
    }
}

fn respond(
    sources: &Sources,
    token: Digest,
    method: &Method,
    path: &str,
    body: &str,
) -> Response<String> {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let route = segments.split_first().filter(|(given, _)| Digest::of(given.as_bytes()) == token);
    let Some((_, route)) = route else {
        let remedy = "Open the address that `orchestrator dashboard` printed when it started.";
        return response(StatusCode::FORBIDDEN, TEXT, remedy);
    };
    let found = |kind, body: &str| response(StatusCode::OK, kind, body);
    match (method, route) {
        (&Method::GET, []) => {
            let mut moved = response(StatusCode::TEMPORARY_REDIRECT, TEXT, "");
            let location = HeaderValue::from_str(&format!("{path}/")).expect("the token is ASCII");
            moved.headers_mut().insert("location", location);
            moved
        }
        (&Method::GET, [""]) => found(HTML, &sources.page().to_string()),
        (&Method::GET, ["dashboard.css"]) => found("text/css", include_str!("dashboard.css")),
        (&Method::GET, ["dashboard.js"]) => found("text/javascript", include_str!("dashboard.js")),
        (&Method::POST, [verb @ ("approve" | "decline"), id]) if let Ok(id) = id.parse() => {
            let decision = if *verb == "approve" { Decision::Approve } else { Decision::Decline };
            match sources.decide(id, decision, (!body.is_empty()).then(|| body.to_owned())) {
                Ok(()) => found(TEXT, ""),
                Err(failure) => response(StatusCode::CONFLICT, TEXT, &failure.message),
            }
        }
        _ => response(StatusCode::NOT_FOUND, TEXT, "There is no such page."),
    }
}

fn response(status: StatusCode, kind: &'static str, body: &str) -> Response<String> {
    let mut response = Response::new(body.to_owned());
    *response.status_mut() = status;
    for (name, value) in HEADERS.into_iter().chain([("content-type", kind)]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
