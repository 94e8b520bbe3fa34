//! These conversions turn the types of the `task` crate into gRPC messages, and back.

use bytes::Bytes;
use orchestrator_cluster_proto as proto;
use orchestrator_task::{
    Artifact, Digest, Failure, Fault, Level, Outputs, Placement, Provenance, Share, SiteName, Task,
};
use tonic::Status;

/// A type implements this if it has a message of its own. Reading checks whatever the other side
/// could have got wrong.
pub trait Wire: Sized {
    type Message;

    fn to_wire(&self) -> Self::Message;

    fn from_wire(message: Self::Message) -> Result<Self, Status>;
}

pub fn required<T>(field: Option<T>) -> Result<T, Status> {
    field.ok_or_else(|| Status::invalid_argument("a message lacks a required field"))
}

impl Wire for Digest {
    type Message = Bytes;

    fn to_wire(&self) -> Bytes {
        Bytes::copy_from_slice(&self.0)
    }

    fn from_wire(message: Bytes) -> Result<Self, Status> {
        let digest = message[..].try_into();
        digest.map(Self).map_err(|_| Status::invalid_argument("a digest is not 32 bytes long"))
    }
}

impl Wire for Artifact {
    type Message = proto::Artifact;

    fn to_wire(&self) -> Self::Message {
        proto::Artifact { digest: self.digest.to_wire(), size: self.size }
    }

    fn from_wire(message: Self::Message) -> Result<Self, Status> {
        Ok(Self { digest: Digest::from_wire(message.digest)?, size: message.size })
    }
}

impl Wire for Outputs {
    type Message = std::collections::BTreeMap<String, proto::Artifact>;

    fn to_wire(&self) -> Self::Message {
        self.iter().map(|(name, artifact)| (name.clone(), artifact.to_wire())).collect()
    }

    fn from_wire(message: Self::Message) -> Result<Self, Status> {
        message.into_iter().map(|(name, file)| Ok((name, Artifact::from_wire(file)?))).collect()
    }
}

impl Wire for Failure {
    type Message = proto::Failure;

    fn to_wire(&self) -> Self::Message {
        proto::Failure { input_at_fault: self.fault == Fault::Input, message: self.message.clone() }
    }

    fn from_wire(message: Self::Message) -> Result<Self, Status> {
        let fault = if message.input_at_fault { Fault::Input } else { Fault::System };
        Ok(Self { fault, message: message.message })
    }
}

impl Wire for Option<Share> {
    type Message = i32;

    fn to_wire(&self) -> i32 {
        i32::from(match self {
            None => proto::Share::NoData,
            Some(Share::Features) => proto::Share::Features,
            Some(Share::Aggregates) => proto::Share::Aggregates,
        })
    }

    fn from_wire(message: i32) -> Result<Self, Status> {
        Ok(match required(proto::Share::try_from(message).ok())? {
            proto::Share::NoData => None,
            proto::Share::Features => Some(Share::Features),
            proto::Share::Aggregates => Some(Share::Aggregates),
        })
    }
}

impl Wire for Task {
    type Message = proto::Task;

    fn to_wire(&self) -> Self::Message {
        proto::Task {
            kind: self.kind.clone(),
            version: self.version,
            params: self.params.clone(),
            inputs: self.inputs.iter().map(Wire::to_wire).collect(),
            hints: self.hints.clone(),
            label: self.label.clone(),
            site: self.placement.site().map(SiteName::to_string),
            sites: self.provenance.sites.iter().map(SiteName::to_string).collect(),
            level: i32::from(match self.provenance.level {
                Level::Aggregate => proto::Level::Aggregate,
                Level::Subject => proto::Level::Subject,
                Level::Image => proto::Level::Image,
            }),
            memory: self.memory,
            cost: self.cost,
            cacheable: self.cacheable,
        }
    }

    fn from_wire(message: Self::Message) -> Result<Self, Status> {
        let level = match message.level() {
            proto::Level::Aggregate => Level::Aggregate,
            proto::Level::Subject => Level::Subject,
            proto::Level::Image => Level::Image,
        };
        Ok(Self {
            kind: message.kind,
            version: message.version,
            params: message.params,
            inputs: message.inputs.into_iter().map(Wire::from_wire).collect::<Result<_, _>>()?,
            hints: message.hints,
            label: message.label,
            placement: message.site.map(SiteName).map_or(Placement::Anywhere, Placement::Site),
            provenance: Provenance {
                sites: message.sites.into_iter().map(SiteName).collect(),
                level,
            },
            memory: message.memory,
            cost: message.cost,
            cacheable: message.cacheable,
        })
    }
}
