//! Tests of a number and of several classes as the target.

mod brain_age;
mod campaign;
mod contract;
mod null;
mod reference;
mod refusals;
mod saved;
mod site_levels;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::cohort::{Cohort, Effects};
use crate::sandbox::Sandbox;

pub const NUMBER: &str = "[target.score]\ncolumn = \"score\"\n";
pub const CLASSES: &str = "[target.stage]\ncolumn = \"stage\"\nclasses = [\"a\", \"b\", \"c\"]\n";
pub const RIDGE: &str = "[model.m]\nmodality = \"x\"\nlearner = { kind = \"ridge\" }\n";

/// A cohort whose table also has the number `score` and the three classes of `stage`.
pub struct Scored {
    pub cohort: Cohort,
    /// What the features can know of each person's score, with a standard deviation of 1.
    traits: Vec<f64>,
    pub scores: Vec<f64>,
    pub stages: Vec<usize>,
}

impl Scored {
    /// Each site's mean score lies one standard deviation above that of the site before it, and
    /// the later stages grow more common with it.
    pub fn new(seed: u64, sites: &[(usize, usize)]) -> Self {
        let cohort = Cohort::new(seed, sites);
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let traits: Vec<f64> = cohort.people.iter().map(|_| rng.sample(StandardNormal)).collect();
        let middle = (sites.len() - 1) as f64 / 2.0;
        let (mut scores, mut stages) = (Vec::new(), Vec::new());
        for (person, own) in cohort.people.iter().zip(&traits) {
            let level = person.site as f64 - middle;
            scores.push(100.0 + 15.0 * (own + level));
            stages.push([-0.45, 0.45].iter().filter(|&&cut| own + 0.3 * level > cut).count());
        }
        Self { cohort, traits, scores, stages }
    }

    /// Makes a folder with the modalities `x` and `y`.
    fn sandbox(&mut self, effects: Effects, signal: f64) -> Sandbox {
        let sandbox = Sandbox::new();
        self.write_participants(&sandbox);
        for name in ["x", "y"] {
            let features = self.features(effects, signal);
            self.cohort.write_features(&sandbox, name, &features);
        }
        sandbox
    }

    /// `signal` is the size of the trait's effect over all features together.
    pub fn features(&mut self, effects: Effects, signal: f64) -> Vec<Vec<f64>> {
        let mut features = self.cohort.features(effects);
        for (row, own) in features.iter_mut().zip(&self.traits) {
            row[..4].iter_mut().for_each(|value| *value += signal * own / 2.0);
        }
        features
    }

    pub fn write_participants(&self, sandbox: &Sandbox) {
        self.cohort.write_participants(sandbox);
        let cells = self.scores.iter().zip(&self.stages);
        let cells = cells.map(|(score, &stage)| format!("{score:.2}\t{}", ["a", "b", "c"][stage]));
        let cells = std::iter::once("score\tstage".to_owned()).chain(cells);
        let table = sandbox.read("participants.tsv");
        let lines = table.lines().zip(cells).map(|(line, more)| format!("{line}\t{more}\n"));
        sandbox.write("participants.tsv", lines.collect::<String>());
    }
}

pub fn evaluation(name: &str, target: &str, scheme: &str, more: &str) -> String {
    format!("[evaluation.{name}]\ntarget = \"{target}\"\nscheme = \"{scheme}\"\n{more}\n")
}
