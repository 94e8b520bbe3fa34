//! Scores against confounds, clinical measures and subgroups.

use itertools::Itertools;

use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::records::Record;
use crate::results::Results;
use crate::text::{UNDEFINED, count, fixed, p_statement, p_value, percent, significant};

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    confounds(page, evaluation, &evaluation.featured_rows(&results.confounds));
    let best = evaluation.ranked()[0].name;
    let own = [("evaluation", evaluation.name), ("model", best)];
    clinical(page, evaluation, best, &results.clinical.matching(&own));
    subgroups(page, evaluation, best, &results.subgroups.matching(&own));
}

fn confounds(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    let confounds: Vec<&str> = rows.iter().map(|row| row.text("confound")).unique().collect();
    let mut table = Table::new(1, ["Model"].iter().chain(&confounds));
    for model in rows.chunk_by(|a, b| a.text("model") == b.text("model")) {
        let cell = |confound: &&str| {
            let row = model.iter().find(|row| row.text("confound") == *confound)?;
            let p = p_statement(row.number("p_bonferroni")?);
            Some(format!("{} ({p})", percent(row.number("variance_explained"))))
        };
        let cells = confounds.iter().map(|confound| cell(confound).unwrap_or(UNDEFINED.to_owned()));
        table.row(&[model[0].text("model")], cells);
    }
    let notes = format!(
        "The share of the variance in decision values that each explains, among people of one \
         diagnosis and site; p-values are Bonferroni-corrected within a model.{}{}",
        if confounds.contains(&"site") {
            " Site itself is tested within diagnosis; it shifts thresholds but cannot raise a mean over sites."
        } else {
            ""
        },
        evaluation.selection(evaluation.featured().len())
    );
    page.table(&[evaluation.name, "confounds"], table, "Dependence on confounds", &notes);
}

fn clinical(page: &mut Page, evaluation: &Evaluation, model: &str, rows: &[Record]) {
    let header = [
        "Group",
        "Measure",
        "n",
        "Pearson r",
        "p",
        "p, Bonferroni",
        "Spearman ρ",
        "p (ρ)",
        "p (ρ), Bonferroni",
    ];
    let mut table = Table::new(2, header);
    for (pearson, spearman) in rows.iter().tuples() {
        let tests = [pearson, spearman].into_iter().flat_map(|row| {
            [
                fixed(row.number("r"), 2),
                p_value(row.number("p_value")),
                p_value(row.number("p_bonferroni")),
            ]
        });
        let names = [pearson.text("group"), pearson.text("column")];
        table.row(&names, [count(pearson.number("n"))].into_iter().chain(tests));
    }
    let notes =
        "Partial correlations given site. The correction is for the measures that a group has.";
    let title = format!("Decision values of `{model}` against clinical measures");
    page.table(&[evaluation.name, "clinical"], table, &title, notes);
}

fn subgroups(page: &mut Page, evaluation: &Evaluation, model: &str, rows: &[Record]) {
    let mut table =
        Table::new(3, ["Group", "Column", "Subgroups", "n", "Means", "t", "p", "p, Bonferroni"]);
    for row in rows {
        let both = |columns: [&str; 2], spell: fn(Option<f64>) -> String| {
            columns.map(|column| spell(row.number(column))).join(" / ")
        };
        let levels = [row.text("level"), row.text("other")].join(" / ");
        let values = [
            both(["n", "other_n"], count),
            both(["mean", "other_mean"], significant),
            fixed(row.number("t"), 2),
            p_value(row.number("p_value")),
            p_value(row.number("p_bonferroni")),
        ];
        table.row(&[row.text("group"), row.text("column"), &levels], values);
    }
    let title = format!("Decision values of `{model}` in subgroups");
    page.table(&[evaluation.name, "subgroups"], table, &title, "Student's t-tests within sites.");
}
