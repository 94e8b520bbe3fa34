//! Two runs side by side: their answers, their scores, and what differed between their workflows.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::{Itertools, izip};
use serde_json::Value;

use super::answer::Answer;
use crate::chart::colour::{BLUE, INK, SILVER, VERMILION};
use crate::chart::plane::{self, Layer};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::effects::Effects;
use crate::error::Error;
use crate::evaluation::{Evaluation, Model};
use crate::page::{Page, Table};
use crate::results::{Record, Results, entries, spelt};
use crate::text::{
    SIGNIFICANT, UNDEFINED, capitalised, count, p_value, signed_estimate, thousands,
};

const NAMES: [&str; 2] = ["A", "B"];
const MOST_SETTINGS: usize = 60;

pub fn side_by_side(runs: &[Results; 2]) -> Result<Page, Error> {
    let evaluations = [Evaluation::all(&runs[0])?, Evaluation::all(&runs[1])?];
    let analyses = [Effects::all(&runs[0])?, Effects::all(&runs[1])?];
    let describe = |(run, name): (&Results, &str)| {
        format!("{name} is {}, written by orchestrator {}.", run.folder.display(), run.version())
    };
    let byline = runs.iter().zip(NAMES).map(describe).join(" ");
    let mut page = Page::new("Two runs side by side".to_owned(), None, byline);
    page.section("Findings");
    for (run, evaluations, analyses, name) in izip!(runs, &evaluations, &analyses, NAMES) {
        page.subheading(format!("{name}: {}", spelt(&run.workflow()["name"])));
        for Answer { question, finding, .. } in super::answers(run, evaluations, analyses) {
            page.question(question);
            page.paragraph(finding);
        }
    }
    page.section("What differs");
    settings(&mut page, runs);
    page.section("Scores");
    for name in evaluations.iter().flatten().map(|evaluation| evaluation.name).unique() {
        scores(
            &mut page,
            name,
            evaluations.each_ref().map(|all| all.iter().find(|own| own.name == name)),
        );
    }
    page.section("Effects");
    for first in &analyses[0] {
        let Some(second) = analyses[1].iter().find(|own| own.name == first.name) else { continue };
        effects(&mut page, runs, [first, second])?;
    }
    Ok(page)
}

fn effects(page: &mut Page, runs: &[Results; 2], pair: [&Effects; 2]) -> Result<(), Error> {
    const MOST_POINTS: usize = 2000;
    let tables =
        [pair[0].map.table(&runs[0], "features")?, pair[1].map.table(&runs[1], "features")?];
    // Each feature has its value, and whether it passed.
    let [first, second] = [0, 1].map(|run| {
        let map = &pair[run].map;
        let passes = |row: &Record| row.number(map.p_column()).is_some_and(|p| p <= SIGNIFICANT);
        let rows = tables[run].rows();
        rows.filter_map(|row| {
            Some((row.text("feature"), (row.number(&map.quantity)?, passes(&row))))
        })
        .collect::<IndexMap<_, _>>()
    });
    let shared = first.iter().filter_map(|(name, a)| Some([*a, *second.get(name)?])).collect_vec();
    let passing = |wanted: [bool; 2]| {
        shared.iter().filter(move |own| own.map(|(_, passes)| passes) == wanted)
    };
    page.subheading(pair[0].name);
    page.paragraph(format!(
        "Of the {} {} that both runs tested, {} pass in both, {} in A alone and {} in B alone.",
        thousands(shared.len()),
        pair[0].map.nouns(),
        passing([true, true]).count(),
        passing([true, false]).count(),
        passing([false, true]).count(),
    ));
    if shared.is_empty() {
        return Ok(());
    }
    if shared.iter().all(|[a, b]| a == b) {
        page.paragraph("Their estimates are the same.".to_owned());
        return Ok(());
    }
    let kinds = [
        ([false, false], "Neither", SILVER),
        ([true, false], "A alone", BLUE),
        ([false, true], "B alone", VERMILION),
        ([true, true], "Both", INK),
    ];
    let every = shared.len().div_ceil(MOST_POINTS).max(1);
    let dots = kinds.map(|(wanted, _, colour)| {
        Layer::Dots(passing(wanted).step_by(every).map(|own| own.map(|(d, _)| d)).collect(), colour)
    });
    let reach = shared.iter().flatten().fold(0.0, |reach, (d, _)| d.abs().max(reach));
    let layers =
        [Layer::Reference(vec![[-reach; 2], [reach; 2]])].into_iter().chain(dots).collect();
    let axes = NAMES.map(|name| format!("Cohen's d in {name}"));
    let panel = plane::Panel { title: String::new(), axes, covers: Vec::new(), layers };
    let svg = plane::draw(&[panel], 1.0, &kinds.map(|(_, name, colour)| (name.to_owned(), colour)));
    let thinned = if every > 1 { format!(" One in {every} is drawn.") } else { String::new() };
    let notes = format!("The colours tell in which run a feature passed.{thinned}");
    page.figure(
        &[pair[0].name],
        svg.filter(|_| !shared.is_empty()),
        &format!("The estimates of `{}`", pair[0].name),
        &notes,
    );
    Ok(())
}

/// Adds each setting under its dotted path.
fn flatten(path: String, value: &Value, settings: &mut BTreeMap<String, String>) {
    let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match value {
        Value::Object(_) => {
            entries(value).for_each(|(key, own)| flatten(below(key), own, settings))
        }
        Value::Array(blocks) if blocks.iter().any(|block| block.get("kind").is_some()) => {
            (1..).zip(blocks).for_each(|(n, own)| flatten(below(&n.to_string()), own, settings));
        }
        _ => drop(settings.insert(path, spelt(value))),
    }
}

fn settings(page: &mut Page, runs: &[Results; 2]) {
    let flat = |key: &str| {
        runs.each_ref().map(|run| {
            let mut settings = BTreeMap::new();
            flatten(String::new(), &run.run[key], &mut settings);
            settings.retain(|_, value| !value.is_empty());
            settings
        })
    };
    let differing = |[a, b]: &[BTreeMap<String, String>; 2]| -> Vec<String> {
        a.keys().merge(b.keys()).dedup().filter(|key| a.get(*key) != b.get(*key)).cloned().collect()
    };
    page.paragraph(match &differing(&flat("inputs"))[..] {
        [] => "Both runs read the same input files.".to_owned(),
        [only] => format!("The input file `{only}` differs, or only one run read it."),
        files => format!(
            "{} input files differ, or only one run read them; the first is `{}`.",
            files.len(),
            files[0]
        ),
    });
    let workflows = flat("workflow");
    let keys = differing(&workflows);
    let mut table = Table::new(3, ["Setting"].into_iter().chain(NAMES));
    for key in keys.iter().take(MOST_SETTINGS) {
        let [a, b] = workflows.each_ref().map(|own| own.get(key).map_or("not set", String::as_str));
        table.row(&[key, a, b], []);
    }
    let notes = match keys.len() {
        0 => return page.paragraph("Their workflows have the same settings.".to_owned()),
        all if all > MOST_SETTINGS => format!("The first {MOST_SETTINGS} of {all} are shown."),
        _ => String::new(),
    };
    page.table(&["settings"], table, "Settings that differ", &notes);
}

fn scores(page: &mut Page, name: &str, pair: [Option<&Evaluation>; 2]) {
    let Some(metric) = pair.iter().flatten().map(|evaluation| evaluation.metric).next() else {
        return;
    };
    let tasks = pair.iter().flatten().map(|own| (own.metric.column, own.target.name()));
    let is_comparable = tasks.unique().count() == 1;
    let models =
        pair.iter().flatten().flat_map(|own| own.ranked().into_iter().chain(&own.baselines));
    let header = ["Model", "n, A", "n, B", "Score, A", "Score, B", "B − A", "p, A", "p, B"];
    let mut table = Table::new(1, header);
    let mut chart = Rows { reference: metric.chance, ..Rows::default() };
    let (mut marks, mut differs) = (Vec::new(), !is_comparable);
    for model in models.map(|model| model.name).unique() {
        let found = pair.map(|evaluation| {
            let evaluation = evaluation?;
            let mut all = evaluation.models.iter().chain(&evaluation.baselines);
            Some((evaluation, all.find(|own| own.name == model)?))
        });
        let cells = |cell: &dyn Fn(&Evaluation, &Model) -> String| {
            found.map(|own| {
                own.map_or(UNDEFINED.to_owned(), |(evaluation, model)| cell(evaluation, model))
            })
        };
        let [a, b] = found.map(|own| own.and_then(|(evaluation, model)| evaluation.score(model)));
        differs |= a != b || found.iter().any(Option::is_none);
        let change = a.zip(b).filter(|_| is_comparable).map(|(a, b)| b - a);
        let values = (cells(&|_, model| count(model.headline.number("n"))).into_iter())
            .chain(cells(&|own, model| {
                own.metric.print(own.score(model), own.interval(model, own.metric))
            }))
            .chain([signed_estimate(change, None)])
            .chain(cells(&|_, model| p_value(model.headline.number("p_value"))));
        table.row(&[model], values);
        for ((own, name), colour) in found.iter().zip(NAMES).zip([BLUE, VERMILION]) {
            let Some((evaluation, own)) = own else { continue };
            let estimate =
                |score| Mark::Estimate(score, evaluation.interval(own, evaluation.metric), colour);
            marks.extend(evaluation.score(own).map(|score| (chart.labels.len(), estimate(score))));
            chart.labels.push(format!("{model}, {name}"));
        }
    }
    let notes = match is_comparable {
        true => format!(
            "The score is {}, with its 95% interval, which is wider for a model that was picked as the \
             best. The p-values are not corrected. The difference is not tested: to test one, put \
             both models into one workflow, which pairs them by person.",
            metric.name
        ),
        false => {
            "The runs differ in their target or metric, so their scores do not compare.".to_owned()
        }
    };
    page.subheading(name);
    if !differs {
        return page.paragraph("Every model has the same score in both runs.".to_owned());
    }
    if is_comparable {
        chart.panels.push(Panel { title: String::new(), axis: capitalised(metric.name), marks });
        page.figure(
            &[name],
            chart.draw(),
            &format!("Both runs in `{name}`"),
            "Lines are 95% intervals.",
        );
    }
    page.table(&[name], table, &format!("Scores in `{name}`"), &notes);
}
