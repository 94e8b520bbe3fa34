//! `report.html` and its files. `.ci/browser` checks what needs a browser.

use std::fs;

use crate::evaluation::cohort::{COHORT_BLOCK, Cohort, Effects, NOISE};
use crate::sandbox::{Sandbox, number};

fn study() -> Sandbox {
    Cohort::new(1, &[(20, 20); 3]).sandbox(Effects { disease: 2.5, site: 0.3, ..NOISE })
}

fn finding(sandbox: &Sandbox) -> String {
    let page = sandbox.read("results/report.html");
    let (_, rest) = page.split_once("<p class=\"finding\">").unwrap();
    rest[..rest.find("</section>").unwrap()]
        .replace('\u{a0}', " ")
        .replace('\u{2060}', "")
        .replace("<i>", "")
        .replace("</i>", "")
}

fn files(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(&format!("results/{folder}"))).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn each_target_gets_an_answer_and_small_samples_share_a_warning() {
    let sandbox = Cohort::new(1, &[(15, 15); 2]).sandbox(Effects { disease: 2.5, ..NOISE });
    sandbox.write(
        "workflow.toml",
        format!(
            "primary = 'x'\n{COHORT_BLOCK}
            [modality.x]\nkind = 'table'\npath = 'x.csv'
            [target.years]\ncolumn = 'age'
            [model.x]\nmodality = 'x'\nlearner = {{ kind = 'ridge' }}
            [evaluation]
            diagnosis = {{ scheme = 'leave-one-site-out' }}
            years = {{ scheme = 'pooled', target = 'years' }}"
        ),
    );
    let printed = sandbox.succeeds(&["submit", "workflow.toml"]).stdout;
    for text in [finding(&sandbox), printed.replace('`', "")] {
        assert!(
            text.contains("told patient") && text.contains("Do the scans predict age?"),
            "{text}"
        );
    }
    assert!(!sandbox.read("results/report.html").contains("The other evaluations"));
    let warnings = sandbox.read("results/warnings.txt");
    assert!(warnings.contains("small: 30 cases and 30 controls; 60 "), "{warnings}");
}

#[test]
fn it_opens_with_the_unseen_site_and_needs_no_subject_s_record() {
    let sandbox = study();
    sandbox.submit(
        "[model.x]\nmodality = 'x'\nlearner = { kind = 'svm' }\nsteps = [{ kind = 'combat' }]
        [evaluation]
        within = { scheme = 'within-site' }
        unseen = { scheme = 'leave-one-site-out', permutations = 19 }",
    );
    let score =
        format!("balanced accuracy of {:.2} (95% interval", sandbox.accuracy("unseen", "x"));
    for phrase in ["At a site that it had never seen", &score, "p = 0.050", "site alone gave 0.50"]
    {
        assert!(finding(&sandbox).contains(phrase), "{phrase}: {}", finding(&sandbox));
    }
    let page = sandbox.read("results/report.html");
    assert!(page.contains("Biostatistics 8") && !page.contains("AdaBoost"));
    assert_eq!(page.matches("<svg").count(), files(&sandbox, "figures").len());
    assert_eq!(page.matches("<table").count(), files(&sandbox, "tables").len());

    let (report, supplement) = page.split_once("<h2 id=\"supplement\">").unwrap();
    assert!(!report.contains("<details") && !supplement.contains("<section"));

    let results = sandbox.path("results");
    fs::remove_file(results.join("predictions.tsv")).unwrap();
    let printed = sandbox.succeeds(&["report", "results"]).stdout;
    assert_eq!(sandbox.read("results/report.html"), page);
    assert!(
        printed.starts_with("Do the scans tell `patient` from `control` at a site"),
        "{printed}"
    );
    assert!(sandbox.read("results/summary.txt").starts_with(&printed));

    fs::remove_dir_all(results.join("statistics")).unwrap();
    sandbox.succeeds(&["report", "results"]);
    let page = sandbox.read("results/report.html");
    assert!(page.contains("Null distributions") && !page.contains("Participants"));
    assert_eq!(page.matches("<svg").count(), files(&sandbox, "figures").len());

    sandbox
        .write("results/null.tsv", sandbox.read("results/null.tsv").replacen("model", "name", 1));
    sandbox.refuses(&["report", "results"], &["null.tsv has no column `model`"]);
    assert_eq!(sandbox.read("results/report.html"), page);
    sandbox.refuses(&["report", "nowhere"], &["nowhere has no run.json"]);
}

#[test]
fn two_runs_stand_side_by_side_and_a_later_run_still_owns_the_folder() {
    let sandbox = study();
    let blocks = |c: f64| {
        format!(
            "[model.x]\nmodality = 'x'\nlearner = {{ kind = 'svm', c = {c} }}\n[evaluation.e]\nscheme = 'pooled'"
        )
    };
    sandbox.submit(&blocks(1e-4));
    let before = sandbox.accuracy("e", "x");
    fs::rename(sandbox.path("results"), sandbox.path("before")).unwrap();
    sandbox.submit(&blocks(10.0));
    sandbox.succeeds(&["report", "results", "before"]);
    let page = sandbox.read("results/comparison.html");
    let [a, b] = [sandbox.accuracy("e", "x"), before].map(|score| format!("<td>{score:.2} ("));
    for phrase in ["Both runs read the same input files", "models.x.learner.1.c", "0.0001", &a, &b]
    {
        assert!(page.contains(phrase), "{phrase}");
    }
    sandbox.submit(&blocks(1.0));
    assert!(!sandbox.path("results/comparison.html").exists());
}

#[test]
fn it_says_when_no_unseen_site_was_tested() {
    let sandbox = study();
    sandbox.submit(
        "[model.x]\nmodality = 'x'\nlearner = { kind = 'svm' }\n[evaluation.e]\nscheme = 'pooled'",
    );
    for phrase in ["not taken at an unseen site", "No permutation test was run"] {
        assert!(finding(&sandbox).contains(phrase), "{phrase}");
    }
}

#[test]
fn the_methods_say_what_ran_and_no_more() {
    let sandbox = study();
    let blocks = "[modality.x]\nkind = 'table'\npath = 'x.csv'
        [model]
        combat = { modality = 'x', steps = [{ kind = 'combat' }], learner = { kind = 'weird' } }
        plain = { modality = 'x', learner = { kind = 'weird' } }
        inner = { fusion = { kind = 'best', models = ['combat', 'plain'] } }
        outer = { fusion = { kind = 'decision-vote', models = ['inner', 'plain'] } }
        [evaluation.e]\nscheme = 'holdout'\ntrain = ['s0', 's1']\ntest = ['s2']\nmodels = ['outer']";
    sandbox.write("workflow.toml", format!("name = 'test'\n{COHORT_BLOCK}{blocks}"));
    sandbox.succeeds(&["submit", "workflow.toml"]);
    let page = sandbox.read("results/report.html");
    for phrase in [
        "harmonised across sites by ComBat",
        "trained at <i>s0</i>, <i>s1</i>, and tested at <i>s2</i>",
    ] {
        assert!(page.contains(phrase), "{phrase}");
    }
    assert!(sandbox.path("results/weights/index.tsv").exists() && !page.contains("Haufe"));
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = study();
    let names = ["<script>", "=1+1", "../x"];
    let (mut people, mut blocks) = (sandbox.read("participants.tsv"), String::new());
    for (site, name) in names.iter().enumerate() {
        people = people.replace(&format!("\ts{site}\t"), &format!("\t{name}\t"));
        blocks += &format!(
            "[model.'{name}']\nmodality = 'x'\nlearner = {{ kind = 'svm' }}
            [evaluation.'{name}']\nscheme = 'transfer'\n"
        );
    }
    sandbox.write("participants.tsv", people);
    sandbox.submit(&blocks);

    let page = sandbox.read("results/report.html");
    assert!(!page.contains("<script") && page.contains("&#60;script&#62;"));
    let figures = files(&sandbox, "figures");
    assert_eq!(page.matches("<svg").count(), figures.len());
    assert!(figures.iter().all(|name| !name.contains('<') && !name.starts_with(['=', '.'])));
    let mut guarded = 0;
    for folder in ["tables", "statistics"] {
        for name in files(&sandbox, folder) {
            let text = sandbox.read(&format!("results/{folder}/{name}"));
            assert!(text.split(['\t', '\n']).all(|cell| !cell.starts_with('=')), "{name}");
            guarded += text.matches("'=1+1").count();
        }
    }
    assert!(guarded > 0);
}

/// Cases are older, and `x` follows age alone. `y` follows the disease, but a third of the people lack it.
fn confounded_study() -> Sandbox {
    let mut cohort = Cohort::new(2, &[(45, 45), (30, 60), (45, 45)]);
    cohort.people.iter_mut().filter(|person| person.is_case()).for_each(|case| case.age += 18.0);
    let sandbox = cohort.sandbox(NOISE);
    let mut y = cohort.features(Effects { disease: 3.0, age: 0.0, ..NOISE });
    y.iter_mut().step_by(3).for_each(Vec::clear);
    cohort.write_features(&sandbox, "y", &y);
    sandbox
}

const TWO_MODELS: &str = "[model]
    x = { modality = 'x', steps = [{ kind = 'combat' }], learner = { kind = 'svm' } }
    y = { modality = 'y', steps = [{ kind = 'combat' }], learner = { kind = 'svm' } }
    [statistics]\nconfounds = ['age', 'sex']
    [evaluation.e]\nscheme = 'leave-one-site-out'\ninner_folds = 3\n";

#[test]
fn the_finding_leads_with_the_confounds_and_sets_baselines_beside_the_same_people() {
    let sandbox = confounded_study();
    sandbox.submit(&format!("{TWO_MODELS}new_site = 'none'"));
    let unadapted = sandbox.accuracy("e", "y");
    assert!(!finding(&sandbox).contains("adapted"));
    sandbox.submit(TWO_MODELS);
    let best = sandbox.rows("statistics/metrics", &[("model", "y"), ("test", "all")]).remove(0);
    let [low, high] = ["low", "high"].map(|end| number(&best, &format!("simultaneous_{end}")));
    assert!(low < number(&best, "balanced_accuracy_low"));
    let text = finding(&sandbox);
    assert!(
        text.starts_with("Yes.")
            && text.contains("y tells the classes apart beyond age and sex (corrected p"),
        "{text}"
    );
    for phrase in [
        "the better of 2 models, y, told patient from control",
        &format!("95% interval {low:.2}–{high:.2}"),
        &format!(
            "adapted on its own scans, without their labels; without that, the score was {unadapted:.2}"
        ),
        &format!("age and sex alone gave {:.2}", sandbox.accuracy("e", "covariates-only")),
    ] {
        assert!(text.contains(phrase), "{phrase}: {text}");
    }
    let people = |sandbox: &Sandbox| -> Vec<String> {
        let rows = sandbox.rows("baselines", &[("test", "all"), ("covariates", "age, sex")]);
        rows.iter().map(|row| format!("{} {} {}", row["model"], row["beside"], row["n"])).collect()
    };
    assert_eq!(people(&sandbox), ["covariates-only-for-x x 270", "covariates-only y 180"]);

    sandbox.write("workflow.toml", format!("primary = 'x'\n{}", sandbox.read("workflow.toml")));
    let printed = sandbox.succeeds(&["submit", "workflow.toml"]).stdout;
    assert!(printed.contains("`x` beyond `age`, `sex`: bal. acc. 0."), "{printed}");
    let text = finding(&sandbox);
    assert!(text.starts_with("Better than chance, but confounds may explain it."), "{text}");
    assert!(text.contains("the primary model, x,") && !text.contains("optimistic"), "{text}");
    assert!(sandbox.accuracy("e", "x") > 0.6);
    assert_eq!(people(&sandbox), ["covariates-only x 270", "covariates-only-for-y y 180"]);

    sandbox.write("workflow.toml", sandbox.read("workflow.toml").replacen("'x'", "'z'", 1));
    sandbox.refuses(
        &["check", "workflow.toml"],
        &["workflow.toml:1", "no evaluation has a model `z`"],
    );
}
