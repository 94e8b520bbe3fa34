//! This is the command `orchestrator submit`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use orchestrator_features::WARNINGS_FILE;
use orchestrator_study::{Goal, SUMMARY_FILE};

use super::run_args::folder_of;
use super::runtime::call;
use super::{Files, RunArgs, check_writable, note, publish};

/// Run a workflow, on this machine or on a coordinator.
#[derive(clap::Args)]
pub struct Submit {
    /// The workflow's TOML file.
    workflow: PathBuf,
    /// Where the results go [default: results beside the workflow].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    run_args: RunArgs,
    /// Print the run's number and leave; `results` fetches it later.
    #[arg(long, requires = "identity", conflicts_with = "out")]
    detach: bool,
}

impl Submit {
    pub fn run(self) -> anyhow::Result<()> {
        if let Some(identity) = self.run_args.identity.as_ref().filter(|_| self.detach) {
            let submission = self.run_args.submission(&self.workflow, Goal::Run, Files::new())?;
            let run = call(identity, async |client| client.submit(submission).await)?;
            return Ok(writeln!(stdout(), "{run}")?);
        }
        let out = self.out.unwrap_or_else(|| folder_of(&self.workflow).join("results"));
        submit(&self.workflow, &out, &self.run_args)
    }
}

/// Runs the workflow, writes its results and report to `out`, and prints its summary.
pub fn submit(workflow: &Path, out: &Path, run_args: &RunArgs) -> anyhow::Result<()> {
    check_writable(out)?;
    present(run_args.run(workflow, Goal::Run, Files::new())?, out)
}

pub(super) fn present(files: Files, out: &Path) -> anyhow::Result<()> {
    // Only an analysis has a summary; `results` also fetches what `extract` or `predict` submitted.
    let Some(summary) = files.get(SUMMARY_FILE).cloned() else { return publish(&files, out) };
    let warnings = files.clone().into_iter().filter(|(name, _)| name == WARNINGS_FILE).collect();
    let mut printed = Vec::new();
    publish::replace(publish::RESULTS_LIST, files, out, |folder| {
        let mut report = orchestrator_report::compose(folder)?;
        printed = [report.answer.as_bytes(), &summary[..]].concat();
        report.files.push((SUMMARY_FILE.to_owned(), printed.clone()));
        Ok(publish::write_files(&report.files, folder)?)
    })?;
    note_warnings(&warnings);
    stdout().write_all(&printed)?;
    note(format_args!("results are in {}", out.display()));
    Ok(())
}

/// Prints the warnings that are among a run's files.
pub fn note_warnings(files: &Files) {
    if let Some(warnings) = files.get(WARNINGS_FILE) {
        String::from_utf8_lossy(warnings).lines().for_each(note);
    }
}
