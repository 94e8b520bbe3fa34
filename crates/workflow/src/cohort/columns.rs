//! Screens each column that the workflow uses, and decides whether it holds numbers or categories.
//! This needs the rows of all sites.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use orchestrator_tables::{casefold, format_number, quote_some};

use super::assemble::Spellings;
use super::{Assembled, Cell, Entry, Member, Reading, SiteRows, usual_spelling};
use crate::Workflow;
use crate::screen::{Cause, Findings, Quantity, stretches};

/// One subject's cell in a column, with the site and the row that it came from.
pub(super) struct Found<'a> {
    pub subject: usize,
    pub site: &'a SiteRows,
    pub member: &'a Member,
    pub entry: &'a Entry,
}

impl Assembled {
    /// Takes the cells that cannot be measurements out of `cells`. If sites differ in their units,
    /// that is a problem for a covariate, and a warning for a column that is only described.
    pub(super) fn screen_column(
        &mut self,
        workflow: &Workflow,
        name: &str,
        (reading, is_covariate): (Reading, bool),
        cells: &mut Vec<Found>,
    ) {
        if workflow.views().any(|(_, data)| data.cohort.trusts(name)) {
            return;
        }
        let values = cells.iter().map(|cell| cell.entry.number.unwrap_or(f64::NAN)).collect_vec();
        let sites = stretches(cells.chunk_by(|a, b| a.site.site == b.site.site).map(<[_]>::len));
        let mut findings = Findings::of_covariate(&values, &sites, Quantity::of(name));
        if reading != Reading::AsFound {
            // A scanner or a family may well have the number 999.
            findings.impossible.retain(|&(value, cause)| value < 0.0 && cause == Cause::Code);
        } else if let Some(units) = findings.units {
            let [odd, usual] = units.sites.map(|site| &cells[sites[site].start]);
            let message = format!(
                "{}: column `{name}` is {}, so their units differ; convert one site's values or, if the \
                 difference is real, list the column under `trusted` in [cohort]",
                odd.site.locate(odd.entry.place),
                units.describe([&odd.site.site, &usual.site.site])
            );
            if is_covariate {
                self.problems.push(message)
            } else {
                self.warnings.push(message + ".")
            }
        }
        let measured = |rows: &Range<usize>| {
            let values = values[rows.clone()]
                .iter()
                .filter(|it| !it.is_nan() && findings.cause(**it).is_none());
            values.map(|&value| format_number(value)).collect::<BTreeSet<_>>()
        };
        // With 0 and 1 at one site and 1 and 2 at another, one sex would be taken for the other.
        if is_covariate && Quantity::of(name) == Quantity::Sex {
            let pairs = sites.iter().map(|rows| (&cells[rows.start], measured(rows)));
            let pairs =
                pairs.filter(|(_, codes)| codes.len() == 2).unique_by(|(_, codes)| codes.clone());
            if let Some(((first, usual), (other, odd))) =
                pairs.collect_vec().into_iter().next_tuple()
            {
                self.problems.push(format!(
                    "{}: column `{name}` is coded {} at site {} but {} at site {}; `recode` it under [site.NAME.cohort] \
                     or, if the codes do mean the same at both, list it under `trusted` in [cohort]",
                    other.site.locate(other.entry.place),
                    quote_some(odd),
                    other.site.site,
                    quote_some(usual),
                    first.site.site
                ));
            }
        }
        cells.retain(|Found { site, member, entry, .. }| {
            let screened = site.screened(&member.id, name, entry, &findings);
            screened.map(|cell| self.screened.push(cell)).is_none()
        });
    }

    pub(super) fn add_column(&mut self, name: &str, reading: Reading, cells: &[Found]) {
        let (numbers, texts): (Vec<_>, Vec<_>) =
            cells.iter().partition(|cell| cell.entry.number.is_some());
        if reading == Reading::AsFound && !numbers.is_empty() && !texts.is_empty() {
            let describe =
                |cell: &Found| (cell.site.locate(cell.entry.place), cell.entry.text.clone());
            let (odd, usual) =
                if texts.len() <= numbers.len() { (&texts, &numbers) } else { (&numbers, &texts) };
            let ((place, odd), (other_place, usual)) = (describe(odd[0]), describe(usual[0]));
            self.problems.push(format!(
                "{place}: column `{name}` mixes text and numbers: `{odd}` here, but `{usual}` at {other_place}; correct the \
                 cell, list it under `missing`, `recode` it, or list the column under `categorical`"
            ));
            return;
        }
        let category = |cell: &Found| match (reading, cell.entry.number) {
            (Reading::Categories, Some(number)) => format_number(number),
            _ => cell.entry.text.clone(),
        };
        let categories: Vec<String> = cells.iter().map(category).collect();
        let sexes = (Quantity::of(name) == Quantity::Sex).then(|| sexes(&categories)).flatten();
        let spellings = Spellings::of(categories.iter().map(String::as_str));
        let mut by_site = BTreeMap::<&str, BTreeSet<String>>::new();
        for (at, (found, category)) in cells.iter().zip(&categories).enumerate() {
            let meant = sexes.as_ref().map_or(category, |sexes| sexes[at]);
            let (cell, shown) = match found.entry.number.filter(|_| reading == Reading::AsFound) {
                Some(number) => (Cell::Number(number), format_number(number)),
                None => (Cell::Category(spellings.usual(meant)), spellings.usual(category)),
            };
            by_site.entry(&found.site.site).or_default().insert(shown);
            self.cohort.subjects[found.subject].columns.insert(name.to_owned(), cell);
        }
        if reading != Reading::Identities {
            self.warnings.extend(suspicion(name, &by_site, sexes.is_some()));
        }
    }
}

/// Rewrites each cell in the most common spelling of its sex, so that a site that writes `male`
/// where others write `M` does not get a category of its own. Returns `None` unless every cell is a
/// usual word or letter for a sex.
fn sexes(cells: &[String]) -> Option<Vec<&String>> {
    const WORDS: [[&str; 4]; 2] =
        [["m", "male", "man", "männlich"], ["f", "female", "woman", "weiblich"]];
    let sex =
        |cell: &String| WORDS.iter().position(|words| words.contains(&casefold(cell).as_str()));
    let codes: Vec<usize> = cells.iter().map(sex).collect::<Option<_>>()?;
    let usual = [0, 1].map(|sex| {
        let own = || {
            cells.iter().zip(&codes).filter(move |&(_, &code)| code == sex).map(|(cell, _)| cell)
        };
        let spelling = usual_spelling(own().map(String::as_str))?;
        own().find(|cell| *cell == spelling)
    });
    codes.into_iter().map(|code| usual[code]).collect()
}

/// Returns a warning if a column seems to spell the same categories in different ways, as when one
/// site has 0 and 1 and another has `M` and `F`.
fn suspicion(
    name: &str,
    by_site: &BTreeMap<&str, BTreeSet<String>>,
    are_sexes: bool,
) -> Option<String> {
    let remedy = match are_sexes {
        true => "The spellings of each sex are taken for one category.",
        false => "They are different categories; if they mean the same, `recode` them.",
    };
    let values: BTreeSet<&String> = by_site.values().flatten().collect();
    if by_site.values().all(|values| values.len() <= 2) {
        let pairs = by_site.iter().filter(|(_, values)| values.len() == 2);
        if let Some(((a, at_a), (b, at_b))) = pairs.unique_by(|(_, values)| *values).next_tuple() {
            return Some(format!(
                "Column `{name}` holds {} at site {a} but {} at site {b}. {remedy}",
                quote_some(at_a),
                quote_some(at_b)
            ));
        }
    }
    let is_letter = |value: &&&String| value.len() == 1 && value.contains(char::is_alphabetic);
    values.iter().filter(is_letter).find_map(|letter| {
        let word = values
            .iter()
            .find(|word| word.len() > 2 && casefold(word).starts_with(&casefold(letter)))?;
        Some(format!("Column `{name}` holds both `{letter}` and `{word}`. {remedy}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_a_sex_are_one_category() {
        let cells = ["M", "female", "Male", "F", "M", "female"].map(str::to_owned);
        assert_eq!(sexes(&cells).unwrap(), ["M", "female", "M", "female", "M", "female"]);
        // In Spanish `M` is the woman, beside `H`.
        assert_eq!(sexes(&["H", "M"].map(str::to_owned)), None);
    }
}
