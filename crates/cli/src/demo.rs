//! `orchestrator demo` writes a synthetic consortium, and runs a published protocol on it.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use orchestrator_demo::{Error, Size, Study};
use orchestrator_task::Failure;

use crate::running::{self, Machine, RunArgs, note};

/// Write a synthetic consortium in the shape of a published study, and analyse it.
#[derive(clap::Args)]
pub struct Demo {
    /// Whose cohort and protocol to imitate.
    #[arg(default_value = "lei", ignore_case = true, value_parser = studies())]
    study: Study,
    /// Where the data, the workflow and the results go [default: orchestrator-demo-STUDY].
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Use the published numbers of subjects, folds and permutations. Takes GB of disk, and can take hours.
    #[arg(long)]
    full: bool,
    /// Draws another consortium of the same kind.
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    machine: Machine,
}

fn studies() -> impl TypedValueParser<Value = Study> {
    let names = Study::ALL.map(|study| PossibleValue::new(study.name()).help(study.topic()));
    PossibleValuesParser::new(names).map(|name| {
        let named = Study::ALL.into_iter().find(|study| study.name().eq_ignore_ascii_case(&name));
        named.expect("the parser takes only the studies' names")
    })
}

impl Demo {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { study, dir, full, seed, machine } = self;
        let (size, suffix) = if full { (Size::Full, "-full") } else { (Size::Quick, "") };
        let dir =
            dir.unwrap_or_else(|| format!("orchestrator-demo-{}{suffix}", study.name()).into());
        let threads = NonZeroUsize::new(machine.capacity().threads as usize);

        note(format_args!("preparing a synthetic consortium in {}", dir.display()));
        let demo = orchestrator_demo::Demo { study, size, seed };
        let written = match demo.write(&dir, threads.unwrap_or(NonZeroUsize::MIN)) {
            Err(error @ Error::Unwritable { .. }) => return Err(error.into()),
            written => written.map_err(Failure::input)?,
        };
        let edited = if written.edited { ", with your edits" } else { "" };
        let workflow = written.workflow.display();
        note(format_args!("wrote {} files; submitting {workflow}{edited}", written.new_files));

        let run_args = RunArgs { machine, ..RunArgs::default() };
        running::submit(&written.workflow, &dir.join("results"), &run_args)?;
        let planted = dir.join("planted.tsv");
        note(format_args!(
            "these figures describe synthetic data; {} lists what was planted",
            planted.display()
        ));
        Ok(())
    }
}
