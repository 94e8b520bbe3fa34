//! `report.html` and its files. `.ci/browser` checks what needs a browser.

use std::fs;

use crate::evaluation::cohort::{COHORT_BLOCK, Cohort, Effects, NOISE};
use crate::sandbox::Sandbox;

fn study() -> Sandbox {
    Cohort::new(1, &[(20, 20); 3]).sandbox(Effects { disease: 2.5, site: 0.3, ..NOISE })
}

fn finding(sandbox: &Sandbox) -> String {
    let page = sandbox.read("results/report.html");
    let (_, rest) = page.split_once("<p class=\"finding\">").unwrap();
    rest[..rest.find("<figure>").unwrap()].replace('\u{a0}', " ")
}

fn files(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(&format!("results/{folder}"))).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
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
    for phrase in ["At a site that it had never seen", &score, "p = 0.050", "Site alone gave 0.50"]
    {
        assert!(finding(&sandbox).contains(phrase), "{phrase}: {}", finding(&sandbox));
    }
    let page = sandbox.read("results/report.html");
    assert!(page.contains("Biostatistics 8") && !page.contains("AdaBoost"));
    assert_eq!(page.matches("<svg").count(), files(&sandbox, "figures").len());
    assert_eq!(page.matches("<table").count(), files(&sandbox, "tables").len());

    let results = sandbox.path("results");
    fs::remove_file(results.join("predictions.tsv")).unwrap();
    orchestrator_report::write(&results).unwrap();
    assert_eq!(sandbox.read("results/report.html"), page);

    fs::remove_dir_all(results.join("statistics")).unwrap();
    orchestrator_report::write(&results).unwrap();
    let page = sandbox.read("results/report.html");
    assert!(page.contains("Null distributions") && !page.contains("Participants"));
}

#[test]
fn it_says_when_no_unseen_site_was_tested() {
    let sandbox = study();
    sandbox.submit(
        "[model.x]\nmodality = 'x'\nlearner = { kind = 'svm' }\n[evaluation.e]\nscheme = 'pooled'",
    );
    for phrase in ["No evaluation tested an unseen site", "No permutation test was run"] {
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
    for phrase in
        ["ComBat harmonisation", "trained at <i>s0</i>, <i>s1</i>, and tested at <i>s2</i>"]
    {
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
