//! Implements `orchestrator init`, which writes a first workflow for the files at hand.
//!
//! Whatever is inferred from a name says so in a comment, and whatever only the user knows is left
//! as a placeholder that `check` refuses.

mod cohort;
mod columns;
mod confounds;
mod draft;
mod effects;
mod features;
mod files;
mod fmriprep;
mod freesurfer;
mod joined;
mod pipelines;
mod scans;
mod table_layouts;
mod target;
mod words;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use orchestrator_task::Failure;

use cohort::Cohort;
use draft::Draft;
use files::Listing;
use joined::Joined;

use crate::running::note;

/// Write a commented starter workflow for a table, a folder of tables, or a pipeline's output folder.
#[derive(clap::Args)]
pub struct Init {
    /// Names a table of participants, or a folder.
    path: PathBuf,
    /// The workflow to write. An existing one is never replaced.
    #[arg(long, value_name = "FILE", default_value = "workflow.toml")]
    out: PathBuf,
    /// Write paths relative to this folder, for use with the same `--data` later.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let out = self.out.display();
        if fs::metadata(&self.out).is_ok_and(|existing| existing.len() > 0) {
            return Err(Failure::input(format!(
                "{out} exists; move it, or choose another file with --out"
            ))
            .into());
        }
        let path = resolve(&self.path)?;
        let home = self.out.parent().unwrap_or(Path::new("")).join(".");
        fs::create_dir_all(&home).with_context(|| format!("cannot write {out}"))?;
        let home = resolve(&home)?;
        let data = self.data.as_deref().map_or(Ok(home.clone()), resolve)?;

        let listing = Listing::of(&path)?;
        listing.unreadable.iter().for_each(|error| note(format_args!("note: skipped {error}")));
        let mut draft = Draft::new(
            listing.root.file_name().unwrap_or_default().to_string_lossy().as_ref(),
            home,
            data,
        );
        let bolds = fmriprep::Fmriprep::find(&listing);
        let first = Cohort::find(&listing);
        let joined = first.as_ref().and_then(|first| Joined::around(first, &listing, &mut draft));
        let cohort = first.map(|first| joined.as_ref().map_or(first, Joined::cohort));
        match &cohort {
            Some(cohort) => cohort.write(&mut draft, &listing),
            None if !bolds.is_empty() || freesurfer::is_in(&listing) => {
                cohort::write_unknown(&mut draft)
            }
            None => return Err(listing.no_cohort(&self.path).into()),
        }
        let mut modalities = Vec::new();
        if let Some(cohort) = &cohort {
            modalities.extend(features::write(&mut draft, &listing, cohort));
        }
        let mut patterns =
            cohort.as_ref().map(|it| scans::patterns(&listing, it)).unwrap_or_default();
        modalities.extend(freesurfer::write(&mut draft, &listing, cohort.as_ref(), &patterns));
        modalities.extend(pipelines::write(&mut draft, &listing, &mut patterns));
        modalities.extend(bolds.iter().flat_map(|bold| bold.write(&mut draft)));
        if bolds.is_empty() && cohort.is_some() {
            modalities.extend(scans::write(&mut draft, &listing, patterns));
        }
        draft.analysis(&modalities, cohort.as_ref());
        effects::write(&mut draft, &modalities, cohort.as_ref());

        let (text, messages) = draft.finish();
        fs::write(&self.out, text).with_context(|| format!("cannot write {out}"))?;
        note(format_args!("wrote {out}"));
        messages.iter().for_each(note);
        let data = self.data.map(|data| format!(" --data {}", data.display())).unwrap_or_default();
        note(format_args!("read it through, then run: orchestrator check {out}{data}"));
        Ok(())
    }
}

/// A file's own name is kept, since a link to it may lead into a store such as git-annex's.
fn resolve(path: &Path) -> Result<PathBuf, Failure> {
    let resolved = match (path.is_file(), path.parent(), path.file_name()) {
        (true, Some(folder), Some(name)) => {
            folder.join(".").canonicalize().map(|folder| folder.join(name))
        }
        _ => path.canonicalize(),
    };
    resolved.map_err(|cause| Failure::input(format!("{}: cannot be read: {cause}", path.display())))
}
