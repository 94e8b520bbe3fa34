//! ROC, precision-recall and calibration curves, and the counts that lie behind a headline.

use std::collections::HashMap;

use itertools::Itertools;

use crate::chart::colour::series;
use crate::chart::plane::{self, Layer, Panel};
use crate::evaluation::{Evaluation, Model, Scheme};
use crate::page::{Page, Table};
use crate::results::Record;
use crate::results::Results;
use crate::text::{count, fixed, p_value};

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    draw(page, results, evaluation, &evaluation.featured(), true);
    confusion(page, results, evaluation);
    folds(page, evaluation);
}

/// The points of each model's curves, by model, test set and kind of curve.
type Curves<'a> = HashMap<[&'a str; 3], Vec<[f64; 2]>>;

/// With `by_set`, a second figure has the ROC curve of each test set.
pub fn draw(
    page: &mut Page,
    results: &Results,
    evaluation: &Evaluation,
    models: &[&Model],
    by_set: bool,
) {
    let own = |model: &&Model| {
        results.curves.matching(&[("evaluation", evaluation.name), ("model", model.name)])
    };
    let rows = models.iter().flat_map(own).collect_vec();
    let curves: Curves = (rows.iter())
        .filter_map(|row| {
            Some((
                ["model", "test", "curve"].map(|c| row.text(c)),
                [row.number("x")?, row.number("y")?],
            ))
        })
        .into_group_map();
    let panel = |key, title, axes, chance| panel(&curves, models, key, title, axes, chance);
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
            ["Predicted probability", "Observed share"],
            diagonal,
        ),
    ];
    let (curves_are, calibration) = match evaluation.has_sites() {
        true => (
            "ROC and precision-recall curves are means over sites, and their",
            " Calibration pools the sites, in bins of equal size; its diagonal is ideal.",
        ),
        false => (
            "Beside the ROC and precision-recall curves, the",
            " Calibration has bins of equal size; its diagonal is ideal.",
        ),
    };
    let selection = evaluation.selection(models.len());
    let notes = format!(
        "{curves_are} dashed lines are chance.{}{selection}",
        if panels[2].layers.is_empty() { "" } else { calibration },
    );
    let legend: Vec<_> =
        models.iter().enumerate().map(|(i, m)| (m.name.to_owned(), series(i))).collect();
    let legend = if models.len() > 1 { legend } else { Vec::new() };
    let svg = plane::draw(&panels, 1.0, &legend);
    page.figure(&[evaluation.name, "curves"], svg, "Performance across thresholds", &notes);

    let sets = rows.iter().map(|row| row.text("test")).filter(|test| *test != "all").unique();
    let panels = sets.map(|set| panel([set, "roc"], set, roc, diagonal)).collect_vec();
    if by_set && panels.len() > 1 {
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
    let by_set = evaluation.scheme == Scheme::Holdout && evaluation.tests().len() > 1;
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
        "True and false positives (TP, FP) and negatives (TN, FN), pooled over sites. The positive \
         class is {}.{}{}",
        evaluation.target.group("cases"),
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
    let has_folds = evaluation.leader().headline.number("folds") > Some(1.0);
    let notes = &format!(
        "Pr(≤ 0.5) is the posterior probability that balanced accuracy is no better than chance.{} PR AUC \
         is average precision.",
        if has_folds { " Scores over folds are mean / median." } else { "" }
    );
    page.table(&[evaluation.name, "folds"], table, "Other summaries of performance", notes);
}
