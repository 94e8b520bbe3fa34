//! A run may use only the artifacts that it has been given, and those are not evicted.

use std::collections::{BTreeMap, BTreeSet};

use orchestrator_task::{Artifact, Digest, Failure, Level, Provenance, Task};

use crate::scheduler::Requirements;

#[derive(Default)]
pub struct RunArtifacts {
    /// Equal bytes may come from several origins.
    artifacts: BTreeSet<(Digest, u32)>,
    origins: Vec<Provenance>,
    numbers: BTreeMap<Provenance, u32>,
}

impl RunArtifacts {
    pub fn add<'a>(
        &mut self,
        artifacts: impl IntoIterator<Item = &'a Artifact>,
        origin: &Provenance,
    ) {
        let number = self.numbers.get(origin).copied().unwrap_or_else(|| {
            let number = self.origins.len() as u32;
            self.origins.push(origin.clone());
            self.numbers.insert(origin.clone(), number);
            number
        });
        self.artifacts.extend(artifacts.into_iter().map(|artifact| (artifact.digest, number)));
    }

    pub fn digests(&self) -> impl Iterator<Item = Digest> {
        self.artifacts.iter().map(|(digest, _)| *digest)
    }

    pub fn check(&self, artifact: Artifact) -> Result<(), Failure> {
        self.origins(artifact).next().map(drop).ok_or_else(|| not_given(artifact))
    }

    /// Counts the sites behind the inputs, whatever the task says of its outputs.
    pub fn requirements(&self, task: &Task) -> Result<Requirements, Failure> {
        let site = task.placement.site().cloned();
        let mut sees: BTreeSet<_> = site.iter().cloned().collect();
        // At a site, aggregates of other sites are welcome. Elsewhere the parameters may well hold
        // the labels behind them.
        if site.is_none() || task.provenance.level > Level::Aggregate {
            sees.extend(task.provenance.sites.iter().cloned());
        }
        for &input in &task.inputs {
            let is_seen = |origin: &Provenance| {
                origin.level == Level::Aggregate || origin.sites.is_subset(&sees)
            };
            if !self.origins(input).any(is_seen) {
                let origin = self.origins(input).next().ok_or_else(|| not_given(input))?;
                sees.extend(origin.sites.iter().cloned());
            }
        }
        Ok(Requirements { site, sees })
    }

    fn origins(&self, artifact: Artifact) -> impl Iterator<Item = &Provenance> {
        let found = self.artifacts.range((artifact.digest, 0)..=(artifact.digest, u32::MAX));
        found.map(|(_, number)| &self.origins[*number as usize])
    }
}

fn not_given(artifact: Artifact) -> Failure {
    Failure::system(format!(
        "the run names the artifact {}, which it was never given",
        artifact.digest
    ))
}
