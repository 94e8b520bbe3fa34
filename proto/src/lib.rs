//! The gRPC services between coordinator, workers and users.
