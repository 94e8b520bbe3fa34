//! What the models rely on: maps, connections, regions, members of a fusion, and their stability.

mod features;
mod fusion;
mod maps;
mod ranking;
mod stability;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::Error;
use crate::chart::colour::signed;
use crate::chart::rows::Mark;
use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::records::Record;
use crate::results::Results;
use crate::text::capitalised;

/// For each contrast.
const MOST_MODELS: usize = 12;

/// Each model's rows of the index.
type Models<'a> = IndexMap<&'a str, Vec<Record<'a>>>;

pub fn write(page: &mut Page, results: &Results, evaluations: &[Evaluation]) -> Result<(), Error> {
    let index = results.table("weights/index.tsv")?;
    let mut contrasts = IndexMap::<_, Models>::new();
    for row in index.rows() {
        let models = contrasts.entry(row.text("contrast")).or_default();
        models.entry(row.text("model")).or_default().push(row);
    }
    if contrasts.is_empty() {
        return Ok(());
    }
    let mut opening =
        "Unless a caption says otherwise, each model was refitted on the whole cohort. \
                       A large weight may only cancel noise; the pattern shows where features vary \
                       with the decision. Neither is a test."
            .to_owned();
    if contrasts.values().any(|models| models.len() > MOST_MODELS) {
        opening += " Only the best models are shown; `weights/` holds all.";
    }
    page.paragraph(opening);
    for (contrast, mut models) in contrasts {
        if models.len() > MOST_MODELS {
            keep_the_best(&mut models, evaluations.iter().filter(|own| own.contrast == contrast));
        }
        let heading = |name: &str| {
            if contrast.is_empty() { name.to_owned() } else { format!("{name}, {contrast}") }
        };
        for (&model, files) in &models {
            page.subheading(heading(model));
            let is_map_of_one = |a: &Record, b: &Record| {
                [a, b].map(|row| row.text("kind")) == ["map"; 2]
                    && a.text("modality") == b.text("modality")
            };
            for files in files.chunk_by(is_map_of_one) {
                show(page, results, files)?;
            }
        }
        page.subheading(heading("Stability"));
        let files = models.values().flatten().filter(|row| row.text("kind") == "stability");
        stability::write(page, results, contrast, &files.copied().collect_vec())?;
    }
    Ok(())
}

fn keep_the_best<'a>(models: &mut Models, evaluations: impl Iterator<Item = &'a Evaluation<'a>>) {
    let best: Vec<&str> = evaluations.flat_map(|e| e.ranked()).map(|model| model.name).collect();
    models.sort_by_cached_key(|name, _| best.iter().position(|m| m == name).unwrap_or(usize::MAX));
    // Fusions tend to lead, but only their members have features to show.
    let mut room = [MOST_MODELS / 2, MOST_MODELS / 4];
    models.retain(|_, files| {
        let has_features =
            files.iter().any(|row| ["map", "edges", "features"].contains(&row.text("kind")));
        let left = &mut room[usize::from(!has_features)];
        left.checked_sub(1).map(|fewer| *left = fewer).is_some()
    });
}

/// The row of the index that a figure or table shows.
struct Source<'a>(Record<'a>);

impl<'a> Source<'a> {
    /// Empty if the model has the same name.
    fn modality(&self) -> &'a str {
        Some(self.0.text("modality"))
            .filter(|name| *name != self.0.text("model"))
            .unwrap_or_default()
    }

    /// Of a figure's or table's file.
    fn name(&self, what: &'a str) -> [&'a str; 4] {
        [self.0.text("model"), self.0.text("contrast"), self.modality(), what]
    }

    /// Whose weights they are.
    fn words(&self) -> String {
        match (self.0.text("model"), self.modality()) {
            (model, "") => format!("`{model}`"),
            (model, modality) => format!("`{model}` for `{modality}`"),
        }
    }

    /// `weight`, `pattern`, `correlation`, `vote` or `importance`.
    fn quantity(&self) -> &'a str {
        self.0.text("quantity")
    }

    /// As a sentence, if there is one.
    fn note(&self) -> Option<String> {
        let note = self.0.text("note").trim_end_matches('.');
        (!note.is_empty()).then(|| capitalised(note) + ".")
    }

    fn colours(&self) -> &'static str {
        match self.quantity() {
            "importance" => "An importance has no direction.",
            _ => "A higher value speaks for a case where red, and for a control where blue.",
        }
    }
}

/// One file of the index, or the maps of one modality.
fn show(page: &mut Page, results: &Results, files: &[Record]) -> Result<(), Error> {
    let (file, source) = (files[0], Source(files[0]));
    let write = match file.text("kind") {
        "map" => return maps::write(page, results, &source, files),
        "clusters" => maps::clusters,
        "edges" => features::edges,
        "features" => features::write,
        "regions" | "lei-regions" => ranking::write,
        "modalities" => fusion::members,
        "difference" => fusion::difference,
        "none" => {
            page.paragraph(source.note().unwrap_or_default());
            return Ok(());
        }
        _ => return Ok(()),
    };
    write(page, &source, &results.table(file.text("file"))?.matching(&[]));
    Ok(())
}

/// The `most` rows of greatest magnitude in `column`, strongest first, with their values.
fn strongest<'a>(rows: &[Record<'a>], column: &str, most: usize) -> Vec<(Record<'a>, f64)> {
    let valued =
        rows.iter().filter_map(|&row| Some((row, row.number(column).filter(|v| *v != 0.0)?)));
    valued.k_smallest_by(most, |a, b| b.1.abs().total_cmp(&a.1.abs())).collect()
}

/// A bar for each row that has a value in `column`, coloured by its sign.
fn signed_bars<'a>(rows: impl Iterator<Item = &'a Record<'a>>, column: &str) -> Vec<(usize, Mark)> {
    let bar = |(place, row): (usize, &Record)| {
        let value = row.number(column)?;
        Some((place, Mark::Bar(value, signed(value))))
    };
    rows.enumerate().filter_map(bar).collect()
}

/// World coordinates, from the columns that `axes` name.
fn position(row: &Record, axes: [&str; 3]) -> Option<[f64; 3]> {
    axes.iter().filter_map(|axis| row.number(axis)).collect_array()
}
