//! Generates the services from the `.proto` files, with no system `protoc`.

const FILES: [&str; 4] = ["task.proto", "work.proto", "runs.proto", "members.proto"];

/// Commands print these messages as JSON, or the coordinator keeps them on disk.
const SERIALISED: [&str; 9] = [
    "Grants",
    "Member",
    "Invitation",
    "RunStatus",
    "Stage",
    "Failure",
    "WorkerStatus",
    "CacheReport",
    "RunState",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for file in FILES {
        println!("cargo::rerun-if-changed={file}");
    }
    let mut generator = tonic_prost_build::configure().bytes(".").btree_map(".").field_attribute(
        ".orchestrator.RunStatus.state",
        r#"#[serde(with = "crate::state_name")]"#,
    );
    for message in SERIALISED {
        generator = generator.type_attribute(
            format!(".orchestrator.{message}"),
            r#"#[derive(serde::Serialize, serde::Deserialize)] #[serde(rename_all = "snake_case")]"#,
        );
    }
    Ok(generator.compile_fds(protox::compile(FILES, ["."])?)?)
}
