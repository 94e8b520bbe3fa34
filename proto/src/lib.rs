//! This crate holds the gRPC services between the coordinator, its workers and its users. The code
//! is generated from the `.proto` files beside it; start reading at `work.proto`.

tonic::include_proto!("orchestrator");

/// Both ends of a connection must have the same number. Raise it whenever a message changes its
/// meaning, or when workers of earlier releases must be given no task at all.
pub const PROTOCOL: u32 = 2;

/// Spells a run's state as a word, where prost holds a number.
mod state_name {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::RunState;

    pub fn serialize<S: Serializer>(state: &i32, serializer: S) -> Result<S::Ok, S::Error> {
        RunState::try_from(*state).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i32, D::Error> {
        RunState::deserialize(deserializer).map(i32::from)
    }
}
