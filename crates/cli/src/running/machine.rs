//! These options say how much of this machine to use.

use std::fs::read_to_string;
use std::path::Path;

use bytesize::ByteSize;
use orchestrator_cluster::Capacity;

/// This many bytes are assumed where the system does not say how much memory there is.
const ASSUMED_MEMORY: u64 = 8 << 30;

pub const DEFAULT_STORE_LIMIT: ByteSize = ByteSize::gib(100);

#[derive(Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Machine {
    /// Tasks to run at once [default: every core].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    pub threads: Option<u32>,
    /// What running tasks may take together, such as 8G [default: three quarters of what there is].
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
}

impl Machine {
    pub fn capacity(&self) -> Capacity {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        Capacity {
            threads: self.threads.unwrap_or_else(cores),
            memory: self.memory.map_or_else(|| memory() / 4 * 3, |size| size.0),
        }
    }
}

/// Returns the machine's memory, or less where a container or a batch job is confined to less.
fn memory() -> u64 {
    let table = read_to_string("/proc/meminfo").unwrap_or_default();
    let total = table.lines().find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"));
    let installed = total.and_then(number).map_or(ASSUMED_MEMORY, |kibibytes| kibibytes << 10);

    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let limits = groups.flat_map(|(controller, group)| {
        // Version 2 of cgroups names no controller.
        let file = if controller.is_empty() { "memory.max" } else { "memory.limit_in_bytes" };
        Path::new(group).ancestors().filter_map(move |group| {
            number(
                &read_to_string(format!("/sys/fs/cgroup/{controller}{}/{file}", group.display()))
                    .ok()?,
            )
        })
    });
    limits.fold(installed, u64::min)
}

fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}
