//! `orchestrator predict`.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use orchestrator_study::Goal;
use orchestrator_study::deploy::{MODEL_ASSET, PREDICTIONS_FILE, Policy, Prediction, Share};
use orchestrator_task::Failure;
use orchestrator_workflow::analysis::NewSite;

use crate::running::{self, Venue};

/// Score a workflow's cohort with a saved model. Labels are optional.
#[derive(clap::Args)]
pub struct Predict {
    /// A file from the `models` folder of a run.
    model: PathBuf,
    /// Names the cohort, and where its files are.
    workflow: PathBuf,
    /// The table to write.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How a model that corrects for sites treats one that it has not seen.
    #[arg(long, value_name = "POLICY")]
    new_site: Option<NewSitePolicy>,
    /// With `adapt`: the share of cases at every new site, or at one [default: as in training].
    #[arg(long, value_name = "[SITE=]SHARE", value_parser = share)]
    case_share: Vec<Share>,
    /// With `calibrate`: how many of each new site's controls are used [default: all].
    #[arg(long, value_name = "N")]
    calibration_controls: Option<usize>,
    /// A modality that this cohort does not have, which a vote then skips.
    #[arg(long, value_name = "MODALITY")]
    without: Vec<String>,
    #[command(flatten)]
    venue: Venue,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum NewSitePolicy {
    /// Estimate it from its own subjects, without their labels.
    Adapt,
    /// Estimate it from its labelled controls, who are then not scored.
    Calibrate,
    /// Leave it as it is.
    None,
}

impl Predict {
    pub fn run(self) -> anyhow::Result<()> {
        let file = self.model.display().to_string();
        let goal = Goal::Predict(Prediction {
            policy: self.policy()?,
            file: file.clone(),
            without: self.without.clone(),
        });
        let model = fs::read(&self.model)
            .map_err(|cause| Failure::input(format!("cannot read the model {file}: {cause}")))?;
        if self.out.is_dir() {
            return Err(Failure::input(format!(
                "{} is a folder; give --out a file",
                self.out.display()
            ))
            .into());
        }
        // A file that exists may be writable where its folder is not, as /dev/stdout is.
        if let Some(folder) = self.out.parent().filter(|_| !self.out.exists()) {
            running::check_writable(folder)?;
        }
        let files = self.venue.run(
            &self.workflow,
            goal,
            [(MODEL_ASSET.to_owned(), model.into())].into(),
        )?;
        let writing = || format!("cannot write {}", self.out.display());
        self.out.parent().map_or(Ok(()), fs::create_dir_all).with_context(writing)?;
        fs::write(&self.out, &files[PREDICTIONS_FILE]).with_context(writing)?;
        running::note_warnings(&files);
        running::note(format_args!("wrote {}", self.out.display()));
        Ok(())
    }

    fn policy(&self) -> Result<Policy, Failure> {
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
        Ok(Policy {
            new_site,
            case_shares: self.case_share.clone(),
            calibration_controls: self.calibration_controls,
        })
    }
}

fn share(text: &str) -> Result<Share, &'static str> {
    let (site, number) =
        text.rsplit_once('=').map_or((None, text), |(site, number)| (Some(site), number));
    let cases = number.parse().ok().filter(|cases| (0.0..=1.0).contains(cases));
    Ok(Share {
        site: site.map(str::to_owned),
        cases: cases.ok_or("give a share from 0 to 1, such as 0.3")?,
    })
}
