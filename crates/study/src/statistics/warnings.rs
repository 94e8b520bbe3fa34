//! What a reader should know before trusting the scores, in plain words.

use orchestrator_learn::stats::chi_squared::association;
use orchestrator_tables::quote_some;

use super::flow::{Flow, Tally, total};
use super::sample::{Sample, named};
use super::tested::Evaluated;

/// With fewer in each class, a cross-validated balanced accuracy is uncertain by over 13 points.
const SMALL_CLASS: usize = 50;
const SMALL_CLASS_AT_A_SITE: usize = 10;
/// The case shares within which adapting a site without labels barely moves its threshold.
const USUAL_SHARES: std::ops::RangeInclusive<f64> = 0.3..=0.7;

pub fn of_cohort(sample: &Sample, flow: &Flow) -> Vec<String> {
    let sites = sample.class_counts();
    let mut warnings: Vec<String> = Vec::new();
    let [controls, cases, _] = flow.included;
    if controls.min(cases) < SMALL_CLASS {
        warnings.push(small("The sample is small:", [controls, cases]));
    }
    if sites.iter().filter(|&&site| site != [0; 2]).count() > 1 {
        warnings.extend(of_sites(sample, &sites));
    }
    let losses = uneven(total(flow.excluded.values()), flow.listed());
    warnings.extend(losses.map(|losses| {
        format!(
            "Exclusions track diagnosis: they removed {losses}. Those who remain may not stand for \
             their classes."
        )
    }));
    for (modality, reasons) in &flow.lacking {
        let what = modality.map_or("a covariate".to_owned(), |name| format!("`{name}`"));
        warnings.extend(uneven(total(reasons.values()), flow.included).map(|losses| {
            format!(
                "Missing data track diagnosis: {losses} lack {what}. Models that need it are tested \
                 on a selected sample, and a fusion can read the diagnosis from what is missing."
            )
        }));
    }
    let prefix =
        named(sample.contrast).map_or(String::new(), |name| format!("Contrast `{name}`. "));
    warnings.into_iter().map(|warning| format!("{prefix}{warning}")).collect()
}

/// For an evaluation that tests only a small part of a cohort that is large enough.
pub fn few_tested(flow: &Flow, models: &[Evaluated]) -> Option<String> {
    let classes = |model: &Evaluated| {
        let tested = &model.headline.people;
        [false, true].map(|class| tested.iter().filter(|p| p.label == Some(class)).count())
    };
    let declared = models.iter().filter(|model| model.is_declared());
    let most = declared.map(classes).max_by_key(|[controls, cases]| *controls.min(cases))?;
    let is_small = |counts: &[usize]| counts[0].min(counts[1]) < SMALL_CLASS;
    (is_small(&most) && !is_small(&flow.included)).then(|| {
        small(&format!("Evaluation `{}` tests a small sample:", models[0].outcome.evaluation), most)
    })
}

fn small(opening: &str, [controls, cases]: [usize; 2]) -> String {
    format!(
        "{opening} {cases} cases and {controls} controls. Scores from so few people often miss by \
         10 points or more, so read the intervals, not the estimates."
    )
}

fn of_sites(sample: &Sample, counts: &[[usize; 2]]) -> Vec<String> {
    let share = |[controls, cases]: [usize; 2]| cases as f64 / (controls + cases) as f64;
    let sites = || sample.sites.names.iter().zip(counts.iter().copied()).filter(|s| s.1 != [0; 2]);
    let named_where = |holds: &dyn Fn(usize, f64) -> bool| {
        let found = sites().filter(|&(_, n)| holds(n[0].min(n[1]), share(n)));
        let names: Vec<&String> = found.map(|(name, _)| name).collect();
        (!names.is_empty()).then(|| quote_some(names))
    };
    let one_class = named_where(&|smaller, _| smaller == 0).map(|names| {
        format!("Only one class is present at {names}. Such a site has no score, and the mean over sites leaves it out.")
    });
    let small = named_where(&|smaller, _| (1..SMALL_CLASS_AT_A_SITE).contains(&smaller)).map(|names| {
        format!(
            "There are fewer than {SMALL_CLASS_AT_A_SITE} cases or controls at {names}. The score of \
             so small a site is very uncertain, yet it counts as much as any other in the mean."
        )
    });
    let lopsided = named_where(&|smaller, share| smaller > 0 && !USUAL_SHARES.contains(&share)).map(|names| {
        format!(
            "The share of cases lies outside 30 to 70 % at {names}. Harmonising such a site without \
             its labels shifts its threshold, unless its share of cases is declared."
        )
    });
    let confounded = is_associated(counts).then(|| {
        let shares = || sites().map(|(_, n)| 100.0 * share(n));
        format!(
            "Site is confounded with diagnosis: cases make up from {:.0} to {:.0} % of a site. Pooled \
             scores then reward recognising the scanner; the mean over sites does not.",
            shares().fold(100.0, f64::min),
            shares().fold(0.0, f64::max),
        )
    });
    [confounded, lopsided, one_class, small].into_iter().flatten().collect()
}

/// The shares lost, if they differ between the classes significantly, or by ten points and more
/// than a few people.
fn uneven(lost: Tally, of: Tally) -> Option<String> {
    let [controls, cases] = [0, 1].map(|class| 100.0 * lost[class] as f64 / of[class] as f64);
    let table = [0, 1].map(|class| [lost[class], of[class] - lost[class]]);
    let is_wide = (cases - controls).abs() >= 10.0 && lost[0] + lost[1] >= 10;
    (is_wide || is_associated(&table)).then(|| {
        format!("{cases:.0} % of cases ({}) and {controls:.0} % of controls ({})", lost[1], lost[0])
    })
}

/// Whether the rows of a table of counts differ, by chi-squared at the 5 % level.
fn is_associated(table: &[[usize; 2]]) -> bool {
    let cells = table.iter().enumerate().flat_map(|(row, n)| [(row, 0, n[0]), (row, 1, n[1])]);
    let (rows, columns): (Vec<_>, Vec<_>) =
        cells.flat_map(|(row, column, n)| std::iter::repeat_n((row, column), n)).unzip();
    association(&rows, &columns, &vec![0; rows.len()])
        .is_some_and(|found| found.test.p_value < 0.05)
}
