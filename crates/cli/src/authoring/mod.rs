//! The commands for writing a workflow and looking at its inputs.

mod init;
#[cfg(test)]
mod manual;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::CommandFactory;
use orchestrator_study::{CHECK_FILE, Goal, SPLITS_FILE};

use crate::running::{self, Files, RunArgs};

#[derive(clap::Subcommand)]
pub enum Command {
    Init(init::Init),
    /// Report every problem of a workflow, then its cohort and the size of the work. Trains nothing.
    Check {
        /// The workflow's TOML file.
        workflow: PathBuf,
        #[command(flatten)]
        run_args: RunArgs,
    },
    /// Write each modality's features as a NumPy array, with tables of its rows and columns.
    Extract {
        /// The workflow's TOML file.
        workflow: PathBuf,
        /// The folder to write to.
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Write the features as this model's steps leave them. They must not be cross-validated again.
        #[arg(long, value_name = "NAME")]
        model: Option<String>,
        /// Also write each subject's voxel features as a NIfTI image.
        #[arg(long)]
        maps: bool,
        #[command(flatten)]
        run_args: RunArgs,
    },
    /// Print who is trained on and who is tested in each split, for training a model of your own.
    Splits {
        /// The workflow's TOML file.
        workflow: PathBuf,
        /// The evaluation whose splits are printed [default: the only one].
        #[arg(long, value_name = "NAME")]
        evaluation: Option<String>,
        /// The model whose subjects are split [default: the first].
        #[arg(long, value_name = "NAME")]
        model: Option<String>,
        #[command(flatten)]
        run_args: RunArgs,
    },
    /// Print the JSON Schema of a workflow, with which editors complete and check its keys.
    Schema,
    /// Print a script that completes commands and options in a shell.
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        let mut output = Vec::new();
        match self {
            Self::Init(init) => init.run()?,
            Self::Check { workflow, run_args } => {
                let files = run_args.run(&workflow, Goal::Check, Files::new())?;
                output.extend(files.get(CHECK_FILE).context("the check returned no text")?);
            }
            Self::Extract { workflow, out, model, maps, run_args } => {
                running::check_writable(&out)?;
                let files = run_args.run(&workflow, Goal::Extract { maps, model }, Files::new())?;
                running::publish(&files, &out)?;
                running::note_warnings(&files);
                for array in files.keys().filter(|path| path.ends_with(".npy")) {
                    writeln!(output, "{}", out.join(array).display())?;
                }
            }
            Self::Splits { workflow, evaluation, model, run_args } => {
                let files =
                    run_args.run(&workflow, Goal::Splits { evaluation, model }, Files::new())?;
                output.extend(files.get(SPLITS_FILE).context("the run returned no splits")?);
            }
            Self::Schema => writeln!(output, "{:#}", orchestrator_workflow::json_schema())?,
            Self::Completions { shell } => {
                clap_complete::generate(
                    shell,
                    &mut crate::Cli::command(),
                    "orchestrator",
                    &mut output,
                );
            }
        }
        Ok(std::io::stdout().write_all(&output)?)
    }
}
