//! A scratch folder in which to run the binary and read what it wrote.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Sandbox(tempfile::TempDir);

/// What a finished command printed, and its exit status.
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    fn assert_refusal(&self, args: &[&str], phrases: &[&str]) {
        assert_eq!(self.status, Some(2), "{args:?}\n{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
    }
}

/// A row of a result table, by column name.
pub type Row = BTreeMap<String, String>;

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Copies the files that lie directly in a folder.
    pub fn copy_files(&self, folder: &Path) {
        for entry in folder.read_dir().unwrap().flatten().filter(|entry| entry.path().is_file()) {
            self.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_orchestrator"));
        command.args(args).current_dir(self.0.path());
        command
    }

    /// Makes a command from arguments that are separated by spaces. It ignores any proxy or log
    /// level that the developer's own environment sets.
    pub fn command_line(&self, line: &str) -> Command {
        let mut command = self.command(&line.split_whitespace().collect::<Vec<_>>());
        for name in ["HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "ORCHESTRATOR_LOG_LEVEL"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    #[track_caller]
    pub fn succeeds(&self, args: &[&str]) -> Ran {
        let ran = self.run(args);
        assert_eq!(ran.status, Some(0), "{args:?}\n{}", ran.stderr);
        ran
    }

    /// Asserts exit status 2, with each of `phrases` in the message.
    #[track_caller]
    pub fn refuses(&self, args: &[&str], phrases: &[&str]) {
        self.run(args).assert_refusal(args, phrases);
    }

    /// Works as [`Self::refuses`] does, on one thread and with at most 400 MB of memory.
    #[track_caller]
    pub fn refuses_in_little_memory(&self, args: &[&str], phrases: &[&str]) {
        let script = r#"ulimit -d 400000 && exec "$0" "$@" --threads 1"#;
        let mut command = Command::new("sh");
        command.args(["-c", script, env!("CARGO_BIN_EXE_orchestrator")]).args(args);
        Ran::of(command.current_dir(self.path(""))).assert_refusal(args, phrases);
    }

    pub fn table(&self, name: &str) -> Vec<Row> {
        let text = self.read(name);
        let mut lines = text.lines().map(|line| line.split('\t').map(str::to_owned));
        let header: Vec<String> = lines.next().unwrap().collect();
        lines.map(|cells| header.iter().cloned().zip(cells).collect()).collect()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }
}

#[track_caller]
pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| panic!("no number under {column} in {row:?}"))
}

/// Returns the bytes of every file below a folder, joined together. A file that a running process
/// removes meanwhile counts as empty.
pub fn contents(folder: &Path) -> Vec<u8> {
    let children = folder.read_dir().unwrap().map(|child| child.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() { contents(&path) } else { fs::read(path).unwrap_or_default() }
    };
    children.flat_map(read).collect()
}

pub fn holds(haystack: &[u8], needle: &[u8]) -> bool {
    haystack.windows(needle.len()).any(|window| window == needle)
}

/// Resolves a path that is relative to the root of the checkout.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Resolves a path within the real test data. Tests that call this are ignored unless
/// `cfg(real_data)` is set.
pub fn real_data(path: &str) -> PathBuf {
    let folder = std::env::var_os("ORCHESTRATOR_TEST_DATA")
        .expect("ORCHESTRATOR_TEST_DATA names the real data");
    repository("").join(folder).join(path)
}
