//! Scores against confounds, clinical measures and subgroups.

use itertools::Itertools;

use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::results::Record;
use crate::results::Results;
use crate::target::Target;
use crate::text::{
    UNDEFINED, capitalised, count, fixed, listed, names, p_statement, p_value, percent, significant,
};

pub fn write(page: &mut Page, results: &Results, evaluation: &Evaluation) {
    beyond_confounds(page, evaluation, &evaluation.featured_rows(&results.beyond_confounds));
    confounds(page, evaluation, &evaluation.featured_rows(&results.confounds));
    let leader = evaluation.leader().name;
    let own = [("evaluation", evaluation.name), ("model", leader)];
    clinical(page, evaluation, leader, &results.clinical.matching(&own));
    subgroups(page, evaluation, leader, &results.subgroups.matching(&own));
}

fn beyond_confounds(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    let (scored, is_weighted) =
        (evaluation.adjusted_metric(), matches!(evaluation.target, Target::TwoClasses { .. }));
    let (metric, left) =
        (capitalised(scored.name), if is_weighted { "Once balanced" } else { "Once removed" });
    let header = ["Model", "n", "Effective n", &metric, left, "p", "p, Bonferroni"];
    let mut table = Table::new(1, header);
    for row in rows {
        let model = evaluation.models.iter().find(|model| model.name == row.text("model"));
        let values = [
            count(row.number("n")),
            fixed(row.number("effective_n"), 0),
            scored.print(model.and_then(|model| model.headline.number(scored.column)), None),
            scored.print(row.number("score"), None),
            p_value(row.number("p_value")),
            p_value(row.number("p_bonferroni").filter(|_| evaluation.models.len() > 1)),
        ];
        table.row(&[row.text("model")], values);
    }
    let notes = format!(
        "The p-values test whether a model {} among people with the same site and confounds ({}). \
         {} People who lack a confound are left out.{}",
        evaluation.target.succeeds(),
        names(rows.iter().flat_map(|row| row.text("confounds").split(", ")).unique()),
        match is_weighted {
            true =>
                "The balanced score weights people so that these say nothing of the target, which leaves as much information as the effective n would carry.",
            false => "The second score is that of what a regression on these leaves.",
        },
        evaluation.selection(evaluation.featured().len())
    );
    page.table(&[evaluation.name, "beyond-confounds"], table, "Beyond the confounds", &notes);
}

fn quantity(evaluation: &Evaluation) -> &'static str {
    if let Target::Number(_) = evaluation.target { "Corrected gaps" } else { "Decision values" }
}

/// Lists what the tests in `rows` allow for, to follow the word "given".
fn given(rows: &[Record]) -> String {
    let confounds = rows.iter().flat_map(|row| row.text("confounds").split_terminator(", "));
    listed(
        ["site".to_owned()].into_iter().chain(confounds.unique().map(|name| format!("`{name}`"))),
    )
}

fn confounds(page: &mut Page, evaluation: &Evaluation, rows: &[Record]) {
    let confounds: Vec<&str> = rows.iter().map(|row| row.text("confound")).unique().collect();
    let mut table = Table::new(1, ["Model"].iter().chain(&confounds));
    for model in rows.chunk_by(|a, b| a.text("model") == b.text("model")) {
        let cell = |confound: &&str| {
            let row = model.iter().find(|row| row.text("confound") == *confound)?;
            let p = row.number("p_bonferroni").map(|p| format!(" ({})", p_statement(p)));
            Some(percent(Some(row.number("variance_explained")?)) + &p.unwrap_or_default())
        };
        let cells = confounds.iter().map(|confound| cell(confound).unwrap_or(UNDEFINED.to_owned()));
        table.row(&[model[0].text("model")], cells);
    }
    let notes = format!(
        "The share of the variance in decision values that each explains, among people of one \
         diagnosis and site; p-values are Bonferroni-corrected within a model.{}{}",
        if confounds.contains(&"site") {
            " The share of site is taken within diagnosis, and is tested only where all sites are scored by the \
             same fits. Site shifts thresholds, but cannot raise a mean over sites."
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
        let names = [evaluation.target.group(pearson.text("group")), pearson.text("column")];
        table.row(&names, [count(pearson.number("n"))].into_iter().chain(tests));
    }
    let notes = format!(
        "Partial correlations given {}. The correction is for the measures that a group has.",
        given(rows)
    );
    let title = format!("{} of `{model}` against clinical measures", quantity(evaluation));
    page.table(&[evaluation.name, "clinical"], table, &title, &notes);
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
        table.row(
            &[evaluation.target.group(row.text("group")), row.text("column"), &levels],
            values,
        );
    }
    let title = format!("{} of `{model}` in subgroups", quantity(evaluation));
    let notes = format!("The t-tests are given {}; the means are not adjusted.", given(rows));
    page.table(&[evaluation.name, "subgroups"], table, &title, &notes);
}
