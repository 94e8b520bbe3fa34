//! Curves, null distributions, and the scores that lie behind a headline.

use std::collections::HashMap;

use itertools::Itertools;
use orchestrator_tables::counted;

use crate::chart::colour::series;
use crate::chart::plane::{self, Layer, Panel};
use crate::evaluation::{Evaluation, Model, Scheme};
use crate::page::{Page, Table};
use crate::records::Record;
use crate::results::Results;
use crate::text::{capitalised, count, fixed, p_statement, p_value};

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    curves(page, results, evaluation);
    null(page, results, evaluation);
    confusion(page, results, evaluation);
    folds(page, evaluation);
}

/// The points of each model's curves, by model, test set and kind of curve.
type Curves<'a> = HashMap<[&'a str; 3], Vec<[f64; 2]>>;

fn curves(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let models = evaluation.featured();
    let rows = evaluation.featured_rows(&results.curves);
    let curves: Curves = (rows.iter())
        .filter_map(|row| {
            Some((
                ["model", "test", "curve"].map(|c| row.text(c)),
                [row.number("x")?, row.number("y")?],
            ))
        })
        .into_group_map();
    let panel = |key, title, axes, chance| panel(&curves, &models, key, title, axes, chance);
    let (roc, diagonal) = (["1 − specificity", "Sensitivity"], Some([0.0, 1.0]));
    let case_share = models[0].headline.number("case_share").map(|share| [share; 2]);
    let panels = [
        panel(["all", "roc"], "ROC", roc, diagonal),
        panel(
            ["all", "precision-recall"],
            "Precision and recall",
            ["Recall", "Precision"],
            case_share,
        ),
        panel(
            ["all", "calibration"],
            "Calibration",
            ["Predicted probability", "Share of cases"],
            diagonal,
        ),
    ];
    let calibration = " Calibration pools the sites, in bins of equal size; its diagonal is ideal.";
    let selection = evaluation.selection(models.len());
    let notes = format!(
        "ROC and precision-recall curves are means over sites, and their dashed lines are chance.{}{selection}",
        if panels[2].layers.is_empty() { "" } else { calibration },
    );
    let legend: Vec<_> =
        models.iter().enumerate().map(|(i, m)| (m.name.to_owned(), series(i))).collect();
    let svg = plane::draw(&panels, 1.0, &legend);
    page.figure(&[evaluation.name, "curves"], svg, "Performance across thresholds", &notes);

    let sets = rows.iter().map(|row| row.text("test")).filter(|test| *test != "all").unique();
    let panels = sets.map(|set| panel([set, "roc"], set, roc, diagonal)).collect_vec();
    if panels.len() > 1 {
        let notes = format!("Means over each set's sites; the dashed line is chance.{selection}");
        let svg = plane::draw(&panels, 1.0, &legend);
        page.figure(&[evaluation.name, "roc-by-set"], svg, "ROC curves by test set", &notes);
    }
}

/// `chance` holds the heights of a dashed line's ends.
fn panel(
    curves: &Curves,
    models: &[&Model],
    [test, curve]: [&str; 2],
    title: &str,
    axes: [&str; 2],
    chance: Option<[f64; 2]>,
) -> Panel {
    let mut layers = Vec::new();
    for (index, model) in models.iter().enumerate() {
        let Some(mut points) = curves.get(&[model.name, test, curve]).cloned() else { continue };
        match curve {
            "roc" => points.insert(0, [0.0, 0.0]),
            "calibration" => layers.push(Layer::Dots(points.clone(), series(index))),
            _ => {}
        }
        layers.push(Layer::Line(points, series(index)));
    }
    if let Some([from, to]) = chance.filter(|_| !layers.is_empty()) {
        layers.insert(0, Layer::Reference(vec![[0.0, from], [1.0, to]]));
    }
    let covers = vec![[0.0, 0.0], [1.0, 1.0]];
    Panel { title: title.to_owned(), axes: axes.map(str::to_owned), covers, layers }
}

fn null(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let metric = evaluation.metric;
    let rows = results.null.matching(&[("test", "all"), ("evaluation", evaluation.name)]);
    let nulls = rows
        .iter()
        .filter_map(|row| Some((row.text("model"), row.number(metric)?)))
        .into_group_map();
    let models = evaluation.featured();
    let observed = models.iter().filter_map(|model| model.headline.number(metric));
    let all =
        models.iter().filter_map(|model| nulls.get(model.name)).flatten().copied().chain(observed);
    let Some((low, high)) = all.minmax().into_option() else { return };
    let Some(permutations) = nulls.values().map(Vec::len).max() else { return };
    let highest_null = nulls.values().flatten().copied().fold(low, f64::max);
    let bins = (1.5 * (permutations as f64).sqrt()).clamp(8.0, 25.0);
    let width = ((highest_null - low) / bins).max((high - low) / 50.0).max(1e-3);
    let panels = models.iter().filter_map(|model| {
        let counts =
            nulls.get(model.name)?.iter().counts_by(|score| ((score - low) / width) as usize);
        let bar = |(bin, count): (usize, usize)| [low + width * bin as f64, count as f64];
        let p = model.headline.number("p_value").map(|p| format!(" ({})", p_statement(p)));
        Some(Panel {
            title: model.name.to_owned(),
            axes: [
                capitalised(evaluation.metric_name()) + &p.unwrap_or_default(),
                "Permutations".to_owned(),
            ],
            covers: vec![[low, 0.0], [high + width, 5.0]],
            layers: vec![
                Layer::Bars(counts.into_iter().sorted().map(bar).collect(), width),
                Layer::Observed(model.headline.number(metric)?),
            ],
        })
    });
    let notes = format!(
        "Grey: the headline under {} of the labels within sites, with all tuning repeated. The \
         line marks the observed score.{}",
        counted(permutations, "permutation"),
        evaluation.selection(models.len())
    );
    let svg = plane::draw(&panels.collect::<Vec<_>>(), 0.5, &[]);
    page.figure(&[evaluation.name, "null"], svg, "Null distributions", &notes);
}

fn confusion(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    let header = [
        "Model",
        "Test",
        "TP",
        "FN",
        "TN",
        "FP",
        "Accuracy",
        "Precision",
        "Recall",
        "F1",
        "Macro F1",
        "Weighted F1",
    ];
    let by_set = evaluation.scheme == Scheme::Holdout;
    let mut table = Table::new(2, header);
    let rows = evaluation.featured_rows(&results.confusion);
    let counts = ["true_positives", "false_negatives", "true_negatives", "false_positives"];
    let is_shared =
        |row: &Record| counts.iter().any(|column| count(row.number(column)).contains('.'));
    let decimals = usize::from(rows.iter().any(is_shared));
    for row in rows {
        if by_set || row.text("test") == "all" {
            let shares = ["accuracy", "precision", "recall", "f1", "macro_f1", "weighted_f1"];
            let counts = counts.map(|column| fixed(row.number(column), decimals));
            let shares = shares.map(|column| fixed(row.number(column), 2));
            let test = if by_set { row.text("test") } else { "" };
            table.row(&[row.text("model"), test], counts.into_iter().chain(shares));
        }
    }
    let notes = format!(
        "True and false positives (TP, FP) and negatives (TN, FN), pooled over sites, with a case as \
         positive.{}{}",
        if decimals > 0 { " A person tested several times counts once, in shares." } else { "" },
        evaluation.selection(evaluation.featured().len())
    );
    page.table(&[evaluation.name, "confusion"], table, "Confusion matrices", &notes);
}

fn folds(page: &mut Page, evaluation: &Evaluation) {
    let header =
        ["Model", "Pr(≤ 0.5)", "Bal. acc., folds", "AUC, folds", "PR AUC", "PR AUC, folds"];
    let mut table = Table::new(1, header);
    for model in evaluation.ranked() {
        let score = &model.headline;
        let Some(folds) = score.number("folds") else { continue };
        let over_folds = |measure: &str| {
            let of = |summary| fixed(score.number(&format!("fold_{summary}_{measure}")), 2);
            if folds > 1.0 { format!("{} / {}", of("mean"), of("median")) } else { String::new() }
        };
        let values = [
            p_value(score.number("posterior_p")),
            over_folds("balanced_accuracy"),
            over_folds("auc"),
            fixed(score.number("pr_auc"), 2),
            over_folds("pr_auc"),
        ];
        table.row(&[model.name], values);
    }
    let notes = "Pr(≤ 0.5) is the posterior probability that balanced accuracy is no better than \
                 chance. Scores over folds are mean / median. PR AUC is \
                 average precision.";
    page.table(&[evaluation.name, "folds"], table, "Other summaries of performance", notes);
}
