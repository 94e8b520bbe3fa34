//! The z-scores as files, with their summaries by subject, by feature and by covariate.

use std::collections::BTreeMap;

use bytes::Bytes;
use itertools::{Itertools, izip};
use orchestrator_features::Dataset;
use orchestrator_learn::stats::describe::quantiles;
use orchestrator_learn::subjects::{Categories, Covariate};
use orchestrator_tables::{Writer, file_name, format_number};
use orchestrator_task::{Artifact, Failure, Level, Outputs, PIECE_MARK, Provenance, Runner};

use super::NormativePlan;
use crate::export::array_header;

/// A z-score is extreme beyond this, as 5 % of a normal distribution is.
const EXTREME: f64 = 1.96;
/// With more features than this, the z-scores are written as an array and not as a table.
const WIDEST_TABLE: usize = 10_000;
/// A numeric covariate is cut at these quantiles, unless it has no more values than there are bands.
const BAND_EDGES: [f64; 4] = [0.2, 0.4, 0.6, 0.8];

/// The sums from which the summary of some z-scores follows.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: usize,
    sum: f64,
    squares: f64,
    below: usize,
    above: usize,
}

impl Tally {
    fn of(z: f64) -> Self {
        let (below, above) = (usize::from(z < -EXTREME), usize::from(z > EXTREME));
        if z.is_nan() {
            Self::default()
        } else {
            Self { count: 1, sum: z, squares: z * z, below, above }
        }
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
        self.below += other.below;
        self.above += other.above;
    }

    fn per_score(&self, total: f64) -> Option<f64> {
        (self.count > 0).then(|| total / self.count as f64)
    }

    /// Ends a row with the columns `mean sd below above`.
    fn end(&self, row: &mut Writer) {
        let n = self.count as f64;
        let sd = (n > 1.0)
            .then(|| ((self.squares - self.sum * self.sum / n).max(0.0) / (n - 1.0)).sqrt());
        let [mean, below, above] =
            [self.sum, self.below as f64, self.above as f64].map(|sum| self.per_score(sum));
        [mean, sd, below, above]
            .into_iter()
            .fold(row, |row, value| row.cell(value.map(rounded)))
            .end_row();
    }
}

/// The z-scores are singles, and no use of them needs more digits than these.
fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4 + 0.0
}

/// Returns the table's files, by their paths in the results folder.
pub(super) async fn write(
    runner: &dyn Runner,
    dataset: &Dataset,
    plan: &NormativePlan<'_>,
    blocks: &[Artifact],
) -> Result<Outputs, Failure> {
    let (all_names, kept) =
        (dataset.schema(&plan.block.modality).names(), dataset.kept(&plan.block.modality));
    let names = kept.iter().map(|&feature| all_names[feature].as_str()).collect_vec();
    let (people, is_wide) = (plan.subjects.len(), names.len() > WIDEST_TABLE);
    let diagnoses = Categories::of(&plan.diagnoses);

    let mut features = Writer::new(["feature", "group", "n", "mean", "sd", "below", "above"]);
    let (mut by_subject, mut scores, mut unread) =
        (vec![Tally::default(); people], Vec::new(), names.iter());
    for &block in blocks {
        let bytes = runner.read(block).await?;
        for (feature, name) in bytes.as_chunks::<4>().0.chunks_exact(people).zip(&mut unread) {
            let feature = feature.iter().map(|&bytes| f32::from_le_bytes(bytes));
            let mut by_diagnosis = vec![Tally::default(); diagnoses.names.len()];
            for (z, subject, &diagnosis) in
                izip!(feature.clone(), &mut by_subject, &diagnoses.codes)
            {
                let own = Tally::of(z.into());
                subject.add(own);
                by_diagnosis[diagnosis].add(own);
            }
            for (diagnosis, tally) in diagnoses.names.iter().zip(by_diagnosis) {
                tally.end(features.cell(name).cell(diagnosis).cell(tally.count));
            }
            scores.extend(feature.filter(|_| !is_wide));
        }
    }

    let mut subjects =
        Writer::new(["site", "id", "group", "fold", "features", "mean", "below", "above"]);
    let mut z =
        Writer::new(["site", "id", "group"].iter().chain(names.iter().filter(|_| !is_wide)));
    for (row, tally) in by_subject.iter().enumerate() {
        let person = &dataset.cohort.subjects[plan.subjects[row]];
        for table in [&mut subjects, &mut z] {
            table.cell(&person.site).cell(&person.id).cell(&plan.diagnoses[row]);
        }
        subjects
            .cell(plan.folds[row] + 1)
            .cell(tally.count)
            .cell(tally.per_score(tally.sum).map(rounded));
        subjects.cell(tally.below).cell(tally.above).end_row();
        let own = scores.iter().skip(row).step_by(people).map(|&z| rounded(z.into()));
        own.fold(&mut z, |z, value| z.cell(Some(value).filter(|value| !value.is_nan()))).end_row();
    }

    let (folder, mut files) = (format!("normative/{}", file_name(plan.name)), Outputs::new());
    // Features follow one another in the blocks, which makes them the pieces of an array in Fortran's order.
    let pieces = blocks.iter().enumerate().filter(|_| is_wide);
    files.extend(
        pieces.map(|(piece, &block)| (format!("{folder}/z.npy{PIECE_MARK}{piece:09}"), block)),
    );
    let z = if is_wide {
        ("z.npy", array_header::<f32>([people, names.len()], true)?)
    } else {
        ("z.tsv", z.finish())
    };
    let summaries = [
        ("subjects.tsv", subjects.finish()),
        ("features.tsv", features.finish()),
        ("summary.tsv", summary(plan, &by_subject)),
    ];
    for (name, bytes) in summaries.into_iter().chain([z]) {
        let provenance = Provenance { sites: plan.sites(), level: Level::Subject };
        files.insert(
            format!("{folder}/{name}"),
            runner.write(Bytes::from(bytes), provenance).await?,
        );
    }
    Ok(files)
}

/// Sums up all z-scores of each diagnosis: as a whole, by site and by each covariate.
fn summary(plan: &NormativePlan, by_subject: &[Tally]) -> Vec<u8> {
    let everyone = Categories::of(plan.subjects.iter().map(|_| "all"));
    let mut columns = vec![("all", everyone), ("site", plan.covariates.sites.clone())];
    columns.extend(
        plan.covariates.covariates.iter().map(|(name, values)| (name.as_str(), levels(values))),
    );
    let mut table = Writer::new(["group", "column", "level", "n", "mean", "sd", "below", "above"]);
    for (column, levels) in columns {
        let mut cells = BTreeMap::<_, (usize, Tally)>::new();
        for (tally, diagnosis, &level) in izip!(by_subject, &plan.diagnoses, &levels.codes) {
            let (people, sum) = cells.entry((diagnosis, level)).or_default();
            *people += usize::from(tally.count > 0);
            sum.add(*tally);
        }
        for ((diagnosis, level), (people, tally)) in cells {
            tally.end(table.cell(diagnosis).cell(column).cell(&levels.names[level]).cell(people));
        }
    }
    table.finish()
}

/// Returns a covariate's categories, or the bands of its numbers in ascending order.
fn levels(covariate: &Covariate) -> Categories {
    let values = match covariate {
        Covariate::Categorical(categories) => return categories.clone(),
        Covariate::Numeric(values) => values,
    };
    let mut edges = values.iter().copied().sorted_by(f64::total_cmp).dedup().collect_vec();
    let is_banded = edges.len() > BAND_EDGES.len() + 1;
    if is_banded {
        edges = quantiles(values, BAND_EDGES).into_iter().flatten().collect();
    }
    let codes = values.iter().map(|value| edges.partition_point(|edge| edge < value)).collect_vec();
    let name = |band: usize| {
        let own =
            values.iter().zip(&codes).filter(|(_, code)| **code == band).map(|(&value, _)| value);
        let (low, high) = own.minmax().into_option().unwrap_or_default();
        // A band's ends are single people's values, so they are given to three digits only.
        let short =
            |value: f64| format!("{value:.2e}").parse().ok().filter(|_| is_banded).unwrap_or(value);
        [low, high].map(|value| format_number(short(value))).iter().dedup().join(" to ")
    };
    Categories { names: (0..=edges.len()).map(name).collect(), codes }
}
