//! Decides from a run's motion and confounds whether it is used, which of its volumes are, and what
//! is regressed out.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use orchestrator_imaging::bold::{Confounds, MIN_VOLUMES, Unfit, censor};
use orchestrator_imaging::{Error, ImageHeader, Mask};

use crate::images::assets::{self, Assets};
use crate::images::find::RunFiles;
use crate::images::settings::{MOTION_LIMITS, Preparation, Scrub, TISSUES};
use crate::images::{Files, Quality, Roles};

pub(super) struct Nuisance<'a> {
    preparation: &'a Preparation,
    header: &'a ImageHeader,
    table: Option<Confounds>,
    /// It is false for each volume that an earlier pipeline filled by interpolation.
    is_acquired: Vec<bool>,
    /// These regressors come from the table.
    columns: Vec<Vec<f64>>,
    /// These regressors are the image's mean in a mask.
    masks: Vec<(&'a str, Arc<Mask>)>,
}

impl<'a> Nuisance<'a> {
    pub fn read(
        preparation: &'a Preparation,
        header: &'a ImageHeader,
        run: &RunFiles,
        files: &dyn Files,
    ) -> Result<Self, Error> {
        let parse = |(file, format)| {
            Confounds::parse(files.name(file), &files.read(file)?, format)?
                .aligned(header.volumes, preparation.drop)
        };
        let table = run.confounds.map(parse).transpose()?;
        let times = run.acquisition_times(header.volumes, files)?;
        let is_acquired = times.iter().skip(preparation.drop).map(Option::is_some).collect();
        Ok(Self { preparation, header, table, is_acquired, columns: Vec::new(), masks: Vec::new() })
    }

    fn volumes(&self) -> usize {
        self.header.volumes.saturating_sub(self.preparation.drop)
    }

    /// Returns which of the volumes after the dropped ones are kept, or why the run is excluded.
    pub fn screen(&self, quality: &mut Quality) -> Result<Result<Vec<bool>, String>, Error> {
        let Preparation { scrub, motion_limits, min_volumes, .. } = *self.preparation;
        let is_needed = scrub.is_some() || motion_limits.iter().any(Option::is_some);
        let table = self.table.as_ref().filter(|table| is_needed || table.has_motion());
        let mut kept = vec![true; self.volumes()];
        let mut excess = None;
        if let Some(table) = table.filter(|_| !kept.is_empty()) {
            let motion = table.motion()?;
            let displacement = motion.framewise_displacement();
            let mean = displacement.iter().sum::<f64>() / displacement.len() as f64;
            let (translation, rotation) = motion.largest_excursion();
            let (translation_step, rotation_step) = motion.largest_step();
            quality.set("mean_fd", mean);
            quality.set("max_fd", displacement.iter().copied().fold(0.0, f64::max));
            quality.set("max_translation", translation);
            quality.set("max_rotation", rotation);
            let figures = [translation, rotation, translation_step, rotation_step, mean];
            excess = (0..figures.len()).find_map(|at| {
                let limit = motion_limits[at].filter(|&limit| figures[at] > limit)?;
                Some(format!(
                    "moves past `{}`: {:.3} against {limit}",
                    MOTION_LIMITS[at], figures[at]
                ))
            });
            if let Some(Scrub { fd, before, after }) = scrub {
                kept = censor(&displacement, fd, before, after);
            }
        }
        if let Some(table) = self.table.as_ref().filter(|_| !self.preparation.keep_non_steady) {
            table.non_steady()?.into_iter().for_each(|volume| kept[volume] = false);
        }
        kept.iter_mut().zip(&self.is_acquired).for_each(|(kept, acquired)| *kept &= acquired);
        let (count, needed) =
            (kept.iter().filter(|&&kept| kept).count(), min_volumes.max(MIN_VOLUMES));
        quality.set("volumes", self.header.volumes as f64);
        quality.set("kept_volumes", count as f64);
        Ok(match excess {
            Some(reason) => Err(reason),
            None if count < needed => Err(Unfit::TooFewVolumes { kept: count, needed }.to_string()),
            None => Ok(kept),
        })
    }

    /// Finds the source of each name in `regress`.
    pub fn choose(
        &mut self,
        assets: &Assets,
        roles: &Roles,
        files: &dyn Files,
        quality: &mut Quality,
    ) -> Result<(), Error> {
        for name in &self.preparation.regress {
            if let Some(mask) = self.mask_of(name, assets, roles, files)? {
                self.masks.push((name, mask));
                continue;
            }
            let table = self.table.as_ref().ok_or_else(|| Error::NoConfound {
                name: name.clone(),
                hint: "add `confounds` to the [bold.*] block".to_owned(),
            })?;
            let columns = match name.strip_prefix("motion").and_then(|count| count.parse().ok()) {
                Some(count @ (6 | 12 | 24)) => {
                    let regressors = table.motion()?.regressors(count);
                    regressors.columns().into_iter().map(|column| column.to_vec()).collect()
                }
                _ => table.columns(name)?,
            };
            if columns.is_empty() {
                quality.warn(format!("`{name}` matches no column of the confounds"));
            }
            self.columns.extend(columns);
        }
        Ok(())
    }

    /// A tissue's mask wins over the table, and the table over the brain mask.
    fn mask_of(
        &self,
        name: &str,
        assets: &Assets,
        roles: &Roles,
        files: &dyn Files,
    ) -> Result<Option<Arc<Mask>>, Error> {
        let Preparation { mask, tissues, tissue_threshold: threshold, .. } = *self.preparation;
        let Some(tissue) = TISSUES.iter().position(|&tissue| tissue == name) else {
            let is_in_table = self.table.as_ref().is_some_and(|table| table.has(name));
            let brain = mask.filter(|_| name == "global" && !is_in_table);
            return brain.map(|file| assets.mask(file)).transpose();
        };
        let Some(own) = roles.tissues[tissue] else {
            return tissues[tissue].map(|file| assets.tissue(file, threshold)).transpose();
        };
        own.read(files, |reader| {
            assets.settings.check_sides(reader.header())?;
            assets::check_alignment(reader.header(), "the BOLD image", self.header)?;
            Ok(Some(assets::tissue(&reader.into_map(None)?, threshold)?.into()))
        })
    }

    pub fn masks(&self) -> Vec<&Mask> {
        self.masks.iter().map(|(_, mask)| &**mask).collect()
    }

    /// Returns all regressors as columns, given the mean in each of [`Self::masks`], or why there
    /// are none.
    pub fn regressors(&self, signals: ArrayView2<f64>) -> Result<Array2<f64>, String> {
        for ((name, _), signal) in self.masks.iter().zip(signals.columns()) {
            if signal.iter().any(|value| value.is_nan()) {
                return Err(format!("no `{name}` signal: its mask lies outside the image"));
            }
        }
        let shape = (self.volumes(), self.columns.len() + signals.ncols());
        Ok(Array2::from_shape_fn(shape, |(t, at)| match self.columns.get(at) {
            Some(column) => column[t],
            None => signals[[t, at - self.columns.len()]],
        }))
    }
}
