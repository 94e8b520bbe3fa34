//! This module hands each summed modality to the ledger, which says what features must be withheld.

use std::collections::BTreeSet;

use itertools::Itertools;
use orchestrator_task::Failure;

use super::disclosure::Guard;
use super::ledger::{SummedModality, short_hash};
use super::local_data::LocalData;
use super::release::positions;

impl LocalData<'_> {
    /// Returns, for each modality that has features to withhold, whether each feature may leave.
    pub async fn releasable_features(
        &self,
        guard: &Guard,
    ) -> Result<Vec<(String, Vec<bool>)>, Failure> {
        let (summed, mut all) = (self.summed(), Vec::new());
        let cohort = &self.dataset.cohort;
        let data = self.workflow.data_at(&cohort.subjects[0].site);
        for name in summed.iter().flat_map(|summed| &summed.modalities).collect::<BTreeSet<_>>() {
            let having = self.having(name);
            let loaded = self.load(std::slice::from_ref(name), &having).await?;
            let values = loaded.matrix()?;
            let groups = summed.iter().filter(|summed| summed.modalities.contains(name));
            let lacking = cohort.indices().filter(|subject| !self.dataset.has(name, subject.0));
            // A covariance matrix cannot do without some of its entries.
            let needs_all = self.dataset.schema(name).is_covariances();
            let definition = (data.modalities.get(name), &data.bolds, guard.assets);
            let modality = SummedModality {
                layout: short_hash(&(definition, &loaded.keys)),
                ids: having.iter().map(|&subject| self.id(subject)).collect(),
                values: values.view(),
                groups: groups.map(|own| positions(&having, &own.subjects)).unique().collect(),
                lacking: lacking.map(|subject| self.id(subject)).collect(),
                keeps_constants: needs_all,
            };
            let stays = guard
                .with_entry(|ledger, entry| ledger.releasable(entry, &modality, guard.minimum));
            if !stays.contains(&false) {
                continue;
            }
            if needs_all || !stays.contains(&true) {
                return Err(guard.refuse(format!(
                    "the means of `{name}` would tell of fewer than {} subjects, as too few have or differ in its features; use it only in `within-site` evaluations",
                    guard.minimum
                )));
            }
            all.push((name.clone(), stays));
        }
        Ok(all)
    }
}
