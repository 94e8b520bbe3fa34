//! Groups of subjects, which are dealt into folds and relabelled whole.

use std::collections::BTreeMap;

use super::Design;
use crate::random::Seed;

/// A group, or a subject without one.
pub struct Group {
    /// Those in either class.
    pub members: Vec<usize>,
    /// Those in neither.
    pub scored: Vec<usize>,
    /// Of the first member.
    pub site: usize,
    pub stratum: usize,
    /// Whether it holds both classes.
    pub mixed: bool,
    /// From the site's name and the unit's place in it, so that no other site moves it.
    pub seed: Seed,
}

impl Group {
    /// 0 for controls, 1 for cases, 2 for both, 3 for neither.
    pub fn kind(&self, labels: &[bool]) -> u8 {
        match self.members.first() {
            None => 3,
            Some(_) if self.mixed => 2,
            Some(&first) => labels[first].into(),
        }
    }

    pub fn everyone(&self) -> impl Iterator<Item = usize> + '_ {
        self.members.iter().chain(&self.scored).copied()
    }
}

/// The units with a member in either class, by their first member; then the rest.
pub fn units(design: &Design) -> Vec<Group> {
    let (labelled, scored): (Vec<usize>, Vec<usize>) =
        (0..design.classes.len()).partition(|&s| design.classes[s].is_some());
    let mut units: Vec<Group> = Vec::new();
    let mut of_group = BTreeMap::new();
    let mut at_site = vec![0; design.sites.names.len()];
    for subject in labelled.into_iter().chain(scored) {
        let index = *of_group.entry(design.groups[subject]).or_insert_with(|| {
            let site = design.sites.codes[subject];
            at_site[site] += 1;
            let seed = design.seed.named(&design.sites.names[site]).at(at_site[site]);
            let stratum = design.strata[subject];
            units.push(Group {
                members: Vec::new(),
                scored: Vec::new(),
                site,
                stratum,
                mixed: false,
                seed,
            });
            units.len() - 1
        });
        let unit = &mut units[index];
        if design.classes[subject].is_some() {
            unit.members.push(subject);
            unit.mixed |= design.classes[subject] != design.classes[unit.members[0]];
        } else {
            unit.scored.push(subject);
        }
    }
    units
}
