//! This module pools the estimates of sites that share nothing else.

use std::collections::HashMap;

use indexmap::IndexSet;
use itertools::Itertools;
use orchestrator_features::{Dataset, FeatureSchema};
use orchestrator_learn::effects::{Pooled, normal_interval};
use orchestrator_learn::stats::Interval;
use orchestrator_model::{SavedSchema, UsedFeatures};
use orchestrator_tables::casefold;
use orchestrator_task::{Failure, Level, Outputs, Provenance, Runner};
use orchestrator_workflow::Workflow;
use serde::{Deserialize, Serialize};

use super::estimates::{AtSite, Overall, entry};
use super::tables::{Tabulate, Test};
use super::tasks::packed;
use super::{Analysis, AnalysisTasks, Found, record};
use crate::anatomy::{self, SpaceFiles};

/// This is all that one site gives to one analysis.
#[derive(Serialize, Deserialize)]
pub struct SiteEffects {
    pub analysis: String,
    pub site: String,
    pub subjects: usize,
    /// These are the indices, in the site's schema, of the features that have an estimate. Each list
    /// below has an entry for each of them.
    pub features: Vec<usize>,
    pub counts: Vec<f64>,
    pub d: Vec<f64>,
    pub errors: Vec<f64>,
}

impl SiteEffects {
    /// Returns the estimates of each site of an analysis, from that site's subjects alone.
    pub async fn of(
        runner: &dyn Runner,
        dataset: &Dataset,
        analysis: &Analysis<'_>,
    ) -> Result<Vec<Self>, Failure> {
        let sites = &analysis.design.subjects.sites;
        let empty = |(code, site): (usize, &String)| Self {
            analysis: analysis.name.to_owned(),
            site: site.clone(),
            subjects: sites.codes.iter().filter(|&&own| own == code).count(),
            features: Vec::new(),
            counts: Vec::new(),
            d: Vec::new(),
            errors: Vec::new(),
        };
        let mut all = sites.names.iter().enumerate().map(empty).collect_vec();
        let mut kept = dataset.kept(&analysis.block.modality).into_iter();
        for [_, by_site] in
            AnalysisTasks::new(runner, dataset, analysis).await?.estimates().await?.as_chunks().0
        {
            let bytes = runner.read(*by_site).await?;
            for (of_feature, feature) in
                bytes.chunks(all.len() * size_of::<AtSite>()).zip(&mut kept)
            {
                for (site, own) in all.iter_mut().enumerate() {
                    let AtSite { subjects, d, error } = entry(of_feature, site);
                    if !d.is_nan() {
                        own.features.push(feature);
                        own.counts.push(subjects);
                        own.d.push(d);
                        own.errors.push(error);
                    }
                }
            }
        }
        Ok(all)
    }
}

/// Pools the estimates that sites gave to the analysis `name`. Each comes with its site's schema.
pub async fn meta_analyse(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    name: &str,
    mut sites: Vec<(&SiteEffects, &FeatureSchema)>,
) -> Result<Found, Failure> {
    sites.sort_by_key(|(own, _)| &own.site);
    let Some(&(_, first)) = sites.first() else { return Ok(Found::default()) };
    // The columns of tables are matched by name, and any other features by their place.
    let mut names = HashMap::new();
    let mut columns = IndexSet::new();
    let mut estimates = Vec::new();
    for (site, (own, schema)) in sites.iter().enumerate() {
        for (place, &feature) in own.features.iter().enumerate() {
            let feature = match schema {
                FeatureSchema::Columns(all) => {
                    let index = columns.insert_full(casefold(&all[feature])).0;
                    names.entry(index).or_insert(&all[feature]);
                    index
                }
                _ => feature,
            };
            estimates.push((
                feature,
                site,
                AtSite { subjects: own.counts[place], d: own.d[place], error: own.errors[place] },
            ));
        }
    }
    let schema = match first {
        FeatureSchema::Columns(_) => {
            SavedSchema::Names((0..columns.len()).map(|index| names[&index].clone()).collect())
        }
        other => anatomy::saved_schema(other),
    };
    let kept = estimates.iter().map(|own| own.0).sorted_unstable().dedup().collect_vec();
    let mut by_site = vec![AtSite::NONE; kept.len() * sites.len()];
    for (feature, site, estimate) in estimates {
        by_site[kept.partition_point(|&other| other < feature) * sites.len() + site] = estimate;
    }
    let overall = by_site.chunks(sites.len()).map(pool).collect_vec();

    let block = &workflow.effects[name];
    let space = SpaceFiles::new(workflow, &block.modality, UsedFeatures::new(schema, &kept));
    let tabulate = Tabulate {
        space,
        sites: sites.iter().map(|(own, _)| own.site.clone()).collect(),
        test: Test::Holm,
    };
    let provenance = Provenance {
        sites: tabulate.sites.iter().map(|site| site.as_str().into()).collect(),
        level: Level::Aggregate,
    };
    let estimates = vec![
        runner.write(packed(&overall), provenance.clone()).await?,
        runner.write(packed(&by_site), provenance).await?,
    ];
    let outputs = tabulate.ask(runner, name, assets, &[], estimates).await?;
    record(runner, name, block, &tabulate, sites.iter().map(|(own, _)| own.subjects).sum(), outputs)
        .await
}

/// No regression has seen all sites, so the pooled estimate and its z stand in for its d and t.
fn pool(sites: &[AtSite]) -> Overall {
    let present = sites.iter().positions(|own| !own.d.is_nan()).collect_vec();
    let pooled_without = |left_out: Option<usize>| {
        let others = present.iter().filter(|&&site| Some(site) != left_out);
        Pooled::of(&others.map(|&site| (sites[site].d, sites[site].error)).collect_vec())
    };
    let Some(all) = pooled_without(None) else { return Overall::none() };
    let z = |own: &Pooled| own.mean / own.error;
    let rests = present.iter().map(|&site| (site, pooled_without(Some(site))));
    let strength =
        |rest: &Option<Pooled>| rest.as_ref().map_or(0.0, |rest| z(rest) * all.mean.signum());
    let weakest =
        rests.min_by(|a, b| strength(&a.1).total_cmp(&strength(&b.1))).filter(|_| sites.len() > 1);
    let rest = weakest.and_then(|(_, rest)| rest);
    let Interval { low, high } = normal_interval(all.mean, all.error);
    Overall {
        subjects: present.iter().map(|&site| sites[site].subjects).sum(),
        t: z(&all),
        p_value: all.p_value(),
        d: all.mean,
        low,
        high,
        weakest_without: weakest.map_or(f64::NAN, |(site, _)| site as f64),
        t_without: rest.as_ref().map_or(f64::NAN, z),
        p_without: rest.map_or(f64::NAN, |rest| rest.p_value()),
        ..Overall::none().with_pooled(Some(all))
    }
}
