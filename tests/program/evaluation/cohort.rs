//! Seeded cohorts with site, age and disease effects.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::sandbox::Sandbox;

/// A cohort block for the table that [`Cohort::write_participants`] writes. A test may append more
/// keys to it.
pub const COHORT_BLOCK: &str = r#"[cohort]
table = "participants.tsv"
id = "id"
site = "site"
label = "diagnosis"
case = "patient"
control = "control"
"#;

pub struct Cohort {
    pub people: Vec<Person>,
    rng: ChaCha8Rng,
}

#[derive(Clone)]
pub struct Person {
    pub id: String,
    pub site: usize,
    pub diagnosis: &'static str,
    pub age: f64,
    pub female: bool,
    pub family: String,
}

/// The number of features, and the size of each effect on them. The site and age effects are
/// standard deviations, in units of a feature's noise.
#[derive(Clone, Copy)]
pub struct Effects {
    pub width: usize,
    /// The distance between the class means, over all features together.
    pub disease: f64,
    pub site: f64,
    pub age: f64,
}

pub const NOISE: Effects = Effects { width: 30, disease: 0.0, site: 1.0, age: 0.5 };

impl Person {
    pub fn is_case(&self) -> bool {
        self.diagnosis == "patient"
    }
}

impl Cohort {
    /// `sites` gives the numbers of cases and controls at the sites `s0`, `s1` and so on.
    pub fn new(seed: u64, sites: &[(usize, usize)]) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut people = Vec::new();
        for (site, &(cases, controls)) in sites.iter().enumerate() {
            for place in 0..cases + controls {
                let id = format!("p{:04}", people.len());
                let diagnosis = if place < cases { "patient" } else { "control" };
                people.push(Person {
                    family: id.clone(),
                    id,
                    site,
                    diagnosis,
                    age: rng.random_range(18..66).into(),
                    female: rng.random(),
                });
            }
        }
        Self { people, rng }
    }

    /// Makes a new folder that holds the table of participants and the modality `x`.
    pub fn sandbox(&mut self, effects: Effects) -> Sandbox {
        let sandbox = Sandbox::new();
        self.write_participants(&sandbox);
        let features = self.features(effects);
        self.write_features(&sandbox, "x", &features);
        sandbox
    }

    pub fn features(&mut self, effects: Effects) -> Vec<Vec<f64>> {
        let mut draw = |scale: f64| {
            (0..effects.width)
                .map(|_| scale * self.rng.sample::<f64, _>(StandardNormal))
                .collect::<Vec<f64>>()
        };
        let sites: Vec<Vec<f64>> =
            (0..=self.people.last().unwrap().site).map(|_| draw(effects.site)).collect();
        let (age, sex) = (draw(effects.age), draw(effects.age));
        let disease = effects.disease / (effects.width as f64).sqrt();
        let of_person = |person: &Person| {
            let shift = |feature: usize| {
                let covariates = age[feature] * (person.age - 42.0) / 14.0
                    + sex[feature] * f64::from(person.female);
                sites[person.site][feature]
                    + covariates
                    + disease
                        * f64::from(person.is_case())
                        * if feature.is_multiple_of(2) { 1.0 } else { -1.0 }
            };
            draw(1.0)
                .into_iter()
                .enumerate()
                .map(|(feature, noise)| noise + shift(feature))
                .collect()
        };
        self.people.iter().map(of_person).collect()
    }

    pub fn write_participants(&self, sandbox: &Sandbox) {
        let row = |person: &Person| {
            let Person { id, site, diagnosis, age, family, .. } = person;
            format!(
                "{id}\ts{site}\t{diagnosis}\t{age}\t{}\t{family}\n",
                if person.female { "F" } else { "M" }
            )
        };
        sandbox.write(
            "participants.tsv",
            format!(
                "id\tsite\tdiagnosis\tage\tsex\tfamily\n{}",
                self.people.iter().map(row).collect::<String>()
            ),
        );
    }

    /// Writes `NAME.csv`. A person whose row of `features` is empty is left out, and so lacks the
    /// modality.
    pub fn write_features(&self, sandbox: &Sandbox, name: &str, features: &[Vec<f64>]) {
        let width = features.iter().map(Vec::len).max().unwrap();
        let mut text =
            format!("id{}\n", (0..width).map(|feature| format!(",f{feature}")).collect::<String>());
        for (person, row) in self.people.iter().zip(features).filter(|(_, row)| !row.is_empty()) {
            text += &format!(
                "{}{}\n",
                person.id,
                row.iter().map(|value| format!(",{value:.4}")).collect::<String>()
            );
        }
        sandbox.write(&format!("{name}.csv"), text);
    }

    /// Writes `folds.tsv`, with the people dealt in turn into folds from 1.
    pub fn write_folds(&self, sandbox: &Sandbox, folds: usize) {
        let rows = self
            .people
            .iter()
            .enumerate()
            .map(|(place, person)| format!("{}\t{}\n", person.id, place % folds + 1));
        sandbox.write("folds.tsv", format!("id\tfold\n{}", rows.collect::<String>()));
    }

    pub fn flip(&mut self, chosen: impl Fn(usize, &Person) -> bool) {
        for (_, person) in
            self.people.iter_mut().enumerate().filter(|(place, person)| chosen(*place, person))
        {
            person.diagnosis = if person.is_case() { "control" } else { "patient" };
        }
    }
}
