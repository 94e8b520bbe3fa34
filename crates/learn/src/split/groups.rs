//! Groups of subjects are dealt into folds whole, and exchange their responses whole.

use super::Design;
use crate::random::Seed;

/// This is a family or a person's scans, or else a lone subject.
pub struct Group {
    /// These are the subjects who have a stratum.
    pub members: Vec<usize>,
    /// These are the subjects who have none.
    pub scored: Vec<usize>,
    /// The site and the block are those of the first member.
    pub site: usize,
    pub block: usize,
    /// This is true if the members are in several strata.
    pub mixed: bool,
    /// This follows from the site's name and the group's place in it, so that no other site moves
    /// it.
    pub seed: Seed,
}

impl Group {
    /// Returns the stratum that all members share, when each has the response of its donor.
    pub fn stratum(&self, design: &Design, donors: &[usize]) -> Option<usize> {
        design.strata[donors[*self.members.first().filter(|_| !self.mixed)?]]
    }

    pub fn everyone(&self) -> impl Iterator<Item = usize> + '_ {
        self.members.iter().chain(&self.scored).copied()
    }
}

/// Returns the groups that have members, in the order of their first ones, and then the rest.
pub fn groups(design: &Design) -> Vec<Group> {
    let (labelled, scored): (Vec<usize>, Vec<usize>) =
        (0..design.subjects()).partition(|&subject| design.is_labelled(subject));
    let mut groups: Vec<Group> = Vec::new();
    let mut of_group = vec![None; design.groups.iter().max().map_or(0, |last| last + 1)];
    let mut at_site = vec![0; design.sites.names.len()];
    for subject in labelled.into_iter().chain(scored) {
        let index = *of_group[design.groups[subject]].get_or_insert_with(|| {
            let site = design.sites.codes[subject];
            at_site[site] += 1;
            let seed = design.seed.named(&design.sites.names[site]).at(at_site[site]);
            let block = design.blocks[subject];
            groups.push(Group {
                members: Vec::new(),
                scored: Vec::new(),
                site,
                block,
                mixed: false,
                seed,
            });
            groups.len() - 1
        });
        let group = &mut groups[index];
        if design.is_labelled(subject) {
            group.members.push(subject);
            group.mixed |= design.strata[subject] != design.strata[group.members[0]];
        } else {
            group.scored.push(subject);
        }
    }
    groups
}
