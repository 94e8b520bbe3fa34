//! Draws sites, diagnoses and subjects, and how strongly each subject shows a disease pattern.

use crate::brain::Region;
use crate::random::Seed;

#[derive(Clone, Copy)]
pub struct Site {
    pub name: &'static str,
    /// This says how far its scanner moves everyone along each disease pattern, in standard
    /// deviations.
    pub bias: f32,
    /// This is the repetition time of a resting run, in seconds.
    pub tr: f64,
    pub volumes: usize,
}

impl Site {
    /// Makes a site with resting runs of 200 volumes, 2 s apart.
    pub const fn new(name: &'static str, bias: f32) -> Self {
        Self { name, bias, tr: 2.0, volumes: 200 }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Group {
    pub diagnosis: &'static str,
    /// It is 0 for controls, and 1 for typical patients.
    pub severity: f32,
    /// This is the mean age, in years.
    pub age: f32,
}

/// This says what the disease does to one modality.
#[derive(Clone, Copy)]
pub struct Pattern {
    pub modality: &'static str,
    /// The pattern lies in these anatomical structures, on both sides.
    pub structures: &'static [&'static str],
    /// This is Cohen's d of the expression in typical patients, and is negative where they have
    /// less of the measure. No classifier's balanced accuracy can exceed Φ(|d| / 2).
    pub effect: f32,
}

impl Pattern {
    pub fn covers(&self, region: &Region) -> bool {
        self.structures.contains(&region.structure)
    }
}

#[derive(Clone)]
pub struct Subject {
    pub id: String,
    pub site: Site,
    pub group: Group,
    pub age: f32,
    pub is_female: bool,
    /// This says whether the subject moves past every study's limit.
    pub is_restless: bool,
    /// This is the subject's place among those enrolled with it, and their number.
    pub place: usize,
    peers: usize,
    pub seed: Seed,
    /// This seed is shared by those enrolled together.
    peer_seed: Seed,
    /// This seed is shared by the whole site.
    pub site_seed: Seed,
}

impl Subject {
    /// The expression is about 0 half-way between a control and a typical patient, at a site
    /// without bias.
    pub fn expression(&self, pattern: &Pattern) -> f32 {
        let bias = self.site.bias * pattern.effect.signum();
        (self.group.severity - 0.5) * pattern.effect + bias + self.deviation(pattern.modality)
    }

    /// Returns a standard normal trait, independent of every other.
    pub fn deviation(&self, name: &str) -> f32 {
        self.peer_seed.named(name).stream().quantiles(self.peers)[self.place]
    }

    /// Returns what age and sex add to a measure of the whole brain: about 0, give or take 1.
    pub fn ageing(&self) -> f32 {
        (35.0 - self.age) / 10.0 + if self.is_female { -0.4 } else { 0.4 }
    }

    /// Returns the path of one of the subject's files.
    pub fn file(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.site.name, self.id)
    }
}

pub struct Cohort {
    seed: Seed,
    pub subjects: Vec<Subject>,
}

impl Cohort {
    pub fn new(seed: Seed) -> Self {
        Self { seed, subjects: Vec::new() }
    }

    /// Adds `count` subjects, and returns them.
    pub fn enrol(&mut self, site: Site, group: Group, count: usize) -> &mut [Subject] {
        let first = self.subjects.len();
        let peer_seed = self.seed.named(&format!("peers of {first}"));
        let [ages, sexes] = ["age", "sex"].map(|of| peer_seed.named(of).stream().quantiles(count));
        self.subjects.extend((0..count).map(|place| {
            let id = format!("sub-{:03}", first + place + 1);
            Subject {
                seed: self.seed.named(&id),
                id,
                site,
                group,
                age: (group.age * (0.22 * ages[place]).exp()).round(),
                is_female: sexes[place] > 0.2,
                is_restless: false,
                place,
                peers: count,
                peer_seed,
                site_seed: self.seed.named(site.name),
            }
        }));
        &mut self.subjects[first..]
    }
}
