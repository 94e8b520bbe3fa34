//! This module works out whether decision values tell the classes apart beyond the confounds, and
//! how well.
//!
//! The test is the generalised covariance measure (Shah and Peters 2020). The label and the decision
//! value are both regressed on site and the confounds, and the products of their residuals are
//! summed. If the value follows the label only through the confounds, that sum is 0 on average as
//! long as either regression is right.
//!
//! The score uses overlap weights (Li, Morgan and Zaslavsky 2018). With `e` the probability of being
//! a case given site and the confounds, a case weighs `1 − e` and a control `e`. The two classes
//! then have the same weighted mean in every term of the regression.

use itertools::{Itertools, izip};

use super::adjustment::Adjustment;
use super::describe::standard_deviation;
use super::{Test, sum_by_cluster};
use crate::metrics::SiteWeights;
use crate::subjects::Covariate;

/// A site whose overlap weights sum to less than this in a class has next to no comparable people.
const LEAST_OVERLAP: f64 = 1.0;

/// This is a case or a control.
#[derive(Clone, Copy, Debug)]
pub struct Participant {
    pub site: usize,
    pub case: bool,
    /// This is a number that the scans of one person, or the members of one family, share.
    pub cluster: usize,
}

/// This is all that follows from the people and their confounds alone, and so serves every model.
pub struct Confounding {
    people: Vec<Participant>,
    adjustment: Adjustment,
    /// These are the residual of each label, times what makes the person's site count as it should.
    label_residuals: Vec<f64>,
    leverages: Vec<f64>,
    /// These are each person's overlap weight.
    pub overlap: Vec<f64>,
}

impl Confounding {
    /// `people` are in order of site.
    pub fn new(people: Vec<Participant>, confounds: &[Covariate], weights: SiteWeights) -> Self {
        let (sites, labels): (Vec<_>, Vec<_>) = people.iter().map(|p| (p.site, p.case)).unzip();
        let adjustment = Adjustment::new(&sites, confounds);
        // Left as they are, the products weigh each site by its size.
        let factors = people.chunk_by(|a, b| a.site == b.site).flat_map(|site| {
            let cases = site.iter().filter(|person| person.case).count() as f64;
            let controls = site.len() as f64 - cases;
            let by_size = SiteWeights::Size.weight(cases, controls);
            let factor =
                if by_size > 0.0 { weights.weight(cases, controls) / by_size } else { 0.0 };
            std::iter::repeat_n(factor, site.len())
        });
        let residuals = adjustment.residuals(&labels.iter().map(|&c| f64::from(c)).collect_vec());
        let propensities = adjustment.propensities(&labels);
        let overlap = |(e, &case): (f64, &bool)| if case { 1.0 - e } else { e };
        Self {
            label_residuals: residuals.iter().zip(factors).map(|(r, factor)| r * factor).collect(),
            leverages: adjustment.leverages(),
            overlap: propensities.into_iter().zip(&labels).map(overlap).collect(),
            adjustment,
            people,
        }
    }

    /// Makes the one-sided test that cases have higher `decisions` than controls with the same
    /// confounds.
    pub fn test(&self, decisions: &[f64], design_effect: f64) -> Option<Test> {
        // Different sites are scored by different fits, whose values may be on different scales.
        let mut scaled = decisions.to_vec();
        let mut rest = &mut scaled[..];
        for site in self.people.chunk_by(|a, b| a.site == b.site) {
            let own = rest.split_off_mut(..site.len())?;
            let size = own.iter().fold(0.0, |size: f64, value| size.max(value.abs()));
            let spread = standard_deviation(own).filter(|&spread| spread > 1e-9 * size);
            own.iter_mut().for_each(|value| *value = spread.map_or(0.0, |spread| *value / spread));
        }
        let residuals = self.adjustment.residuals(&scaled);
        let products =
            residuals.iter().zip(&self.label_residuals).map(|(a, b)| a * b).collect_vec();
        let clusters = self.people.iter().map(|person| person.cluster);
        covariance_test(
            &products,
            clusters,
            &self.leverages,
            self.adjustment.residual_df(),
            design_effect,
        )
    }

    /// Returns how much each site counts in the score that is left, by site.
    pub fn site_weights(&self, weights: SiteWeights) -> Vec<(usize, f64)> {
        let sites = self.people.iter().zip(&self.overlap).chunk_by(|(person, _)| person.site);
        let of_site = |(site, members)| {
            let mut sums = [0.0; 2];
            Iterator::for_each(members, |(person, weight): (&Participant, &f64)| {
                sums[usize::from(person.case)] += weight;
            });
            let overlaps = sums.iter().all(|&sum| sum >= LEAST_OVERLAP);
            overlaps.then(|| (site, weights.weight(sums[1], sums[0])))
        };
        sites.into_iter().filter_map(of_site).collect()
    }

    /// Returns how many equally weighted people would carry as much information (Kish 1965).
    pub fn effective_people(&self) -> f64 {
        let sum: f64 = self.overlap.iter().sum();
        let squares: f64 = self.overlap.iter().map(|weight| weight * weight).sum();
        if sum < 2.0 * LEAST_OVERLAP { 0.0 } else { sum * sum / squares }
    }
}

/// Makes the one-sided test that the `products` of people's two residuals are above 0 on average.
/// The residuals come from a regression with these `leverages` and degrees of freedom.
pub fn covariance_test(
    products: &[f64],
    clusters: impl Iterator<Item = usize>,
    leverages: &[f64],
    residual_df: usize,
    design_effect: f64,
) -> Option<Test> {
    // A residual is smaller than its error, by the person's own pull on the fit.
    let errors = izip!(clusters, products, leverages)
        .map(|(cluster, product, own)| (cluster, product / (1.0 - own).max(1e-6).sqrt()));
    let clusters = sum_by_cluster(errors.collect());
    let variance = design_effect * clusters.iter().map(|sum| sum * sum).sum::<f64>();
    let df = residual_df.min(clusters.len().saturating_sub(1));
    let test = Test::student(products.iter().sum::<f64>() / variance.sqrt(), df as f64)?;
    let tail = test.p_value / 2.0;
    Some(Test { p_value: if test.statistic > 0.0 { tail } else { 1.0 - tail }, ..test })
}
