//! Each error says what went wrong between the machines of a consortium, and gives the remedy.

use std::any::Any;
use std::path::PathBuf;

use orchestrator_task::Failure;
use tonic::{Code, Status};

use crate::Address;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot reach the coordinator at {address}: {cause}. Check that it runs, and set \
         HTTPS_PROXY if traffic must leave through a proxy"
    )]
    Unreachable { address: Address, cause: String },
    #[error(
        "cannot reach the coordinator at {address} through the proxy {proxy}: {cause}. Check \
         {variable}, or list the coordinator in NO_PROXY"
    )]
    Proxy { address: Address, proxy: String, variable: &'static str, cause: String },
    #[error("lost the connection to the coordinator: {0}")]
    Lost(String),
    #[error(
        "the coordinator at {address} goes by another name: {cause}. Start it with `--advertise \
         {address}`, or put its advertised address in the identity file"
    )]
    WrongName { address: Address, cause: String },
    #[error(
        "the server at {0} is not certified by this consortium's authority. If the coordinator's \
         store was replaced, ask for a new invitation; if a proxy inspects TLS, have it exempt \
         this address"
    )]
    WrongAuthority(Address),
    #[error(
        "this identity's certificate has expired, as it was not used for too long. Check this \
         machine's clock, then ask for a new invitation and `orchestrator join` again"
    )]
    Expired,
    #[error(
        "the coordinator does not accept this identity's certificate ({0}). Ask for a new \
         invitation and `orchestrator join` again"
    )]
    Rejected(String),
    #[error("cannot agree on TLS with {address}: {cause}. Check the address and both clocks")]
    Tls { address: Address, cause: String },
    /// This holds the coordinator's own words.
    #[error("{0}")]
    Refused(String),
    #[error("the identity file {path} {problem}")]
    IdentityFile { path: PathBuf, problem: String },
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: std::io::Error },
    #[error("`{command}` failed: {cause}")]
    Slurm { command: &'static str, cause: String },
    #[error(transparent)]
    Store(#[from] orchestrator_store::Error),
    #[error(transparent)]
    Failure(#[from] Failure),
}

impl Error {
    /// Returns whether waiting can help.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Proxy { .. } | Self::Lost(_))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let message = status.message().to_owned();
        // A status with a source was made on this side, from a broken connection.
        if let Some(cause) = std::error::Error::source(&status) {
            return Self::Lost(causes(cause));
        }
        match status.code() {
            Code::InvalidArgument | Code::NotFound => Failure::input(message).into(),
            Code::Unauthenticated
            | Code::PermissionDenied
            | Code::FailedPrecondition
            | Code::ResourceExhausted
            | Code::OutOfRange
            | Code::DataLoss
            | Code::Unimplemented => Self::Refused(message),
            _ => Self::Lost(message),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Failure(failure) => failure,
            Error::Store(error) => error.into(),
            Error::IdentityFile { .. } => Failure::input(error),
            _ => Failure::system(error),
        }
    }
}

/// The coordinator reports with this that its own machine failed.
pub(crate) fn own_fault(error: impl std::fmt::Display) -> Status {
    tracing::error!("{error}");
    Status::data_loss(format!("on the coordinator, {error}"))
}

/// Returns an error and all its causes in words.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let mut words: Vec<String> = chain.map(ToString::to_string).collect();
    words.dedup();
    words.join(": ")
}

pub(crate) fn panicked(what: &str, panic: Box<dyn Any + Send>) -> Failure {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Failure::system(format!("{what} met a bug in orchestrator, which we ask you to report: {text}"))
}
