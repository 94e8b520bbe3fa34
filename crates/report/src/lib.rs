//! Figures and the HTML report, from a results folder alone.
//!
//! Nothing is estimated here: every score comes from a file in the folder, and a part whose file is
//! absent is left out. No subject's prediction is read.
//!
//! Start reading at `section/mod.rs`, which lists the short report and its supplement in order. A
//! section reads the folder through `results`, draws with `chart` and `brain`, and adds its blocks to a `page`.
//! `target` says how each kind of target and each metric is worded.

mod brain;
mod chart;
mod effects;
mod error;
mod evaluation;
mod page;
mod results;
mod section;
mod target;
mod text;

use std::path::Path;

pub use error::Error;
use results::Results;

/// The report's file in a results folder.
pub const REPORT_FILE: &str = "report.html";
/// The folders that hold the report's figures and tables as files.
pub const FOLDERS: [&str; 2] = page::FOLDERS;

pub struct Report {
    /// The question and its answer, in the words with which the page opens.
    pub answer: String,
    /// These are the page, its figures and its tables, each with its path in the results folder.
    pub files: Vec<(String, Vec<u8>)>,
}

/// Composes the report of a results folder. It writes nothing.
pub fn compose(folder: &Path) -> Result<Report, Error> {
    let results = Results::read(folder)?;
    let (mut page, answer) = section::report(&results)?;
    results.verify()?;
    let mut files = page.attachments();
    files.push((REPORT_FILE.to_owned(), page.html()?.into_bytes()));
    Ok(Report { answer, files })
}

/// Composes one HTML page that sets the runs of two results folders side by side.
pub fn compare(folders: [&Path; 2]) -> Result<String, Error> {
    let runs = [Results::read(folders[0])?, Results::read(folders[1])?];
    let mut page = section::side_by_side(&runs)?;
    runs.iter().try_for_each(Results::verify)?;
    Ok(page.html()?)
}
