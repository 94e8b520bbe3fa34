//! What the models rely on: maps, connections, regions, members of a fusion, and their stability.

mod features;
mod fusion;
mod maps;
mod ranking;
mod stability;

use indexmap::IndexMap;
use itertools::Itertools;

use crate::brain::{Anatomy, Drawn, Style};
use crate::chart::colour::signed;
use crate::chart::rows::Mark;
use crate::error::Error;
use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::results::Record;
use crate::results::Results;
use crate::text::{capitalised, names, sentence};

/// So many models are shown for each contrast.
const MOST_MODELS: usize = 12;

/// Each model's rows of the index.
type Models<'a> = IndexMap<&'a str, Vec<Record<'a>>>;

/// Describes the models that beat chance. Returns whether any of them has a pattern.
pub fn write(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    evaluations: &[Evaluation],
) -> Result<bool, Error> {
    let index = results.table("weights/index.tsv")?;
    let mut contrasts = IndexMap::<_, Models>::new();
    for row in index.rows() {
        let models = contrasts.entry(row.text("contrast")).or_default();
        models.entry(row.text("model")).or_default().push(row);
    }
    let (mut has_patterns, mut is_introduced) = (false, false);
    for (contrast, mut models) in contrasts {
        let own = evaluations.iter().filter(|own| own.contrast == contrast).collect_vec();
        let at_chance =
            models.keys().copied().filter(|model| is_at_chance(results, &own, model)).collect_vec();
        models.retain(|model, _| !at_chance.contains(model));
        page.subheading(if contrast.is_empty() {
            "Weights".to_owned()
        } else {
            format!("Weights, {contrast}")
        });
        let mut opening = Vec::new();
        if !models.is_empty() && !std::mem::replace(&mut is_introduced, true) {
            opening.push(
                "What follows describes the models, and is no finding: none of it was tested. Unless a caption \
                 says otherwise, each model was refitted on the whole cohort. A large weight may only cancel \
                 noise; the pattern shows where features vary with the decision."
                    .to_owned(),
            );
        }
        if !at_chance.is_empty() {
            opening.push(format!(
                "Models that have not been shown to beat chance are not interpreted: {}.",
                orchestrator_tables::quote_some(&at_chance)
            ));
        }
        // For a further contrast, the other models would repeat the same figures many times over.
        let further = own.first().filter(|own| own.contrast != evaluations[0].contrast);
        if let Some(leading) = further.filter(|own| !at_chance.contains(&own.leader().name)) {
            let (members, all) = (results.with_members([leading.leader().name]), models.len());
            models.retain(|model, _| members.contains(model));
            if models.len() < all {
                opening.push("Only the leading model is shown; `weights/` holds all.".to_owned());
            }
        }
        let lacks_weights = |files: &[Record]| files.iter().all(|row| row.text("kind") == "none");
        let without = models.iter().filter(|(_, files)| lacks_weights(files));
        let without = without.map(|(&model, files)| (files[0].text("note"), model)).collect_vec();
        for note in without.iter().map(|own| own.0).unique() {
            let alike = without.iter().filter(|own| own.0 == note).map(|own| own.1).collect_vec();
            let each = if alike.len() > 1 { "each of " } else { "" };
            opening.push(sentence(&format!("For {each}{}, {note}", names(alike))));
        }
        models.retain(|_, files| !lacks_weights(files));
        if models.len() > MOST_MODELS {
            keep_the_best(&mut models, own.iter().copied());
            opening.push("Only the best models are shown; `weights/` holds all.".to_owned());
        }
        page.paragraph(opening.join(" "));
        let heading = |name: &str| {
            if contrast.is_empty() { name.to_owned() } else { format!("{name}, {contrast}") }
        };
        for (&model, files) in &models {
            page.subheading(heading(model));
            let mut class = "";
            has_patterns |= files
                .iter()
                .any(|row| row.text("quantity") == "weight" && row.text("kind") != "modalities");
            let files =
                files.iter().copied().filter(|row| !repeats_another(row, files)).collect_vec();
            let is_map_of_one = |a: &Record, b: &Record| {
                [a, b].map(|row| row.text("kind")) == ["map"; 2]
                    && a.text("modality") == b.text("modality")
                    && class_of(a) == class_of(b)
            };
            for files in files.chunk_by(is_map_of_one) {
                if std::mem::replace(&mut class, class_of(&files[0])) != class && !class.is_empty()
                {
                    page.subheading(format!("{}: {class} against the rest", heading(model)));
                }
                show(page, results, anatomy, files)?;
            }
        }
        page.subheading(heading("Stability"));
        let files = models.values().flatten().filter(|row| row.text("kind") == "stability");
        stability::write(page, results, contrast, &files.copied().collect_vec())?;
    }
    Ok(has_patterns)
}

/// Tells whether a ranking says no more than another of the model's `files`.
fn repeats_another(row: &Record, files: &[Record]) -> bool {
    let has = |kind: &str| {
        let mut siblings =
            files.iter().filter(|other| other.text("modality") == row.text("modality"));
        siblings.any(|other| other.text("kind") == kind)
    };
    // The bars of single features are a ranking by weight already.
    row.text("kind") == "regions" && row.text("quantity") != "correlation" && has("features")
}

/// Returns the one of several classes that a file's weights tell from the rest, or else nothing.
fn class_of<'a>(row: &Record<'a>) -> &'a str {
    if row.has("class") { row.text("class") } else { "" }
}

/// The first evaluation that has the model decides. A member that none has follows its fusion.
fn is_at_chance(results: &Results, evaluations: &[&Evaluation], name: &str) -> bool {
    let mut models =
        evaluations.iter().flat_map(|own| own.models.iter().map(move |model| (own, model)));
    let itself = models.clone().find(|(_, model)| model.name == name);
    let judged = itself
        .or_else(|| models.find(|(_, model)| results.with_members([model.name]).contains(name)));
    judged.is_some_and(|(evaluation, model)| evaluation.beats_chance(model) == Some(false))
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
    /// This is empty if the model has the same name.
    fn modality(&self) -> &'a str {
        Some(self.0.text("modality"))
            .filter(|name| *name != self.0.text("model"))
            .unwrap_or_default()
    }

    /// Returns the name of a figure's or table's file.
    fn name(&self, what: &'a str) -> [&'a str; 5] {
        [self.0.text("model"), self.0.text("contrast"), class_of(&self.0), self.modality(), what]
    }

    /// Says whose weights they are.
    fn words(&self) -> String {
        match (self.0.text("model"), self.modality()) {
            (model, "") => format!("`{model}`"),
            (model, modality) => format!("`{model}` for `{modality}`"),
        }
    }

    /// This is `weight`, `pattern`, `correlation`, `vote` or `importance`.
    fn quantity(&self) -> &'a str {
        self.0.text("quantity")
    }

    /// Returns the note as a sentence, if there is one.
    fn note(&self) -> Option<String> {
        let note = self.0.text("note").trim_end_matches('.');
        (!note.is_empty()).then(|| capitalised(note) + ".")
    }

    fn style<'s>(&'s self, quantity: &'s str) -> Style<'s> {
        let modality = self.0.text("modality").split(", seed ").next().unwrap_or_default();
        Style { modality, quantity, has_slices: false, has_glass: true }
    }

    /// Adds a brain figure, if one could be drawn. `what` says which values it shows.
    fn figure(
        &self,
        page: &mut Page,
        name: &'a str,
        drawn: Option<Drawn>,
        title: &str,
        what: &str,
    ) {
        let Some(Drawn { svg, notes }) = drawn else { return };
        page.figure(
            &self.name(name),
            Some(svg),
            title,
            &format!("{what} {} {notes}", self.colours(name)),
        );
    }

    /// `figure` is the last part of the figure's name.
    fn colours(&self, figure: &str) -> &'static str {
        match self.quantity() {
            _ if figure == "pattern" => {
                "A red feature tends to be high where the decision value is, and a blue one low."
            }
            "importance" => "An importance has no direction.",
            _ => {
                "Where a feature is red, a higher value raises the decision value; where blue, it lowers it."
            }
        }
    }
}

/// Shows one file of the index, or the maps of one modality. Clusters of untested weights are not
/// shown, since smooth noise has as many.
fn show(
    page: &mut Page,
    results: &Results,
    anatomy: &Anatomy,
    files: &[Record],
) -> Result<(), Error> {
    let (file, source) = (files[0], Source(files[0]));
    let table = || results.table(file.text("file"));
    match file.text("kind") {
        "map" => maps::write(page, results, anatomy, &source, files)?,
        "edges" => features::edges(page, anatomy, &source, &table()?.matching(&[]))?,
        "features" => features::write(page, anatomy, &source, &table()?.matching(&[]))?,
        "regions" | "lei-regions" => ranking::write(page, &source, &table()?.matching(&[])),
        "modalities" => fusion::members(page, &source, &table()?.matching(&[])),
        "difference" => fusion::difference(page, &source, &table()?.matching(&[])),
        "none" => page.paragraph(source.note().unwrap_or_default()),
        _ => {}
    }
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
