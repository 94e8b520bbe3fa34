//! This crate keeps artifacts, the index of cached tasks and the journal of runs on disk, and
//! evicts what is least used. Start reading at [`Store`] in `store/mod.rs`.
//!
//! A [`Store`] belongs to one process, a coordinator or an embedded run: sled holds its index and
//! small artifacts, and [`Objects`] the large ones. A coordinator's journal is a folder of files
//! beside them. A worker has only [`Objects`], which take no lock, so that many jobs can share them
//! on a network file system.
//!
//! Nothing is trusted for having been written. Every artifact is checked against its hash before
//! use, and one that fails is removed, so the cache needs no `fsync` to survive a crash.

mod error;
mod folder;
mod objects;
mod role;
mod store;
#[cfg(test)]
mod tests;

pub use error::Error;
pub use folder::{host_name, role_of, write_private};
pub use objects::{Objects, Partial, Usage};
pub use role::Role;
pub use store::{Entry, SMALL, Store};

pub type Result<T> = std::result::Result<T, Error>;
