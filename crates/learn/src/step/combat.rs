//! ComBat (Johnson et al. 2007; Fortin et al. 2018) removes each site's shift `γ` and variance
//! ratio `δ` from every feature, and keeps the covariates' effects:
//!
//! `x ← σ (z − γ) / √δ + α + c β`, with `z = (x − α − c β) / σ`.
//!
//! Empirical Bayes shrinks a site's `γ` and `δ` towards their means over all features. An unseen
//! site gets its `δ` in the same way, with `α`, `β` and `σ` frozen.

use std::ops::{MulAssign, Range};

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Zip, s};

use super::regression::{self, Blocks, LeastSquares, Regression};
use super::standardize::mean_and_deviation;
use super::{
    Batch, BatchFeatures, FittedStep, On, Parameters, Problems, RESIDUE, SITE, StepError, StepRule,
    Training, Transform, Transformer,
};
use crate::covariates::Covariates;
use crate::target::{ANY_TARGET, Targets};
use crate::tile::update;
use crate::wording::{self, Wording};

settings! {
    /// Removes each site's shift and scale from every feature.
    Combat {
        /// Cohort columns, or terms such as `spline(age)`, whose effects are kept.
        #[serde(default)]
        pub covariates: Covariates,
        #[serde(default)]
        pub on: On,
        /// This site stays as it is, and the others are matched to it.
        #[serde(default)]
        pub reference: Option<String>,
        /// This says whether a site's estimates are shrunk towards their means over the features.
        #[serde(default = "super::always")]
        pub empirical_bayes: crate::hyper::Hyper<bool>,
        /// Leaves the sites' variances as they are.
        #[serde(default)]
        pub mean_only: crate::hyper::Hyper<bool>,
    }
}

/// The parameters are `α`, `β` and `σ`, then `σ γ` and `1 / √δ` for each of `sites`.
#[derive(Clone, Debug, PartialEq)]
pub struct Harmonisation {
    pub regression: Regression,
    pub sites: Vec<String>,
    pub empirical_bayes: bool,
    pub mean_only: bool,
    /// This says whether some site's shift comes from one subject's features.
    pub discloses: bool,
}

const REFERENCE: &str = "Johnson WE, Li C, Rabinovic A (2007). Adjusting batch effects in microarray \
    expression data using empirical Bayes methods. Biostatistics 8, 118–127.";

impl Transformer for Combat {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        let (kept, site) =
            (wording::names(self.covariates.written()), wording::names(self.reference.as_slice()));
        let wording = Wording::new("harmonised across sites by ComBat")
            .citing(REFERENCE)
            .then_switched(&self.empirical_bayes, false, " without empirical Bayes")
            .then_switched(&self.mean_only, true, ", in their means only")
            .then_if(!site.is_empty(), format!(", with {site} as the reference"))
            .then_if(!kept.is_empty(), format!(", preserving {kept}"));
        super::fitted_on(wording, None, self.on)
    }

    /// It keeps two parameters for each site, and this allows for sites of 50 subjects.
    fn numbers_per_feature(&self, subjects: usize) -> usize {
        24 + subjects / 25
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        let fitting = training.fitting(self.on);
        let (sites, groups): (Vec<&str>, Vec<_>) = training.by_site(&fitting).into_iter().unzip();
        let (mut regression, mut weights) = (Regression::default(), Blocks::default());
        let within = training.site_groups(&fitting);
        let problem = LeastSquares::new(training, &self.covariates, &fitting, &within)?;
        regression.add(None, problem, &mut weights);
        let design = regression.adapt(&training.batch())?;
        // One subject has no variance for the others to match.
        let reference = (0..sites.len())
            .find(|&site| Some(sites[site]) == self.reference.as_deref() && groups[site].len() > 1);

        let sigma = weights.parameters();
        let mut table = Array2::zeros((sigma + 1 + 2 * sites.len(), training.width()));
        training.sweep(&mut |columns, mut tile| {
            let coefficients = weights.times(tile.view());
            design.add_fitted(-1.0, coefficients.view(), tile.view_mut());
            let mut out = table.slice_mut(s![.., columns]);
            out.slice_mut(s![..sigma, ..]).assign(&coefficients);
            let mut variance = Array1::<f64>::zeros(tile.ncols());
            for (site, rows) in groups.iter().enumerate() {
                let (mean, deviation) = mean_and_deviation(tile.view(), rows);
                let share = match reference {
                    Some(reference) => f64::from(site == reference),
                    None => rows.len() as f64 / fitting.len() as f64,
                };
                variance.zip_mut_with(&deviation, |sum, x| *sum += share * x * x);
                out.row_mut(sigma + 1 + 2 * site).assign(&mean);
                out.row_mut(sigma + 2 + 2 * site).assign(&deviation);
            }
            let floors = regression::floors(coefficients.view());
            Zip::from(out.row_mut(sigma)).and(&variance).and(&floors).for_each(|out, v, &floor| {
                *out = if v.sqrt() > floor { v.sqrt() } else { 0.0 };
            });
        });

        let rule = Harmonisation {
            regression,
            sites: sites.iter().map(|&site| site.to_owned()).collect(),
            empirical_bayes: *self.empirical_bayes.get(),
            mean_only: *self.mean_only.get(),
            discloses: groups.iter().any(|rows| rows.len() == 1),
        };
        let origin = reference.map(|site| table.row(sigma + 1 + 2 * site).to_owned());
        origin.iter().for_each(|origin| table.row_mut(0).scaled_add(1.0, origin));
        for (site, rows) in groups.iter().enumerate() {
            let at = sigma + 1 + 2 * site;
            let (sigma, mut shifts, mut factors) =
                table.multi_slice_mut((s![sigma, ..], s![at, ..], s![at + 1, ..]));
            origin.iter().for_each(|origin| shifts -= origin);
            if Some(site) == reference {
                factors.fill(1.0);
            } else {
                rule.site_effects(rows.len(), sigma.view(), shifts, factors);
            }
        }
        Ok(Some(FittedStep {
            rule: StepRule::Harmonisation(rule),
            parameters: Parameters::Table(table),
        }))
    }

    fn seconds(&self) -> f64 {
        2e-9
    }

    fn terms(&self) -> Option<&Covariates> {
        Some(&self.covariates)
    }

    fn models_sites(&self) -> bool {
        true
    }

    fn reads_labels(&self) -> bool {
        self.on == On::Controls
    }

    fn problems(&self) -> Problems {
        let remedy = "ComBat removes the site and keeps its covariates; take `site` off the list";
        let named = self.covariates.columns().iter().any(|name| name == SITE);
        Vec::from_iter(named.then(|| ("covariates", remedy.to_owned())))
    }

    fn axes(&mut self, visit: &mut dyn FnMut(&'static str, &mut dyn crate::hyper::Axis)) {
        visit("empirical_bayes", &mut self.empirical_bayes);
        visit("mean_only", &mut self.mean_only);
    }
}

impl Harmonisation {
    pub(super) fn size(&self) -> usize {
        self.regression.size() + 1 + 2 * self.sites.len()
    }

    /// Turns the means and standard deviations of a site's `count` residuals into `σ γ` and
    /// `1 / √δ`. A feature with no `σ` loses its plain mean, and has no say in the priors.
    fn site_effects(
        &self,
        count: usize,
        sigma: ArrayView1<f64>,
        mut means: ArrayViewMut1<f64>,
        mut deviations: ArrayViewMut1<f64>,
    ) {
        let m = count as f64;
        let varying = || (0..sigma.len()).filter(|&j| sigma[j] > 0.0);
        let shifts: Array1<f64> = varying().map(|j| means[j] / sigma[j]).collect();
        let squares: Array1<f64> =
            varying().map(|j| m * (deviations[j] / sigma[j]).powi(2)).collect();
        let scaled = !self.mean_only && count > 1;
        let ratios =
            squares.mapv(|sum| if scaled && sum > RESIDUE { sum / (m - 1.0) } else { 1.0 });
        let (shifts, ratios) = match (self.empirical_bayes && shifts.len() > 1, scaled) {
            (false, _) => (shifts, ratios),
            (true, true) => shrink(m, &shifts, &squares, ratios),
            (true, false) => {
                let (mean, variance) = moments(&shifts);
                (shifts.mapv(|shift| (variance * shift + mean) / (variance + 1.0)), ratios)
            }
        };
        deviations.fill(1.0);
        for (j, (shift, ratio)) in varying().zip(shifts.iter().zip(&ratios)) {
            (means[j], deviations[j]) = (sigma[j] * shift, ratio.sqrt().recip());
        }
    }

    pub(super) fn adapt(
        &self,
        parameters: &Parameters,
        batch: &Batch,
        features: BatchFeatures,
    ) -> Result<Harmoniser, StepError> {
        let Parameters::Table(table) = parameters else { unreachable!("ComBat fits a table") };
        let design = self.regression.adapt(batch)?;
        let sigma = design.parameters();
        let mut unseen = Vec::new();
        if !batch.unseen.is_empty() && !self.mean_only {
            let mut found =
                vec![[(); 2].map(|()| Array1::zeros(table.ncols())); batch.unseen.len()];
            features.sweep(&mut |columns, mut tile| {
                design.add_fitted(-1.0, table.slice(s![.., columns.clone()]), tile.view_mut());
                for (site, [means, deviations]) in batch.unseen.iter().zip(&mut found) {
                    let (mean, deviation) = mean_and_deviation(tile.view(), &site.from);
                    means.slice_mut(s![columns.clone()]).assign(&mean);
                    deviations.slice_mut(s![columns.clone()]).assign(&deviation);
                }
            });
            for (site, [mut means, mut factors]) in batch.unseen.iter().zip(found) {
                let count = site.from.len();
                self.site_effects(count, table.row(sigma), means.view_mut(), factors.view_mut());
                unseen.push((site.members.clone(), factors));
            }
        }
        let own = batch.find_sites(self.sites.iter().map(String::as_str));
        let shifts = own.iter().map(|site| site.map(|site| sigma + 1 + 2 * site)).collect();
        Ok(Harmoniser { design, shifts, unseen })
    }
}

/// Returns the mean and the sample variance.
fn moments(values: &Array1<f64>) -> (f64, f64) {
    let mean = values.sum() / values.len() as f64;
    (mean, values.fold(0.0, |sum, x| sum + (x - mean) * (x - mean)) / (values.len() - 1) as f64)
}

/// Returns the posterior `γ` and `δ` of a site of `m` subjects, under a normal and an inverse gamma
/// prior. The rounds stop where neuroCombat's do, so that the two agree beyond its tolerance.
fn shrink(
    m: f64,
    observed: &Array1<f64>,
    squares: &Array1<f64>,
    mut ratios: Array1<f64>,
) -> (Array1<f64>, Array1<f64>) {
    let ((centre, spread), (mean, variance)) = (moments(observed), moments(&ratios));
    // The prior's a = 2 + M²/V and b = M + M³/V are multiplied by V, which is 0 for a lone site.
    let scale = mean * variance + mean.powi(3);
    let shape = (variance * (m / 2.0 + 1.0) + mean * mean).recip();
    let mut shifts = observed.clone();
    for _ in 0..200 {
        let mut moving = false;
        let each = Zip::from(&mut shifts).and(&mut ratios).and(observed).and(squares);
        each.for_each(|shift, ratio, &observed, &squares| {
            let new_shift = (m * spread * observed + *ratio * centre) / (m * spread + *ratio);
            let around = squares + m * (observed - new_shift) * (observed - new_shift);
            let new_ratio = (scale + 0.5 * variance * around) * shape;
            moving |= (*shift > 0.0) & ((new_shift - *shift).abs() > 1e-4 * *shift + RESIDUE);
            moving |= (new_ratio - *ratio).abs() > 1e-4 * *ratio;
            (*shift, *ratio) = (new_shift, new_ratio);
        });
        if !moving {
            break;
        }
    }
    (shifts, ratios)
}

pub(super) struct Harmoniser {
    design: Blocks,
    /// For each subject of a known site, this holds the row of its shift.
    shifts: Vec<Option<usize>>,
    /// These are the subjects of each unseen site, and its `1 / √δ`.
    unseen: Vec<(Vec<usize>, Array1<f64>)>,
}

impl Transform for Harmoniser {
    fn apply(
        &self,
        parameters: ArrayView2<f64>,
        columns: Range<usize>,
        mut tile: ArrayViewMut2<f64>,
    ) -> usize {
        self.design.add_fitted(-1.0, parameters, tile.view_mut());
        for (row, at) in tile.rows_mut().into_iter().zip(&self.shifts) {
            let Some(at) = *at else { continue };
            update(row, parameters.row(at), parameters.row(at + 1), |x, shift, by| {
                (x - shift) * by
            });
        }
        for (members, factors) in &self.unseen {
            let factors = factors.slice(s![columns.clone()]);
            members.iter().for_each(|&row| tile.row_mut(row).mul_assign(&factors));
        }
        columns.len()
    }

    /// The covariates' effects return only now, so that an older site stays older.
    fn finish(&self, parameters: ArrayView2<f64>, tile: ArrayViewMut2<f64>) {
        self.design.add_fitted(1.0, parameters, tile);
    }
}
