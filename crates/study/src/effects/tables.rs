//! This task corrects an analysis' p-values, and writes its files.

use bytes::Bytes;
use itertools::Itertools;
use orchestrator_learn::effects::{
    Maxima, NullDistribution, false_discovery_rates, holm, normal_interval,
};
use orchestrator_learn::stats::Interval;
use orchestrator_tables::Writer;
use orchestrator_task::kind::{Kind, decode, encode};
use orchestrator_task::{Failure, Products};
use serde::{Deserialize, Serialize};

use super::estimates::{AtSite, Overall, entry, known};
use super::tasks::{RESULT, cluster_statistic};
use crate::anatomy::{SIGNIFICANT, SpaceFiles, TestedMap};
use crate::results::statistics::Cells;

const HEADER: [&str; 18] = [
    "n",
    "t",
    "p",
    "d",
    "d_low",
    "d_high",
    "p_fdr",
    "p_fwe",
    "meta_d",
    "meta_low",
    "meta_high",
    "i2",
    "p_tfce",
    "p_nbs",
    "r",
    "weakest_without",
    "t_without_site",
    "p_without_site",
];

/// This test decides which features are findings.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Test {
    Fdr,
    MaxT,
    Tfce,
    /// This holds the threshold of |t|.
    Nbs(f32),
    /// Holm's correction stands in where sites share no residuals to permute.
    Holm,
}

impl Test {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fdr => "fdr",
            Self::MaxT => "max-t",
            Self::Tfce => "tfce",
            Self::Nbs(_) => "nbs",
            Self::Holm => "holm",
        }
    }
}

/// The inputs are the space's files, the maxima of the permutations, and the two outputs of each
/// [`Estimate`](super::tasks::Estimate). The outputs are the files by name, and the [`Counts`].
#[derive(Serialize, Deserialize)]
pub struct Tabulate {
    pub space: SpaceFiles,
    pub sites: Vec<String>,
    pub test: Test,
}

/// These count features.
#[derive(Serialize, Deserialize)]
pub struct Counts {
    pub tested: usize,
    pub passing: usize,
    pub passing_fdr: usize,
}

impl Kind for Tabulate {
    const NAME: &'static str = "effect-tables";
    const VERSION: u32 = 4;
}

impl Tabulate {
    pub(super) fn run(self, inputs: &[Bytes]) -> Result<Products, Failure> {
        let (space, inputs) = self.space.open(inputs)?;
        let null: Vec<Maxima> = decode(&inputs[0])?;
        let (mut overall, mut by_site) = (Vec::<Overall>::new(), Vec::new());
        for [of_all, of_sites] in inputs[1..].as_chunks().0 {
            overall.extend(
                (0..of_all.len() / size_of::<Overall>())
                    .map(|feature| entry::<Overall>(of_all, feature)),
            );
            by_site.extend(of_sites.chunks(self.sites.len() * size_of::<AtSite>()));
        }
        let t = overall.iter().map(|own| known(own.t).unwrap_or(0.0) as f32).collect_vec();
        let p_values = overall.iter().map(|own| known(own.p_value)).collect_vec();
        let by_permutation = |statistics: &[f32], maximum: fn(&Maxima) -> f32| {
            let null = NullDistribution::of(null.iter().map(maximum));
            statistics
                .iter()
                .zip(&p_values)
                .map(|(&own, p)| p.and(Some(null.as_ref()?.p_value(own))))
                .collect_vec()
        };
        let by_cluster = |threshold| {
            Ok::<_, Failure>(by_permutation(&cluster_statistic(&space, threshold)?.of(&t), |own| {
                own.cluster
            }))
        };
        let fdr = false_discovery_rates(&p_values);
        let fwe =
            if self.test == Test::Holm { holm(&p_values) } else { by_permutation(&t, |own| own.t) };
        let corrected = match self.test {
            Test::Fdr => fdr.clone(),
            Test::MaxT | Test::Holm => fwe.clone(),
            Test::Tfce => by_cluster(None)?,
            Test::Nbs(threshold) => by_cluster(Some(threshold))?,
        };
        let (is_tfce, is_nbs) = (self.test == Test::Tfce, matches!(self.test, Test::Nbs(_)));

        let cells = |row: &mut Writer, feature: usize| {
            let own = &overall[feature];
            row.cell(known(own.subjects)).cell(known(own.t)).cell(p_values[feature]);
            row.numbers([own.d, own.low, own.high].map(known))
                .cell(fdr[feature])
                .cell(fwe[feature]);
            row.cell(known(own.pooled_d)).cell(known(own.pooled_low)).cell(known(own.pooled_high));
            row.cell(known(own.i2));
            row.cell(corrected[feature].filter(|_| is_tfce))
                .cell(corrected[feature].filter(|_| is_nbs));
            row.cell(known(own.r))
                .cell(known(own.weakest_without).map(|site| &self.sites[site as usize]));
            row.cell(known(own.t_without)).cell(known(own.p_without));
        };
        let passes = |p: &Option<f64>| p.is_some_and(|p| p <= SIGNIFICANT);
        let passing =
            t.iter().zip(&corrected).map(|(&t, p)| if passes(p) { t } else { 0.0 }).collect();
        let map = TestedMap {
            space: &space,
            header: &HEADER,
            cells: &cells,
            passing,
            joins_edges: is_nbs,
        };
        let (mut files, mut listed) = map.tables();

        if ["voxels", "vertices"].contains(&self.space.kind()) {
            let column = |value: fn(&Overall) -> f64| vec![overall.iter().map(value).collect_vec()];
            let at = |site: usize| {
                by_site.iter().map(|sites| entry::<AtSite>(sites, site).d).collect_vec()
            };
            let values = [
                ("t", column(|own| own.t)),
                ("d", column(|own| own.d)),
                ("meta_d", column(|own| own.pooled_d)),
                ("i2", column(|own| own.i2)),
                ("d_by_site", (0..self.sites.len()).map(at).collect()),
            ];
            values
                .into_iter()
                .for_each(|(name, maps)| files.extend(map.map_files(name, &maps, 0.0)));
            let tests = [
                ("p_fdr", &fdr, true),
                ("p_fwe", &fwe, self.test != Test::Fdr),
                ("p_tfce", &corrected, is_tfce),
            ];
            for (name, p_values, _) in tests.into_iter().filter(|test| test.2) {
                files.extend(map.map_files(
                    name,
                    &[p_values.iter().map(|p| p.unwrap_or(1.0)).collect()],
                    1.0,
                ));
            }
        } else {
            let names = self.space.features.schema.names();
            listed = self
                .space
                .features
                .kept()
                .map(|feature| names[feature].clone())
                .enumerate()
                .collect();
        }
        let mut sites = Writer::new(["feature", "site", "n", "d", "d_low", "d_high"]);
        for ((feature, name), (site, site_name)) in
            listed.iter().cartesian_product(self.sites.iter().enumerate())
        {
            let AtSite { subjects, d, error } = entry(by_site[*feature], site);
            let Interval { low, high } = normal_interval(d, error);
            sites.cell(name).cell(site_name).numbers([subjects, d, low, high].map(known)).end_row();
        }
        files.insert("sites.tsv".to_owned(), sites.finish().into());
        let counts = Counts {
            tested: p_values.iter().flatten().count(),
            passing: corrected.iter().filter(|p| passes(p)).count(),
            passing_fdr: fdr.iter().filter(|p| passes(p)).count(),
        };
        files.insert(RESULT.to_owned(), encode(&counts));
        Ok(files)
    }
}
