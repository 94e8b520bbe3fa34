//! The objective of several classes: their thresholds, their scores and their probabilities.

use serde::{Deserialize, Serialize};

use super::{CalibrationParts, Objective, Softmax, Threshold};
use crate::metrics::{Metric, SampleSize, classes, mean, weighted_mean};
use crate::target::{Decisions, Label, is_scored};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassesCalibration {
    /// What is taken off the raw value of each class.
    pub thresholds: Vec<f64>,
    /// This turns decision values, which have the thresholds taken off, into probabilities.
    pub softmax: Option<Softmax>,
}

impl ClassesCalibration {
    pub(super) fn apply(&self, values: &mut [f64]) {
        let thresholds = self.thresholds.iter().cycle();
        values.iter_mut().zip(thresholds).for_each(|(value, threshold)| *value -= threshold);
    }
}

/// The classes and sites of the subjects on whom one outer split is tuned. Values that are NaN count
/// for nothing.
pub(crate) struct ClassesScorer {
    pub classes: Vec<usize>,
    site_of: Vec<usize>,
    objective: Objective,
}

impl ClassesScorer {
    pub fn new(
        objective: Objective,
        subjects: impl Iterator<Item = usize>,
        labels: &[Label],
        site_of: &[usize],
    ) -> Self {
        let (classes, mut site_of): (Vec<usize>, Vec<usize>) =
            subjects.map(|subject| (labels[subject].response as usize, site_of[subject])).unzip();
        // Only where no site has two classes is there nothing better than pooling them.
        let mut first = std::collections::HashMap::new();
        if site_of
            .iter()
            .zip(&classes)
            .all(|(site, class)| *first.entry(*site).or_insert(class) == class)
        {
            site_of.fill(0);
        }
        Self { classes, site_of, objective }
    }

    pub fn merit(&self, values: &Decisions, rule: Threshold) -> Option<f64> {
        let Objective { target, metric, site_weights } = self.objective;
        let mut values = values.clone();
        self.centre(&mut values, rule);
        let mut sites = vec![Vec::new(); self.site_of.iter().max()? + 1];
        for (own, &class, &site) in
            itertools::izip!(values.by_subject(), &self.classes, &self.site_of)
        {
            if is_scored(own) {
                sites[site].push((class as f64, own));
            }
        }
        weighted_mean(sites.iter().map(|tested| {
            let size = SampleSize::of(target, tested.iter().map(|&(class, _)| class));
            (classes::score(metric, target.outputs(), tested), size.weight(site_weights))
        }))
    }

    pub fn chance(&self) -> f64 {
        let classes = self.objective.target.outputs() as f64;
        if self.objective.metric == Metric::Auc { 0.5 } else { classes.recip() }
    }

    pub fn calibrate(
        &self,
        values: &mut Decisions,
        rule: Threshold,
        parts: CalibrationParts,
    ) -> ClassesCalibration {
        let calibration = self.centre(values, rule);
        let softmax = parts.probabilities.then(|| Softmax::fit(values, &self.classes));
        ClassesCalibration { softmax, ..calibration }
    }

    /// Returns, for each of the subjects' values in turn, whether it is that of their own class.
    pub fn memberships(&self) -> Vec<bool> {
        let outputs = self.objective.target.outputs();
        self.classes.iter().flat_map(|&own| (0..outputs).map(move |class| class == own)).collect()
    }

    /// Takes from each class's values the mean that they would have if all classes were equally
    /// large, so that a small class is predicted as readily as a large one. With two classes that is
    /// their midpoint. A class that nobody has keeps the learner's value, which never wins.
    fn centre(&self, values: &mut Decisions, rule: Threshold) -> ClassesCalibration {
        let outputs = self.objective.target.outputs();
        let mut thresholds = vec![0.0; outputs];
        if rule == Threshold::Midpoint {
            let mut by_class = vec![(vec![0.0; outputs], 0.0); outputs];
            for (own, &class) in
                values.by_subject().zip(&self.classes).filter(|(own, _)| is_scored(own))
            {
                let (sums, count) = &mut by_class[class];
                sums.iter_mut().zip(own).for_each(|(sum, value)| *sum += value);
                *count += 1.0;
            }
            for output in (0..outputs).filter(|&output| by_class[output].1 > 0.0) {
                let means = by_class
                    .iter()
                    .map(|(sums, count)| (*count > 0.0).then(|| sums[output] / count));
                thresholds[output] = mean(means).unwrap_or(0.0);
            }
        }
        let calibration = ClassesCalibration { thresholds, softmax: None };
        calibration.apply(values.values_mut());
        calibration
    }
}
