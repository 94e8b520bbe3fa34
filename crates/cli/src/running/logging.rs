//! Logs go to standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::sync::OnceLock;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

/// This is set unless the user chose a level.
static DEFAULT_FILTER: OnceLock<reload::Handle<Targets, Registry>> = OnceLock::new();

#[derive(clap::Args)]
#[command(next_help_heading = "Logging", about = None, long_about = None)]
pub struct Logging {
    /// One of off, error, warn, info, debug [default: info for services, else warn].
    #[arg(long, global = true, value_name = "LEVEL", env = "ORCHESTRATOR_LOG_LEVEL")]
    log_level: Option<LevelFilter>,
    /// Lines for people, or one JSON object a line.
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        env = "ORCHESTRATOR_LOG_FORMAT"
    )]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        let (filter, handle) =
            reload::Layer::new(ours(self.log_level.unwrap_or(LevelFilter::WARN)));
        if self.log_level.is_none() {
            DEFAULT_FILTER.get_or_init(|| handle);
        }
        // Otherwise a line that cannot be written is reported with `eprintln!`, which panics.
        let lines = fmt::layer().with_writer(stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(filter).with(lines).init();
    }
}

/// Writes a line to standard error. If that is full or closed, the line is lost and the work goes on.
pub fn note(line: impl Display) {
    let _ = writeln!(stderr(), "{line}");
}

/// A service has no other voice than its log, so by default it says more.
pub fn speak_as_service() {
    if let Some(filter) = DEFAULT_FILTER.get() {
        filter
            .reload(ours(LevelFilter::INFO))
            .expect("the subscriber lives as long as the process");
    }
}

/// What matters among the libraries' events reaches us as errors.
fn ours(level: LevelFilter) -> Targets {
    Targets::new().with_target("orchestrator", level)
}
