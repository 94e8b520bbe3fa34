//! This module works out how well the features tell a subject's site, with and without the steps
//! that model sites.
//!
//! Steps and classifier are refitted in each of five folds. The classifier is kernel ridge
//! regression on the sites' indicators with an RBF kernel, which sees spread as well as means.

use itertools::Itertools;
use ndarray::{Array2, Axis, s};
use orchestrator_learn::gram::Gram;
use orchestrator_learn::linalg::{self, Cholesky};
use orchestrator_learn::pipeline;
use orchestrator_learn::source::Source;
use orchestrator_learn::step::{Step, StepError};
use orchestrator_learn::subjects::{Rows, Subjects};
use orchestrator_learn::target::Label;
use serde::{Deserialize, Serialize};

use crate::Picked;

const FOLDS: usize = 5;
/// A sample of subjects and of each branch's features keeps this cheap beside any run.
const MOST_SUBJECTS: usize = 500;
const MOST_FEATURES: usize = 2000;
/// This penalty is added to a kernel whose diagonal is 1.
const RIDGE: f64 = 0.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predictability {
    pub sites: usize,
    pub subjects: usize,
    /// This is balanced accuracy over the sites, without the steps that model them.
    pub before: f64,
    pub after: f64,
}

/// Returns the subjects that are used, site by site. They are evenly spaced ones from each site
/// that can fill the folds.
pub fn sample(subjects: &Subjects, rows: &[usize]) -> Vec<Vec<usize>> {
    let mut sites = vec![Vec::new(); subjects.sites.names.len()];
    rows.iter().for_each(|&row| sites[subjects.sites.codes[row]].push(row));
    sites.retain(|site| site.len() >= FOLDS);
    let most = (MOST_SUBJECTS / sites.len().max(1)).max(2 * FOLDS);
    sites.iter().map(|site| spaced(site.len(), most).map(|place| site[place]).collect()).collect()
}

/// `sites` is a [`sample`] of two or more, and `labels` are those of all subjects.
pub fn measure(
    branches: &[Vec<Step>],
    sources: &[&dyn Source],
    subjects: &Subjects,
    labels: &[Label],
    sites: &[Vec<usize>],
) -> Result<Predictability, StepError> {
    let everyone = Rows { train: sites.concat(), ..Rows::default() };
    let features: Vec<_> =
        sources.iter().map(|&source| thinned(source, subjects, &everyone)).try_collect()?;
    let accuracy = |harmonised: bool| {
        let mut hits = vec![0_usize; sites.len()];
        for fold in 0..FOLDS {
            let members = |held: bool| {
                let places = sites.iter().enumerate().flat_map(|(site, rows)| {
                    rows.iter().enumerate().map(move |(place, &row)| (place % FOLDS, row, site))
                });
                places
                    .filter(|place| (place.0 == fold) == held)
                    .map(|(_, row, site)| (row, site))
                    .unzip()
            };
            let ((train, trained), (held, tested)): ((Vec<_>, Vec<_>), (_, Vec<_>)) =
                (members(false), members(true));
            let labels: Vec<Label> = train.iter().map(|&row| labels[row]).collect();
            let rows = Rows { train, held, unseen: Vec::new() };
            let mut grams = Vec::new();
            for (steps, features) in branches.iter().zip(&features) {
                let steps = steps.iter().filter(|step| harmonised || !step.models_sites());
                grams.push(pipeline::gram(
                    &steps.cloned().collect_vec(),
                    features,
                    subjects,
                    &rows,
                    &labels,
                )?);
            }
            let (gram, others) = grams.split_first_mut().expect("a model has a branch");
            others.iter().for_each(|other| gram.concatenate(other));
            let right =
                guess(gram, &trained, sites).into_iter().zip(tested).filter(|(a, b)| a == b);
            right.for_each(|(site, _)| hits[site] += 1);
        }
        let recalls = hits.iter().zip(sites).map(|(&hits, site)| hits as f64 / site.len() as f64);
        Ok::<_, StepError>(recalls.sum::<f64>() / sites.len() as f64)
    };
    let (before, after) = (accuracy(false)?, accuracy(true)?);
    Ok(Predictability { sites: sites.len(), subjects: everyone.train.len(), before, after })
}

/// Returns at most `most` of `0..count`.
fn spaced(count: usize, most: usize) -> impl Iterator<Item = usize> {
    (0..count.min(most)).map(move |index| index * count / count.min(most))
}

/// Returns evenly spaced features of `everyone`, in the rows of their subjects. Covariances are
/// embedded once for all folds, which tells nothing of sites.
fn thinned(
    source: &dyn Source,
    subjects: &Subjects,
    everyone: &Rows,
) -> Result<Array2<f64>, StepError> {
    let wanted: Vec<usize> = spaced(source.width(), MOST_FEATURES).collect();
    let whole = source.covariances().into_iter().flatten();
    let picked = Picked { source, columns: wanted.iter().copied().merge(whole).dedup().collect() };
    let places =
        wanted.iter().map(|column| picked.columns.partition_point(|picked| picked < column));
    let features = pipeline::features(&[], &picked, subjects, everyone, &[])?;
    let features = features.select(Axis(1), &places.collect_vec());
    let mut all = Array2::zeros((subjects.sites.codes.len(), wanted.len()));
    everyone
        .train
        .iter()
        .zip(features.rows())
        .for_each(|(&row, values)| all.row_mut(row).assign(&values));
    Ok(all)
}

/// Returns the site of each held-out subject, from the site of each training subject.
fn guess(gram: &Gram, trained: &[usize], sites: &[Vec<usize>]) -> Vec<usize> {
    let (train, products) = (trained.len(), &gram.products);
    let distance = |(i, j): (usize, usize)| {
        (products[[i, i]] + products[[j, j]] - 2.0 * products[[i, j]]).max(0.0)
    };
    let mut kernel = Array2::from_shape_fn((gram.rows(), train), distance);
    let typical = kernel.slice(s![..train, ..]).mean().unwrap_or(0.0).max(f64::MIN_POSITIVE);
    kernel.mapv_inplace(|distance| (-distance / typical).exp());
    // A larger penalty on the subjects of a large site gives every site the same say.
    let mean_size = sites.iter().map(Vec::len).sum::<usize>() as f64 / sites.len() as f64;
    (0..train).for_each(|i| kernel[[i, i]] += RIDGE * sites[trained[i]].len() as f64 / mean_size);
    let chance = (sites.len() as f64).recip();
    let targets = Array2::from_shape_fn((train, sites.len()), |(i, site)| {
        f64::from(trained[i] == site) - chance
    });
    let Some(factor) = Cholesky::of(kernel.slice(s![..train, ..])) else { return Vec::new() };
    let scores =
        linalg::product(kernel.slice(s![train.., ..]), factor.solve(targets.view()).view());
    scores
        .rows()
        .into_iter()
        .filter_map(|row| row.iter().position_max_by(|a, b| a.total_cmp(b)))
        .collect()
}
