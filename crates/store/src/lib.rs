//! Artifacts, the cache index, the journal and eviction.
//!
//! A [`Store`] belongs to one process, a coordinator or an embedded run: sled holds its index and
//! small artifacts, and [`Objects`] the large ones. A coordinator's journal is a folder of files
//! beside them. A worker has only [`Objects`], which take no lock, so that many jobs can share them
//! on a network file system.
//!
//! Nothing is trusted for having been written. Every artifact is checked against its hash before
//! use, and one that fails is removed, so the cache needs no `fsync` to survive a crash.

mod error;
mod eviction;
mod folder;
mod journal;
mod objects;
mod partial;
mod store;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use eviction::Usage;
pub use folder::{Role, host_name, role_of, write_private};
pub use objects::Objects;
pub use partial::Partial;
pub use store::{Entry, SMALL, Store};

pub type Result<T> = std::result::Result<T, Error>;
