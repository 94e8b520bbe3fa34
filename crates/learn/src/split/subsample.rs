//! A part of each training set, for a learning curve. The test subjects stay the same.

use std::collections::BTreeSet;

use itertools::Itertools;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::Design;

/// Sites are drawn again, up to this often, while their subjects are all of one stratum.
const ATTEMPTS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subsample {
    pub size: TrainingSize,
    /// Each number gives every split another part of its training set.
    pub draw: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TrainingSize {
    /// This share of the groups, in proportion from every stratum at every site.
    Share(f64),
    /// This many whole sites.
    Sites(usize),
}

impl Subsample {
    /// Drops subjects from the training set of the split with this `repeat` and `fold`.
    pub(super) fn thin(self, design: &Design, [repeat, fold]: [usize; 2], train: &mut Vec<usize>) {
        let seed = design.seed.named("subsample").at(self.draw as u64);
        let mut rng = seed.at(repeat as u64).at(fold as u64).rng();
        let (sites, groups) = (&design.sites.codes, &design.groups);
        match self.size {
            TrainingSize::Share(share) => {
                let mut firsts =
                    train.iter().copied().unique_by(|&subject| groups[subject]).collect_vec();
                firsts.shuffle(&mut rng);
                firsts.sort_by_key(|&subject| (design.strata[subject], sites[subject]));
                // Taking groups at even steps along this order keeps every proportion to within one.
                let start: f64 = rng.random();
                let taken_before = |place: usize| (place as f64 * share + start).floor();
                let kept: BTreeSet<usize> = (0..firsts.len())
                    .filter(|&place| taken_before(place + 1) > taken_before(place))
                    .map(|place| groups[firsts[place]])
                    .collect();
                train.retain(|&subject| kept.contains(&groups[subject]));
            }
            TrainingSize::Sites(count) => {
                let mut order = train.iter().map(|&subject| sites[subject]).unique().collect_vec();
                let draws = std::iter::repeat_with(|| {
                    order.shuffle(&mut rng);
                    let kept = &order[..count.min(order.len())];
                    train
                        .iter()
                        .copied()
                        .filter(|&subject| kept.contains(&sites[subject]))
                        .collect_vec()
                });
                let varies = |own: &Vec<usize>| {
                    !own.iter().map(|&subject| design.strata[subject]).all_equal()
                };
                *train = draws.take(ATTEMPTS).find(varies).unwrap_or_default();
            }
        }
    }
}
