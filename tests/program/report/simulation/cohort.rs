//! Simulated cohorts in which the truth about every statistic is known.

use ndarray::{Array1, Array2};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::evaluation::cohort::COHORT_BLOCK;
use crate::sandbox::Sandbox;

/// The numbers of cases and controls at five sites that differ in size and prevalence, with 200
/// people in all.
pub const SITES: [(usize, usize); 5] = [(4, 12), (15, 15), (25, 15), (20, 30), (32, 32)];

/// A simulated person. Each of the measured quantities has mean 0 and variance 1, or nearly so.
pub struct Person {
    pub site: usize,
    pub case: bool,
    pub age: f64,
    pub motion: f64,
    pub schooling: f64,
    pub severity: f64,
}

impl Person {
    /// Returns a U-shaped function of age, which is highest in the young and the old.
    pub fn age_curve(&self) -> f64 {
        (self.age.powi(2) - 1.0) / 0.9
    }
}

pub struct Simulated {
    pub people: Vec<Person>,
    width: usize,
    modalities: String,
    rng: ChaCha8Rng,
    sandbox: Sandbox,
}

impl Simulated {
    /// Draws people whose age, motion, schooling and severity do not depend on their class.
    pub fn new(seed: u64, width: usize, sites: &[(usize, usize)]) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut people = Vec::new();
        for (site, &(cases, controls)) in sites.iter().enumerate() {
            for place in 0..cases + controls {
                let [motion, schooling, severity] = [(); 3].map(|()| rng.sample(StandardNormal));
                people.push(Person {
                    site,
                    case: place < cases,
                    age: rng.random_range(-1.73..1.73),
                    motion: (f64::exp(0.5 * motion) - 1.13) / 0.6,
                    schooling,
                    severity,
                });
            }
        }
        Self { people, width, modalities: String::new(), rng, sandbox: Sandbox::new() }
    }

    /// Draws the labels again, so that each person is a case with the given `log_odds`.
    pub fn relabel(&mut self, log_odds: impl Fn(&Person) -> f64) {
        for person in &mut self.people {
            person.case = self.rng.random_bool(1.0 / (1.0 + (-log_odds(person)).exp()));
        }
    }

    pub fn normal(&mut self) -> f64 {
        self.rng.sample(StandardNormal)
    }

    /// Adds a modality of unit noise. Each of `effects` moves a person along its own random
    /// direction, by a distance that is scaled to be about as easy to learn at any width.
    pub fn modality(&mut self, name: &str, site_spread: f64, effects: &[&dyn Fn(&Person) -> f64]) {
        let (width, reach) = (self.width, if self.width > 100 { 2.1 } else { 1.0 });
        let mut draw = |scale: f64| {
            Array1::from_shape_fn(width, |_| scale * self.rng.sample::<f64, _>(StandardNormal))
        };
        let sites: Vec<_> =
            (0..=self.people.last().unwrap().site).map(|_| draw(site_spread)).collect();
        let unit = |direction: Array1<f64>| &direction * (reach / direction.dot(&direction).sqrt());
        let directions: Vec<_> = effects.iter().map(|_| unit(draw(1.0))).collect();
        let mut features = Array2::zeros((self.people.len(), width));
        for (person, mut row) in self.people.iter().zip(features.rows_mut()) {
            row.assign(&(draw(1.0) + &sites[person.site]));
            for (effect, direction) in effects.iter().zip(&directions) {
                row.scaled_add(effect(person), direction);
            }
        }
        let path = self.sandbox.path(&format!("{name}.npy"));
        ndarray_npy::write_npy(path, &features.mapv(|value| value as f32)).unwrap();
        self.modalities += &format!(
            "{name} = {{ kind = 'array', path = '{name}.npy', subjects = 'participants.tsv' }}\n"
        );
    }

    /// Runs a workflow made of these `blocks`. The cohort table has the people's own columns and
    /// six more: `sex` and `noise` are unrelated to anything, `illness` and `treated` depend on
    /// severity, and `frailty` and `retired` depend on age.
    pub fn submit(mut self, blocks: &str) -> Sandbox {
        let mut table = "id\tsite\tdiagnosis\tage\tmotion\tschooling\tnoise\tillness\tfrailty\tsex\ttreated\tretired\n".to_owned();
        for (number, person) in std::mem::take(&mut self.people).iter().enumerate() {
            let Person { site, age, motion, schooling, severity, .. } = person;
            let diagnosis = if person.case { "patient" } else { "control" };
            let numbers = [
                40.0 + 12.0 * age,
                0.2 + 0.05 * motion,
                12.0 + 2.0 * schooling,
                self.normal(),
                severity + 0.5 * self.normal(),
                age + person.age_curve() + self.normal(),
            ];
            let categories =
                [self.normal(), severity + 0.5 * self.normal(), age + 0.7 * self.normal()];
            let cells = numbers.map(|number| format!("{number:.4}")).join("\t");
            let categories =
                categories.map(|value| if value > 0.0 { "yes" } else { "no" }).join("\t");
            table += &format!("p{number:04}\ts{site:02}\t{diagnosis}\t{cells}\t{categories}\n");
        }
        let Self { sandbox, modalities, .. } = self;
        sandbox.write("participants.tsv", table);
        let outputs = "[outputs]\nmodels = false\nweights = false\nsite_predictability = false";
        sandbox.write(
            "workflow.toml",
            format!("{COHORT_BLOCK}[modality]\n{modalities}{blocks}\n{outputs}"),
        );
        sandbox.succeeds(&["submit", "workflow.toml", "--threads", "1"]);
        sandbox
    }
}
