//! The Prometheus metrics are counts alone, with no name of a site, user or run.

use std::convert::Infallible;
use std::sync::Arc;

use hyper_util::rt::TokioIo;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::Coordinator;
use super::server::{HANDSHAKE_TIME, accept};
use crate::lock;

#[derive(Default)]
pub struct Counters {
    pub executed: Counter,
    pub cached: Counter,
    pub failed: Counter,
    pub lost_workers: Counter,
    pub sent_bytes: Counter,
    pub received_bytes: Counter,
}

impl Coordinator {
    pub(super) async fn serve_metrics(self: Arc<Self>, listener: TcpListener) {
        loop {
            let stream = accept(&listener).await;
            let coordinator = self.clone();
            let page = hyper::service::service_fn(move |_| {
                let mut response = http::Response::new(coordinator.exposition());
                let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
                response
                    .headers_mut()
                    .insert("content-type", http::HeaderValue::from_static(format));
                async { Ok::<_, Infallible>(response) }
            });
            let mut server = hyper::server::conn::http1::Builder::new();
            let connection = server.keep_alive(false).serve_connection(TokioIo::new(stream), page);
            tokio::spawn(tokio::time::timeout(HANDSHAKE_TIME, connection));
        }
    }

    fn exposition(&self) -> String {
        let mut registry = Registry::with_prefix("orchestrator");
        let counters = &self.metrics;
        for (name, help, counter) in [
            ("tasks_executed", "Tasks whose outputs were accepted", &counters.executed),
            ("tasks_cached", "Tasks that the cache answered", &counters.cached),
            ("task_failures", "Attempts that failed", &counters.failed),
            ("workers_lost", "Sessions that ended without leave", &counters.lost_workers),
            ("sent_bytes", "Inputs that workers asked for", &counters.sent_bytes),
            ("received_bytes", "Outputs that workers uploaded", &counters.received_bytes),
        ] {
            registry.register(name, help, counter.clone());
        }
        let runs = lock(&self.runs).values().filter(|run| !run.ended.is_cancelled()).count();
        let scheduling = lock(&self.scheduling);
        let load = scheduling.scheduler.load(None);
        for (name, help, value) in [
            ("runs", "Runs in progress", runs as i64),
            ("workers", "Connected workers", scheduling.sessions.len() as i64),
            ("tasks_running", "Tasks that a worker holds", load.running as i64),
            ("tasks_queued", "Tasks that are ready for a worker", load.queued as i64),
        ] {
            registry.register(name, help, ConstGauge::new(value));
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .expect("writing to memory cannot fail");
        text
    }
}
