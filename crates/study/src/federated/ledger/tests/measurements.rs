//! These simulations give figures for docs/privacy.md, and are run by hand.

use itertools::Itertools;

use super::{Request, Site};

impl Site {
    /// Answers, and then has three enrolments, a withdrawal and a correction. Returns how many
    /// people the answer held back.
    fn month(&mut self, request: Request) -> Option<usize> {
        let answer = self.answer(request);
        (0..3).for_each(|_| self.enrol());
        self.withdraw();
        self.correct();
        Some(answer?.1)
    }
}

#[test]
#[ignore = "a measurement for docs/privacy.md, which takes minutes"]
fn months_until_a_site_sends_no_model() {
    for (covariates, by_class) in [(0, false), (1, false), (2, false), (2, true)] {
        let mut site = Site::new(1, 120, 5);
        let month = |_| site.month(Request { covariates, by_class, ..Request::default() });
        let held_back = (0..24).map_while(month).collect_vec();
        println!("{covariates} covariates, by class {by_class}: {held_back:?} held back");
    }
}

#[test]
#[ignore = "a measurement for docs/privacy.md"]
fn sparse_features_withheld_in_a_year() {
    const SHARES: [f64; 3] = [0.01, 0.1, 0.5];
    for covariates in [0, 1] {
        let shares = SHARES.map(|share| [share; 50]).concat();
        let mut site = Site::new(1, 120, 5).with_sparse_features(shares);
        for _ in 0..12 {
            site.month(Request { covariates, ..Request::default() }).unwrap();
        }
        for (share, features) in SHARES.iter().zip(site.sparse.chunks(50)) {
            let released = features.iter().map(Vec::len).sum::<usize>() / (1 + covariates);
            let withheld = 100.0 - released as f64 / 6.0;
            println!("{covariates} covariates, {share} of cells blank: {withheld:.0} % withheld");
        }
    }
}
