//! The real services, store and TLS, around a toy study.

mod access;
mod consortium;
mod embedded;
mod members;
mod resilience;
pub mod toy;
