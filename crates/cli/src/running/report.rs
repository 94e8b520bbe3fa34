//! `orchestrator report`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use orchestrator_report::{FOLDERS, REPORT_FILE};
use orchestrator_task::Failure;

use super::note;
use super::publish::{RESULTS_LIST, amend};

const COMPARISON_FILE: &str = "comparison.html";

/// Write the report of a results folder again, or set two runs side by side.
#[derive(clap::Args)]
pub struct Report {
    /// A folder that `submit` or `results` wrote.
    results: PathBuf,
    /// Another run's folder. The two are compared in RESULTS/comparison.html.
    other: Option<PathBuf>,
}

impl Report {
    pub fn run(self) -> anyhow::Result<()> {
        let folder = &self.results;
        let refuse = |cause| Failure::input(format!("{:#}", anyhow::Error::new(cause)));
        let page = match &self.other {
            Some(other) => {
                let page = orchestrator_report::compare([folder, other]).map_err(refuse)?;
                amend(RESULTS_LIST, &[(COMPARISON_FILE.to_owned(), page.into())], folder, |_| {
                    false
                })?;
                COMPARISON_FILE
            }
            None => {
                let report = orchestrator_report::compose(folder).map_err(refuse)?;
                let is_outdated = |name: &Path| FOLDERS.iter().any(|own| name.starts_with(own));
                amend(RESULTS_LIST, &report.files, folder, is_outdated)?;
                stdout().write_all(report.answer.as_bytes())?;
                REPORT_FILE
            }
        };
        note(format_args!("wrote {}", folder.join(page).display()));
        Ok(())
    }
}
