//! The gap between a number's estimate and its observed value, by group. For age, this is the
//! brain-age gap.
//!
//! Each person's gap is measured from the trend of the training subjects' out-of-fold estimates. That
//! trend is a straight line with an error of its own, and at an unseen site its slope may differ. So
//! groups are also compared given site, a spline of the observed value and the confounds (Le et al.
//! 2018).

use itertools::Itertools;
use orchestrator_learn::stats::adjustment::Adjustment;
use orchestrator_learn::stats::bonferroni;
use orchestrator_learn::stats::describe::{mean, standard_deviation};
use orchestrator_learn::stats::robust::{self, Coefficient};
use orchestrator_learn::subjects::Covariate;

use crate::plan::columns::CohortColumn;
use crate::results::outcome::{Outcome, Prediction};
use crate::results::statistics::associations;
use crate::results::statistics::columns::{StatisticsColumns, complete_cases};
use crate::results::statistics::groups::MOST_GROUPS;
use crate::results::statistics::sample::{Diagnosis, Sample};
use crate::results::statistics::sheet::{Cells, Sheet, Sheets};
use crate::results::statistics::tested::{Person, headline_predictions};

const GAP: Sheet = Sheet(
    "statistics/gap.tsv",
    "evaluation model group role n observed_mean raw_gap gap gap_sd compared
     difference difference_low difference_high t df p_value p_bonferroni confounds",
);

/// A person's means over their predictions. Their [`Person::decision`] is the gap.
struct Measured<'a> {
    person: Person,
    group: Diagnosis<'a>,
    trains: bool,
    observed: f64,
    raw_gap: f64,
}

pub fn write(sheets: &mut Sheets, sample: &Sample, outcome: &Outcome, columns: &StatisticsColumns) {
    let people = measure(sample, outcome);
    let unrelated = people.iter().unique_by(|own| (own.group, own.person.cluster));
    associations::within_groups(
        sheets,
        outcome,
        unrelated.map(|own| (own.group, own.person)).collect(),
        columns,
    );
    if people.iter().all(|own| own.trains) {
        return;
    }
    let (trained, scored): (Vec<_>, Vec<_>) = people.iter().partition(|own| own.trains);
    let groups = scored.into_iter().into_group_map_by(|own| own.group);
    let groups = groups.into_iter().sorted_by_key(|(group, _)| *group).collect_vec();
    let confounds =
        columns.confounds.iter().filter(|column| !sample.predicts(&column.name)).collect_vec();
    let name =
        trained.iter().map(|own| own.group).all_equal_value().map_or("trained", Diagnosis::name);
    let scored = groups.iter().map(|(group, members)| (group.name(), "scored", members));
    for (name, role, members) in [(name, "test", &trained)].into_iter().chain(scored) {
        let each = |value: fn(&Measured) -> f64| members.iter().map(|own| value(own)).collect_vec();
        let gaps = each(|own| own.person.decision);
        let row =
            sheets.open(&GAP).cell(&outcome.evaluation).cell(&outcome.model).cell(name).cell(role);
        row.cell(members.len())
            .numbers([each(|own| own.observed), each(|own| own.raw_gap)].map(|all| mean(&all)));
        row.numbers([mean(&gaps), standard_deviation(&gaps)]);
        let is_compared = role == "scored" && groups.len() <= MOST_GROUPS;
        let found = is_compared.then(|| compare(members, &trained, &confounds)).flatten();
        let (interval, test) = found.as_ref().and_then(|(own, ..)| own.inference).unzip();
        row.cell(found.as_ref().map(|found| found.1))
            .cell(found.as_ref().map(|found| found.0.value));
        row.interval(interval)
            .test(test)
            .cell(test.map(|test| bonferroni(test.p_value, groups.len())));
        row.cell(found.map(|found| found.2).filter(|names| !names.is_empty())).end_row();
    }
}

fn measure<'a>(sample: &Sample<'a>, outcome: &Outcome) -> Vec<Measured<'a>> {
    let rows = headline_predictions(outcome).filter(|row| row.estimate.is_some());
    let rows = rows.sorted_by_key(|row| row.subject).collect_vec();
    let of_person = |rows: &[&Prediction]| {
        let &Prediction { subject, cluster, response, .. } = rows[0];
        let observed = sample.target?.observed(&sample.subjects[subject.0])?;
        let estimates = || rows.iter().filter_map(|row| row.estimate.as_ref());
        let decision =
            mean(&estimates().map(|own| own.gap(observed)).collect::<Option<Vec<_>>>()?)?;
        let site = sample.site(subject);
        Some(Measured {
            person: Person {
                subject,
                site,
                cluster,
                label: None,
                decision,
                right: 0.0,
                placement: None,
            },
            group: sample.group(subject)?,
            trains: response.is_some(),
            observed,
            raw_gap: mean(&estimates().map(|own| own.values()[0] - observed).collect_vec())?,
        })
    };
    rows.chunk_by(|a, b| a.subject == b.subject).filter_map(of_person).collect()
}

/// Returns the adjusted difference between a group's gap and that of the people who train, how many
/// of the group it rests on, and the names of the confounds.
fn compare(
    group: &[&Measured],
    trained: &[&Measured],
    confounds: &[&CohortColumn],
) -> Option<(Coefficient, usize, String)> {
    let mut people = [group, trained].concat();
    let confounds =
        complete_cases(&mut people, |own| own.person.subject, confounds.iter().copied());
    // A site that has only one of the two says nothing of their difference.
    let sides =
        people.iter().map(|own| (own.person.site, own.trains)).unique().counts_by(|own| own.0);
    people.retain(|own| sides[&own.person.site] == 2);
    let (is_member, gaps, observed, sites, clusters): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        (people.iter())
            .map(|own| {
                (
                    f64::from(!own.trains),
                    own.person.decision,
                    own.observed,
                    own.person.site,
                    own.person.cluster,
                )
            })
            .multiunzip();
    if people.is_empty() {
        return None;
    }
    let covariates = confounds
        .iter()
        .map(|column| column.covariate(people.iter().map(|own| own.person.subject)));
    let given = Adjustment::new(
        &sites,
        &[Covariate::Numeric(observed)].into_iter().chain(covariates).collect_vec(),
    );
    Some((
        robust::slope(&is_member, &gaps, &given, &clusters, 1.0)?,
        people.iter().filter(|own| !own.trains).count(),
        confounds.iter().map(|column| &column.name).join(", "),
    ))
}
