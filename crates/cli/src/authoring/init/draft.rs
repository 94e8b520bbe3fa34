//! Builds the text of a starter workflow, and chooses the models and evaluations that it
//! recommends.

use std::path::{Path, PathBuf};

use orchestrator_tables::Table;
use orchestrator_workflow::PLACEHOLDER;

use super::cohort::Cohort;
use super::columns::{named, values};
use super::confounds::Confounds;
use super::words;

/// With fewer subjects, the draw of the folds moves a score by several points.
const SMALL_COHORT: usize = 200;

pub struct Draft {
    text: String,
    /// These are printed to the terminal: what only the user can answer, and choices that they may
    /// not expect.
    messages: Vec<String>,
    modalities: Vec<String>,
    /// These covariates come from the subjects' own files, and not from the cohort's table.
    pub derived_confounds: Vec<&'static str>,
    /// The features of these modalities grow with the head, whose size is in the column beside them.
    pub head_sizes: Vec<(String, String)>,
    /// These are the workflow's folder and the data folder.
    home: PathBuf,
    data: PathBuf,
}

/// Returns a TOML string, whose escapes are those of JSON.
pub fn text(value: &str) -> String {
    serde_json::Value::from(value).to_string().replace('\u{7f}', "\\u007f")
}

pub fn list(values: &[impl AsRef<str>]) -> String {
    format!("[{}]", values.iter().map(|value| text(value.as_ref())).collect::<Vec<_>>().join(", "))
}

/// Returns the path, which is relative if it lies in `folder`.
fn path_in(folder: &Path, path: &Path) -> String {
    let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
    text(&if path.is_empty() {
        ".".to_owned()
    } else {
        path.replace(std::path::MAIN_SEPARATOR, "/")
    })
}

impl Draft {
    pub fn new(name: &str, home: PathBuf, data: PathBuf) -> Self {
        let (messages, modalities, derived_confounds, head_sizes) = Default::default();
        let mut draft = Self {
            text: String::new(),
            messages,
            modalities,
            derived_confounds,
            head_sizes,
            home,
            data,
        };
        draft.comment(
            "Written by `orchestrator init`. Read it through, then run `orchestrator check` on it.",
        );
        draft.comment(
            "Paths of data are relative to `--data`, which defaults to this file's folder.\n",
        );
        draft.key("name", text(name), "");
        draft.key("seed", "1".to_owned(), "decides the folds and the permutations");
        draft
    }

    pub fn data_path(&self, path: &Path) -> String {
        path_in(&self.data, path)
    }

    pub fn asset_path(&self, path: &Path) -> String {
        path_in(&self.home, path)
    }

    pub fn comment(&mut self, lines: &str) {
        for line in lines.split('\n') {
            self.text += &if line.is_empty() { "\n".to_owned() } else { format!("# {line}\n") };
        }
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.text.contains(words)
    }

    pub fn block(&mut self, name: &str) {
        self.text += &format!("\n[{name}]\n");
    }

    /// Starts a modality, and returns the name that it got.
    pub fn modality(&mut self, name: &str) -> String {
        let stem = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut name = stem.clone();
        for number in 2.. {
            if !self.modalities.contains(&name) {
                break;
            }
            name = format!("{stem}_{number}");
        }
        self.block(&format!("modality.{name}"));
        self.modalities.push(name.clone());
        name
    }

    pub fn key(&mut self, key: &str, value: String, remark: &str) {
        let line = format!("{key} = {value}");
        let remark = remark.replace(char::is_control, " ");
        self.text +=
            &if remark.is_empty() { line + "\n" } else { format!("{line:<30} # {remark}\n") };
    }

    /// Writes a key that is commented out.
    pub fn option(&mut self, key: &str, value: String, remark: &str) {
        self.key(&format!("# {key}"), value, remark);
    }

    pub fn ask(&mut self, key: &str, question: &str) {
        self.key(key, text(PLACEHOLDER), question);
        self.messages.push(format!("to do: `{key}`: {question}"));
    }

    pub fn missing(&mut self, codes: &[String]) {
        self.key("missing", list(codes), "found in the table, and taken to mean \"missing\"");
    }

    /// For a table with several rows for an id, writes the `where` that keeps the visit that most
    /// people have. Returns whether the table has a column of visits.
    pub fn choose_visit(&mut self, table: &Table) -> bool {
        let Some(column) = named(table, words::VISIT, |column| values(table, column).len() > 1)
        else {
            return false;
        };
        let visits = values(table, column).into_values().rev();
        let (visit, rows) = visits.max_by_key(|&(_, rows)| rows).unwrap_or_default();
        let condition = format!("{{ {} = {} }}", text(&table.header()[column]), text(visit));
        self.key(
            "where",
            condition.clone(),
            &format!("{rows} rows; ids have several, and this keeps one"),
        );
        self.note(format!("ids have several rows, so `where` is {condition}"));
        true
    }

    pub fn note(&mut self, message: String) {
        self.messages.push(format!("note: {message}"));
    }

    /// Writes one model for each modality, and the evaluations that the cohort allows.
    pub fn analysis(&mut self, modalities: &[String], cohort: Option<&Cohort>) {
        if modalities.is_empty() {
            self.messages.push(
                "to do: no features were found; add a [modality.NAME] block, a model and an evaluation"
                    .to_owned(),
            );
            return self.comment(concat!(
                "\nNo measures of the brain were found. Add some, a model and an evaluation, such as:\n",
                "[modality.thickness]\nkind = \"table\"\npath = \"thickness.csv\"\n\n",
                "[model.thickness]\nmodality = \"thickness\"\nsteps = [{ kind = \"standardize\" }]\n",
                "learner = { kind = \"ridge\", class_weight = \"none\" }\n\n",
                "[evaluation.pooled]\nscheme = \"pooled\"",
            ));
        }
        let sites = cohort.map_or(1, Cohort::sites);
        // Where sites differ in age, removing their means would remove much of the signal.
        let predicts_age = cohort.and_then(super::target::predicted_age).is_some();
        let Confounds { usable: mut confounds, remarks } =
            cohort.map(Confounds::of).unwrap_or_default();
        confounds.extend(&self.derived_confounds);
        let head_sizes = self.head_sizes.clone();
        self.comment(
            "\nEvery step is fitted on training subjects alone. An inner loop chooses the penalty.",
        );
        if !predicts_age {
            self.comment("It also finds a threshold that treats both classes alike.");
        }
        if !confounds.is_empty() {
            self.comment("`combat` keeps the effects of its covariates, and `residualize` then removes them.");
            self.comment("Subjects who lack a covariate are left out of a model, and listed.");
        }
        for reason in remarks {
            self.comment(&format!("{}.", reason.replace(char::is_control, " ")));
            self.note(reason);
        }
        for name in modalities {
            let head_size = head_sizes.iter().filter(|(own, _)| own == name).map(|(_, it)| &**it);
            let covariates: Vec<&str> = confounds.iter().copied().chain(head_size).collect();
            self.block(&format!("model.{name}"));
            self.key("modality", text(name), "");
            self.text += "steps = [\n";
            for (kind, is_useful) in
                [("combat", sites > 1 && !predicts_age), ("residualize", !covariates.is_empty())]
            {
                if is_useful {
                    self.text += &format!(
                        "  {{ kind = \"{kind}\", covariates = {} }},\n",
                        list(&covariates)
                    );
                }
            }
            self.text += "  { kind = \"standardize\" },\n]\n";
            self.text += "learner = { kind = \"ridge\", class_weight = \"none\" }\n";
        }
        if let [first, second, ..] = modalities {
            self.comment("\nTo combine models:\n[model.combined]");
            self.option(
                "fusion",
                format!("{{ kind = \"soft-vote\", models = {} }}", list(&[first, second])),
                "",
            );
        }
        let pooled = ("pooled", "pooled", "up to 10 folds, each with every site and class");
        let unseen = (
            "unseen_site",
            "leave-one-site-out",
            "does it hold at a hospital that it has not seen?",
        );
        for (name, scheme, remark) in [pooled, unseen].into_iter().take(sites) {
            self.block(&format!("evaluation.{name}"));
            self.key("scheme", text(scheme), remark);
            self.key("permutations", "1000".to_owned(), "for p-values");
        }
        // Permuting repeated splits would refit every step, so they get an evaluation of their own.
        if cohort.is_some_and(|cohort| cohort.rows_by_site().concat().len() < SMALL_COHORT) {
            self.block("evaluation.repeated");
            self.key("scheme", text("pooled"), "");
            self.key(
                "repeats",
                "10".to_owned(),
                "in a small cohort, the score depends on the folds",
            );
        }
        if !confounds.is_empty() {
            self.block("statistics");
            self.key("confounds", list(&confounds), "each model is also tested beyond these");
        }
    }

    /// Returns the workflow, and the messages about it.
    pub fn finish(self) -> (String, Vec<String>) {
        (self.text, self.messages)
    }
}
