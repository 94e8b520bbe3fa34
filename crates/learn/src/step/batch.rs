//! A step gets two views of subjects. One has labels but only training subjects, and the other has
//! everyone but no labels.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayViewMut2, Axis, s};

use super::On;
use super::scatter::Scatter;
use crate::gram::Gram;
use crate::learner::has_few_features;
use crate::subjects::{Subjects, UnseenSite};
use crate::target::Label;

/// Receives each tile of columns in turn, and may overwrite it.
pub(crate) type Visitor<'a> = dyn FnMut(Range<usize>, ArrayViewMut2<f64>) + 'a;

/// These are the subjects to whom steps are applied. They have no labels.
pub(crate) struct Batch<'a> {
    pub subjects: &'a Subjects,
    pub rows: Vec<usize>,
    pub unseen: Vec<UnseenRows>,
}

/// This is an [`UnseenSite`], whose subjects are given by their positions in the batch.
#[derive(Clone)]
pub(crate) struct UnseenRows {
    pub members: Vec<usize>,
    /// There is at least one of these.
    pub from: Vec<usize>,
}

impl<'a> Batch<'a> {
    pub fn new(subjects: &'a Subjects, rows: Vec<usize>, unseen: &[UnseenSite]) -> Self {
        let place = |unseen_site: &UnseenSite| {
            let at_site =
                |&position: &usize| subjects.sites.codes[rows[position]] == unseen_site.site;
            let members: Vec<usize> = (0..rows.len()).filter(at_site).collect();
            let mut gives = vec![false; subjects.sites.codes.len()];
            unseen_site.from.iter().for_each(|&row| gives[row] = true);
            let from: Vec<usize> = members.iter().copied().filter(|&at| gives[rows[at]]).collect();
            (!from.is_empty()).then_some(UnseenRows { members, from })
        };
        let unseen = unseen.iter().filter_map(place).collect();
        Self { subjects, rows, unseen }
    }

    /// Returns, for each subject, the index of its site among `known`.
    pub fn find_sites<'b>(&self, known: impl Iterator<Item = &'b str>) -> Vec<Option<usize>> {
        let sites = &self.subjects.sites;
        let mut found = vec![None; sites.names.len()];
        for (index, name) in known.enumerate() {
            if let Ok(site) = sites.names.binary_search_by(|site| site.as_str().cmp(name)) {
                found[site] = Some(index);
            }
        }
        self.rows.iter().map(|&row| found[sites.codes[row]]).collect()
    }

    pub fn site_count(&self) -> usize {
        let mut present = vec![false; self.subjects.sites.names.len()];
        self.rows.iter().for_each(|&row| present[self.subjects.sites.codes[row]] = true);
        present.into_iter().filter(|&present| present).count()
    }
}

/// This gives a batch's features one tile of columns at a time.
pub(crate) trait Tiles {
    fn rows(&self) -> usize;
    fn width(&self) -> usize;
    fn sweep(&self, visit: &mut Visitor);
    fn gram(&self) -> Gram;
}

/// These are a batch's features, as the steps so far leave them.
#[derive(Clone, Copy)]
pub(crate) enum BatchFeatures<'a> {
    Tiles(&'a dyn Tiles),
    Gram(&'a Gram),
}

impl<'a> BatchFeatures<'a> {
    fn stream(self) -> &'a dyn Tiles {
        let Self::Tiles(stream) = self else {
            unreachable!("`split` keeps this step out of the tail")
        };
        stream
    }

    pub fn sweep(self, visit: &mut Visitor) {
        self.stream().sweep(visit);
    }

    /// Returns the squared length of each subject's feature vector.
    pub fn squares(self) -> Array1<f64> {
        match self {
            Self::Gram(gram) => (0..gram.rows()).map(|i| gram.uncentred(i, i)).collect(),
            Self::Tiles(stream) => {
                let mut squares = Array1::zeros(stream.rows());
                stream.sweep(&mut |_, tile| {
                    squares
                        .iter_mut()
                        .zip(tile.rows())
                        .for_each(|(sum, row)| *sum += row.dot(&row));
                });
                squares
            }
        }
    }
}

/// This is all that a step may learn from. It gives no access to a held-out subject's features.
pub(crate) struct Training<'a> {
    pub subjects: &'a Subjects,
    /// There is at least one of these. Positions count along these.
    pub rows: &'a [usize],
    /// These are empty for a step that does not declare that it reads them.
    labels: &'a [Label],
    features: BatchFeatures<'a>,
    /// The fit will be applied to so many sites, if that is known.
    sites: Option<usize>,
}

impl<'a> Training<'a> {
    /// Takes the first `count` subjects of `batch`. An `open` fit must serve any site.
    pub fn new(
        batch: &'a Batch,
        count: usize,
        labels: &'a [Label],
        features: BatchFeatures<'a>,
        open: bool,
    ) -> Self {
        let sites = (!open).then(|| batch.site_count());
        Self { subjects: batch.subjects, rows: &batch.rows[..count], labels, features, sites }
    }

    /// # Panics
    /// It panics if the step did not declare that it reads labels, since a fit that did so unnoticed
    /// would be shared among permutations.
    pub fn labels(&self) -> &'a [Label] {
        assert_eq!(self.labels.len(), self.rows.len(), "a step that reads labels must declare it");
        self.labels
    }

    /// Returns the positions of the subjects that `on` names, or of everyone if there is none.
    pub fn fitting(&self, on: On) -> Vec<usize> {
        let everyone = 0..self.rows.len();
        if on == On::Controls && self.labels().iter().any(|label| label.is_reference) {
            everyone.filter(|&position| self.labels[position].is_reference).collect()
        } else {
            everyone.collect()
        }
    }

    /// Groups `positions` by the name of their site.
    pub fn by_site(&self, positions: &[usize]) -> Vec<(&'a str, Vec<usize>)> {
        let sites = &self.subjects.sites;
        let named = |group: Vec<usize>| {
            let name = sites.names[sites.codes[self.rows[positions[group[0]]]]].as_str();
            (name, group.into_iter().map(|index| positions[index]).collect())
        };
        self.site_groups(positions).into_iter().map(named).collect()
    }

    /// Returns indices into `positions`, grouped by site.
    pub fn site_groups(&self, positions: &[usize]) -> Vec<Vec<usize>> {
        let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (index, &position) in positions.iter().enumerate() {
            groups.entry(self.subjects.sites.codes[self.rows[position]]).or_default().push(index);
        }
        groups.into_values().collect()
    }

    /// Returns whether the fit may be applied to more sites than these, which are training sites.
    pub fn serves_more_than(&self, sites: usize) -> bool {
        self.sites.is_none_or(|served| served > sites)
    }

    pub fn batch(&self) -> Batch<'a> {
        Batch::new(self.subjects, self.rows.to_vec(), &[])
    }

    pub fn width(&self) -> usize {
        self.features.stream().width()
    }

    pub fn sweep(&self, visit: &mut Visitor) {
        let count = self.rows.len();
        self.features.sweep(&mut |columns, tile| visit(columns, tile.split_at(Axis(0), count).0));
    }

    /// Returns the squared length of each subject's feature vector.
    pub fn squares(&self) -> Array1<f64> {
        self.features.squares().slice_move(s![..self.rows.len()])
    }

    /// Returns the subjects' features less some common offset, in the smaller of the two forms.
    pub fn scatter(&self) -> Scatter<'a> {
        let (count, own) = (self.rows.len(), s![..self.rows.len(), ..self.rows.len()]);
        match self.features {
            BatchFeatures::Gram(gram) => Scatter::Products(gram.products.slice(own).into()),
            BatchFeatures::Tiles(stream) if has_few_features(count, stream.width()) => {
                let mut features = Array2::zeros((count, stream.width()));
                self.sweep(&mut |columns, tile| {
                    let mean = tile.sum_axis(Axis(0)) / count as f64;
                    features.slice_mut(s![.., columns]).assign(&(&tile - &mean));
                });
                Scatter::Features(features)
            }
            BatchFeatures::Tiles(stream) => {
                Scatter::Products(stream.gram().products.slice_move(own).into())
            }
        }
    }
}
