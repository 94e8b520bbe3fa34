//! `orchestrator predict` applies a saved model to new subjects.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use orchestrator_study::Goal;
use orchestrator_study::export::{
    ACCOUNT_FILE, AdaptationPolicy, CaseShare, MODEL_ASSET, PREDICTIONS_FILE, PredictRequest,
    workflow_for_table,
};
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::NewSite;

use crate::running::{self, RunArgs};

/// An input with one of these file extensions is read as a table, and any other as a workflow.
const TABLES: [&str; 9] = ["csv", "tsv", "tab", "txt", "gz", "xlsx", "xls", "ods", "sav"];

/// Score a table, or a workflow's cohort, with a saved model. Labels are optional.
#[derive(clap::Args)]
pub struct Predict {
    /// A file from the `models` folder of a run.
    model: PathBuf,
    /// A table with a row for each subject, or a workflow that names the cohort and its files.
    #[arg(value_name = "TABLE|WORKFLOW")]
    cohort: PathBuf,
    /// The table to write [default: standard output].
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How a model that corrects for sites treats one that it has not seen.
    #[arg(long, value_name = "POLICY")]
    new_site: Option<NewSitePolicy>,
    /// With `adapt`: the share of cases at every new site, or at one [default: as in training].
    #[arg(long, value_name = "[SITE=]SHARE", value_parser = share)]
    case_share: Vec<CaseShare>,
    /// With `calibrate`: how many of each new site's controls are used [default: all].
    #[arg(long, value_name = "N")]
    calibration_controls: Option<usize>,
    /// A modality that this cohort does not have, which a vote then skips.
    #[arg(long, value_name = "MODALITY")]
    without: Vec<String>,
    /// A modality or column whose values are right, although they are far from the training data.
    #[arg(long, value_name = "NAME")]
    accept_far: Vec<String>,
    #[command(flatten)]
    run_args: RunArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum NewSitePolicy {
    /// Estimate it from its own subjects, without their labels.
    Adapt,
    /// As `adapt`, then set the threshold by its labelled controls, who are then not scored.
    Calibrate,
    /// Leave it as it is.
    None,
}

impl Predict {
    pub fn run(self) -> anyhow::Result<()> {
        let file = self.model.display().to_string();
        let policy = self.policy()?;
        let model = fs::read(&self.model)
            .map_err(|cause| Failure::input(format!("cannot read the model {file}: {cause}")))?;
        self.check_paths()?;
        // The folder is checked only for a new file. An existing one, such as /dev/stdout, may be
        // writable although its folder is not.
        if let Some(folder) = self.out.as_deref().filter(|out| !out.exists()).and_then(Path::parent)
        {
            running::check_writable(folder)?;
        }
        let table_workflow =
            self.is_table().then(|| workflow_for_table(&file, &model, &self.cohort));
        let goal = Goal::Predict(PredictRequest {
            policy,
            without: self.without.clone(),
            accept_far: self.accept_far.clone(),
            table_workflow: table_workflow.transpose()?,
            training_files: recorded_inputs(&self.model).unwrap_or_default(),
            file,
        });
        let files = self.run_args.run(
            &self.cohort,
            goal,
            [(MODEL_ASSET.to_owned(), model.into())].into(),
        )?;
        let table = &files[PREDICTIONS_FILE];
        match &self.out {
            None => std::io::stdout().write_all(table)?,
            Some(out) => {
                let writing = || format!("cannot write {}", out.display());
                out.parent().map_or(Ok(()), fs::create_dir_all).with_context(writing)?;
                fs::write(out, table).with_context(writing)?;
            }
        }
        String::from_utf8_lossy(&files[ACCOUNT_FILE]).lines().for_each(running::note);
        running::note_warnings(&files);
        if let Some(out) = &self.out {
            running::note(format_args!("wrote {}", out.display()));
        }
        Ok(())
    }

    fn is_table(&self) -> bool {
        self.cohort
            .extension()
            .is_some_and(|ending| TABLES.iter().any(|table| ending.eq_ignore_ascii_case(table)))
    }

    fn check_paths(&self) -> Result<(), Failure> {
        if self.is_table() && (self.run_args.data.is_some() || self.run_args.identity.is_some()) {
            return Err(Failure::input(
                "--data and --identity need a workflow; a table is read where it is, with its subjects' files beside it",
            ));
        }
        let Some(out) = self.out.as_ref().and_then(|out| out.canonicalize().ok()) else {
            return Ok(());
        };
        if out.is_dir() {
            return Err(Failure::input(format!(
                "{} is a folder; give --out a file",
                out.display()
            )));
        }
        if [&self.model, &self.cohort]
            .iter()
            .any(|input| input.canonicalize().is_ok_and(|input| input == out))
        {
            return Err(Failure::input(format!(
                "--out would overwrite the input {}; name another file",
                out.display()
            )));
        }
        Ok(())
    }

    fn policy(&self) -> Result<AdaptationPolicy, Failure> {
        if !self.case_share.is_empty() && self.new_site != Some(NewSitePolicy::Adapt) {
            return Err(Failure::input("--case-share needs `--new-site adapt`"));
        }
        if self.calibration_controls.is_some() && self.new_site != Some(NewSitePolicy::Calibrate) {
            return Err(Failure::input("--calibration-controls needs `--new-site calibrate`"));
        }
        let new_site = self.new_site.map(|policy| match policy {
            NewSitePolicy::Adapt => NewSite::Adapt,
            NewSitePolicy::Calibrate => NewSite::Calibrate,
            NewSitePolicy::None => NewSite::None,
        });
        Ok(AdaptationPolicy {
            new_site,
            case_shares: self.case_share.clone(),
            calibration_controls: self.calibration_controls,
        })
    }
}

/// Reads from `run.json` the digests of the files that the model was trained on. Returns `None` if
/// the model is no longer in its results folder.
fn recorded_inputs(model: &Path) -> Option<Vec<String>> {
    let model = model.canonicalize().ok()?;
    let models = model.ancestors().take(3).find(|folder| folder.ends_with("models"))?;
    let record: serde_json::Value =
        serde_json::from_slice(&fs::read(models.with_file_name("run.json")).ok()?).ok()?;
    Some(
        record["inputs"]
            .as_object()?
            .values()
            .filter_map(|digest| Some(digest.as_str()?.to_owned()))
            .collect(),
    )
}

fn share(text: &str) -> Result<CaseShare, &'static str> {
    let (site, number) =
        text.rsplit_once('=').map_or((None, text), |(site, number)| (Some(site), number));
    let cases = number.parse().ok().filter(|cases| (0.0..=1.0).contains(cases));
    Ok(CaseShare {
        site: site.map(str::to_owned),
        cases: cases.ok_or("give a share from 0 to 1, such as 0.3")?,
    })
}
