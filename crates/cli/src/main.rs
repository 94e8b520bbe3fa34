//! This crate is the `orchestrator` command. It parses the arguments, connects the other crates,
//! and prints progress and errors. It holds no analysis of its own.
//!
//! Start at `Command`, which leads to a module for each group of subcommands. `authoring` has those
//! for writing and checking a workflow, and `running` has those for running one and for operating a
//! consortium. `demo` and `predict` have one each.

// `eprintln!` panics when standard error is full or closed; `running::note` does not.
#![cfg_attr(not(test), deny(clippy::print_stderr))]

mod authoring;
mod demo;
mod predict;
mod running;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use orchestrator_task::{Failure, Fault};

/// mimalloc keeps the pages that one task frees for the next task. Getting fresh pages from the
/// system costs up to a third of an extraction's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Multisite classification of brain scans, without leaks.
#[derive(Parser)]
#[command(name = "orchestrator", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: running::Logging,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    #[command(flatten)]
    Authoring(authoring::Command),
    Predict(predict::Predict),
    #[command(flatten)]
    Running(running::Command),
}

/// mimalloc would return a block of over 32 MB at once, and the next fit of a large cohort would
/// then spend half its time on fresh pages. Blocks up to this size wait as small ones do.
const RETURNED_AT_ONCE_KIB: std::ffi::c_long = 1 << 20;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, RETURNED_AT_ONCE_KIB);
    let cli = Cli::parse();
    cli.logging.start();
    let outcome = match cli.command {
        Command::Demo(demo) => demo.run(),
        Command::Authoring(command) => command.run(),
        Command::Predict(predict) => predict.run(),
        Command::Running(command) => command.run(),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // A closed pipe is no failure: it means that a reader such as `head` has read all that it
    // wants.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    running::note(format_args!("error: {error:#}"));
    let input_is_at_fault =
        error.downcast_ref::<Failure>().is_some_and(|failure| failure.fault == Fault::Input);
    ExitCode::from(if input_is_at_fault { 2 } else { 1 })
}
