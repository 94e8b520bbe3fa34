//! What the models rely on: maps, connections, regions, members of a fusion, and their stability.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::Error;
use crate::chart::brain;
use crate::chart::colour::{BLUE, VERMILION, series};
use crate::chart::network::{self, Edge, Node};
use crate::chart::plane::{self, Layer};
use crate::chart::rows::{Mark, Panel, Rows};
use crate::evaluation::Evaluation;
use crate::page::{Page, Table};
use crate::records::Record;
use crate::results::Results;
use crate::text::{capitalised, count, fixed, listed, percent, significant};

const MOST_MODELS: usize = 12;
const TOP_EDGES: usize = 30;
const TOP_FEATURES: usize = 15;
const TOP_ROWS: usize = 10;

pub fn write(page: &mut Page, results: &Results, evaluations: &[Evaluation]) -> Result<(), Error> {
    let index = results.table("weights/index.tsv")?;
    let mut models = IndexMap::<_, Vec<_>>::new();
    for row in index.rows() {
        models.entry((row.text("model"), row.text("contrast"))).or_default().push(row);
    }
    if models.is_empty() {
        return Ok(());
    }
    let mut opening = "Each model was refitted on the whole cohort. A large weight may only cancel \
                       noise; the pattern shows where features vary with the decision. Neither is a test."
        .to_owned();
    if models.len() > MOST_MODELS {
        let best: Vec<&str> =
            evaluations.iter().flat_map(|e| e.ranked()).map(|model| model.name).collect();
        models.sort_by_cached_key(|(name, _), _| {
            best.iter().position(|m| m == name).unwrap_or(usize::MAX)
        });
        // Fusions tend to lead, but only their members have features to show.
        let mut room = [MOST_MODELS / 2, MOST_MODELS / 4];
        models.retain(|_, files| {
            let has_features =
                files.iter().any(|row| ["map", "edges", "features"].contains(&row.text("kind")));
            let left = &mut room[usize::from(!has_features)];
            left.checked_sub(1).map(|fewer| *left = fewer).is_some()
        });
        opening += " Only the best models are shown; `weights/` holds all.";
    }
    page.paragraph(opening);
    for (&(model, contrast), files) in &models {
        page.subheading([model, contrast].iter().filter(|name| !name.is_empty()).join(", "));
        let is_map_of_one = |a: &Record, b: &Record| {
            [a, b].map(|row| row.text("kind")) == ["map"; 2]
                && a.text("modality") == b.text("modality")
        };
        for files in files.chunk_by(is_map_of_one) {
            show(page, results, files)?;
        }
    }
    stability(
        page,
        results,
        models.values().flatten().filter(|row| row.text("kind") == "stability"),
    )
}

/// A figure's or table's file name, and the words for whose it is.
struct Subject<'a> {
    name: [&'a str; 4],
    words: String,
    /// What the file's weights are: `weight`, `vote` or `importance`.
    quantity: &'a str,
    note: String,
}

impl Subject<'_> {
    fn colours(&self) -> &'static str {
        match self.quantity {
            "importance" => "An importance has no direction.",
            _ => "A higher value speaks for a case where red, and for a control where blue.",
        }
    }
}

/// One file of the index, or the maps of one modality.
fn show(page: &mut Page, results: &Results, files: &[Record]) -> Result<(), Error> {
    let file = files[0];
    let [model, modality, kind] = ["model", "modality", "kind"].map(|column| file.text(column));
    let is_own = modality.is_empty() || modality == model;
    let subject = Subject {
        name: [model, file.text("contrast"), if is_own { "" } else { modality }, kind],
        words: if is_own { format!("`{model}`") } else { format!("`{model}` for `{modality}`") },
        quantity: file.text("quantity"),
        note: match file.text("note").trim_end_matches('.') {
            "" => String::new(),
            note => capitalised(note) + ".",
        },
    };
    let draw = match kind {
        "map" => return maps(page, results, &subject, files),
        "edges" => edges,
        "features" => features,
        "regions" => regions,
        "clusters" => clusters,
        "modalities" => members,
        "none" => {
            page.paragraph(subject.note);
            return Ok(());
        }
        _ => return Ok(()),
    };
    draw(page, &subject, &results.table(file.text("file"))?.matching(&[]));
    Ok(())
}

fn maps(
    page: &mut Page,
    results: &Results,
    subject: &Subject,
    files: &[Record],
) -> Result<(), Error> {
    let mut maps = Vec::new();
    // Raw weights favour the voxels that vary least.
    let is_scaled = files.iter().any(|file| file.text("quantity") == "scaled-weight");
    for file in files.iter().filter(|file| !(is_scaled && file.text("quantity") == "weight")) {
        let path = results.folder.join(file.text("file"));
        let volume = orchestrator_imaging::nifti::read(&path)
            .map_err(|source| Error::Map { path, source })?;
        maps.push(brain::Map::new(
            capitalised(&file.text("quantity").replace('-', " ")),
            &volume.grid,
            &volume.values,
        ));
    }
    let notes = format!(
        "Glass-brain projections of the {} of voxels with the greatest magnitude; the rest of the \
         mask is grey. Views are from the right, from behind and from above. {}",
        percent(Some(brain::SHOWN)),
        subject.colours()
    );
    page.figure(&subject.name, brain::draw(&maps)?, &format!("Maps of {}", subject.words), &notes);
    Ok(())
}

/// The `most` rows of greatest magnitude in `column`, strongest first, with their values.
fn strongest<'a>(rows: &[Record<'a>], column: &str, most: usize) -> Vec<(Record<'a>, f64)> {
    let valued =
        rows.iter().filter_map(|&row| Some((row, row.number(column).filter(|v| *v != 0.0)?)));
    valued.k_smallest_by(most, |a, b| b.1.abs().total_cmp(&a.1.abs())).collect()
}

fn edges(page: &mut Page, subject: &Subject, rows: &[Record]) {
    const ENDS: [[&str; 5]; 2] = [
        ["label_2", "region_2", "x_2", "y_2", "z_2"],
        ["label_1", "region_1", "x_1", "y_1", "z_1"],
    ];
    let mut nodes = IndexMap::new();
    for (row, [label, region, axes @ ..]) in rows.iter().cartesian_product(ENDS) {
        nodes.entry(row.text(label)).or_insert_with(|| Node {
            name: row.text(region),
            position: axes.iter().filter_map(|axis| row.number(axis)).collect_array(),
        });
    }
    let between: Vec<_> =
        rows.iter().copied().filter(|row| row.text("label_1") != row.text("label_2")).collect();
    let edge = |(row, weight): (Record, f64)| {
        let ends = ENDS.iter().filter_map(|end| nodes.get_index_of(row.text(end[0])));
        Some(Edge { ends: ends.collect_array()?, weight })
    };
    let edges: Vec<Edge> =
        strongest(&between, "scaled_weight", TOP_EDGES).into_iter().filter_map(edge).collect();
    let svg = network::draw(&nodes.into_values().collect::<Vec<_>>(), &edges);
    let notes = format!(
        "The {} connections that count most; a thicker line counts more. {}",
        edges.len(),
        subject.colours()
    );
    page.figure(&subject.name, svg, &format!("Connections of {}", subject.words), &notes);
}

fn features(page: &mut Page, subject: &Subject, rows: &[Record]) {
    let top = strongest(rows, "scaled_weight", TOP_FEATURES);
    let panel = |column: &str, axis: &str| {
        let bar = |(place, (row, _)): (usize, &(Record, f64))| {
            let value = row.number(column)?;
            Some((place, Mark::Bar(value, if value > 0.0 { VERMILION } else { BLUE })))
        };
        let marks = top.iter().enumerate().filter_map(bar).collect();
        Panel { title: String::new(), axis: capitalised(axis), marks }
    };
    let chart = Rows {
        labels: top.iter().map(|(row, _)| row.text("feature").to_owned()).collect(),
        panels: vec![panel("scaled_weight", subject.quantity), panel("pattern", "pattern")],
        free: true,
        reference: Some(0.0),
        ..Rows::default()
    };
    let notes =
        &format!("The features that count most, as the steps scale them. {}", subject.colours());
    page.figure(&subject.name, chart.draw(), &format!("Features of {}", subject.words), notes);

    let position =
        |row: &Record| ["x", "y", "z"].iter().filter_map(|axis| row.number(axis)).collect_array();
    let Some(positions) = rows.iter().map(position).collect::<Option<Vec<_>>>() else { return };
    let place = |&(row, weight): &(Record, f64)| {
        Some((rows.iter().position(|other| other.text("feature") == row.text("feature"))?, weight))
    };
    let svg = network::draw_regions(&positions, &top.iter().filter_map(place).collect_vec());
    let name = [&subject.name[..], &["brain"]].concat();
    let notes = format!(
        "A larger disc counts more; the outline is that of the regions' centres. {}",
        subject.colours()
    );
    page.figure(
        &name,
        svg,
        &format!("Where the leading features of {} lie", subject.words),
        &notes,
    );
}

fn regions(page: &mut Page, subject: &Subject, rows: &[Record]) {
    let sites = rows.iter().map(|row| row.text("site")).filter(|site| *site != "all").unique();
    let sites: Vec<&str> = sites.collect();
    let shown = if sites.len() <= 9 { &sites[..] } else { &[] };
    let header = ["Region", "Rank", "Mean |weight|"].iter().chain(shown);
    let mut table = Table::new(1, header);
    for overall in rows.iter().filter(|row| row.text("site") == "all").take(TOP_ROWS) {
        let region = overall.text("region");
        let own: Vec<_> = rows.iter().filter(|row| row.text("region") == region).collect();
        let rank = |site: &&str| {
            count(
                own.iter().find(|row| row.text("site") == *site).and_then(|row| row.number("rank")),
            )
        };
        let values = [count(overall.number("rank")), significant(overall.number("importance"))];
        table.row(&[region], values.into_iter().chain(shown.iter().map(rank)));
    }
    let notes = if shown.is_empty() {
        &subject.note
    } else {
        "Under each site stands the region's rank there."
    };
    page.table(&subject.name, table, &format!("Leading regions of {}", subject.words), notes);
}

fn clusters(page: &mut Page, subject: &Subject, rows: &[Record]) {
    let header =
        ["Cluster", "Peak region", "Atlas shares", "Volume (mm³)", "Mean", "Peak", "x", "y", "z"];
    let mut table = Table::new(3, header);
    let signs: (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.number("peak") > Some(0.0));
    for (row, peak) in
        [signs.0, signs.1].iter().flat_map(|rows| strongest(rows, "peak", TOP_ROWS / 2))
    {
        let sizes = [
            fixed(row.number("volume_mm3"), 0),
            significant(row.number("mean")),
            significant(peak),
        ];
        let place = ["x", "y", "z"].map(|axis| fixed(row.number(axis), 0));
        table.row(
            &[row.text("cluster"), row.text("peak_region"), row.text("regions")],
            sizes.into_iter().chain(place),
        );
    }
    let notes = "The clusters of each sign with the highest peaks, whose coordinates are in mm.";
    page.table(&subject.name, table, &format!("Clusters of {}", subject.words), notes);
}

fn members(page: &mut Page, subject: &Subject, rows: &[Record]) {
    if rows.iter().map(|row| row.text("weight")).all_equal() {
        let names = rows.iter().map(|row| format!("`{}`", row.text("member")));
        return page.paragraph(format!("It gives equal weight to {}.", listed(names)));
    }
    let bar =
        |(place, row): (usize, &Record)| Some((place, Mark::Bar(row.number("weight")?, BLUE)));
    let marks = rows.iter().enumerate().filter_map(bar).collect();
    let chart = Rows {
        labels: rows.iter().map(|row| row.text("member").to_owned()).collect(),
        panels: vec![Panel { title: String::new(), axis: "Weight".to_owned(), marks }],
        notes: rows.iter().map(|row| significant(row.number("weight"))).collect(),
        ..Rows::default()
    };
    let title = format!("The weights that {} gives its members", subject.words);
    page.figure(&subject.name, chart.draw(), &title, "");
}

fn stability<'a>(
    page: &mut Page,
    results: &Results,
    files: impl Iterator<Item = &'a Record<'a>>,
) -> Result<(), Error> {
    let mut origins = indexmap::IndexSet::new();
    let mut panels = Vec::new();
    for file in files.take(MOST_MODELS) {
        let table = results.table(file.text("file"))?;
        let rows = table.matching(&[]);
        let Some(first) = rows.first() else { continue };
        let trains = rows.iter().map(|row| row.text("train")).unique().count();
        let origin = if (2..=9).contains(&trains) { "train" } else { "evaluation" };
        let layer = |rows: &[Record]| {
            let (index, _) = origins.insert_full(rows[0].text(origin).to_owned());
            let points =
                rows.iter().filter_map(|row| Some([row.number("pc1")?, row.number("pc2")?]));
            Layer::Dots(points.collect(), series(index))
        };
        let names = ["model", "modality", "contrast"].map(|column| file.text(column));
        panels.push(plane::Panel {
            title: names.into_iter().filter(|name| !name.is_empty()).unique().join(", "),
            axes: [1, 2].map(|n| {
                format!("Component {n} ({})", percent(first.number(&format!("share_{n}"))))
            }),
            covers: vec![[-0.5, -0.5], [0.5, 0.5]],
            layers: rows.chunk_by(|a, b| a.text(origin) == b.text(origin)).map(layer).collect(),
        });
    }
    let legend: Vec<_> =
        origins.into_iter().enumerate().map(|(i, name)| (name, series(i))).collect();
    let notes = "Each point is one fold's weight vector, scaled to unit length, on the first two \
                 principal components of all of them. The closer the points, the stabler the weights. \
                 Colours are the training sites, or else the evaluation.";
    page.subheading("Stability");
    page.figure(
        &["stability"],
        plane::draw(&panels, 1.0, &legend),
        "Stability of the weights",
        notes,
    );
    Ok(())
}
