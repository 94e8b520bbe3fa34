//! Some of the operator's own options for `sbatch` change what the launcher must do.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// `sbatch` takes its options from its command line, and then from its environment.
pub struct SbatchOptions {
    pub(super) words: Vec<OsString>,
    environment: BTreeMap<OsString, OsString>,
}

impl SbatchOptions {
    pub fn new(
        words: Vec<OsString>,
        environment: impl Iterator<Item = (OsString, OsString)>,
    ) -> Self {
        Self { words, environment: environment.collect() }
    }

    /// Returns whether they ask for memory in a way that `sbatch` refuses beside `--mem`.
    pub(super) fn request_memory(&self) -> bool {
        self.words.iter().any(|word| word.to_string_lossy().starts_with("--mem-per-"))
            || ["SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU"]
                .into_iter()
                .any(|name| self.variable(name).is_some())
    }

    /// Returns the clusters that jobs go to, if they are not the local one.
    pub(super) fn clusters(&self) -> Option<String> {
        let mut clusters = self.variable("SBATCH_CLUSTERS").or(self.variable("SLURM_CLUSTERS"));
        let mut words = self.words.iter().map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = words.next() {
            let attached = ["--clusters=", "--cluster=", "-M"]
                .into_iter()
                .find_map(|name| word.strip_prefix(name));
            if ["--clusters", "--cluster", "-M"].contains(&word.as_str()) {
                clusters = words.next();
            } else if let Some(list) = attached {
                clusters = Some(list.to_owned());
            }
        }
        clusters
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = self.environment.get(&OsString::from(name)).filter(|value| !value.is_empty());
        value.map(|value| value.to_string_lossy().into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(line: &str, environment: &[(&str, &str)]) -> SbatchOptions {
        let environment = environment.iter().map(|(name, value)| (name.into(), value.into()));
        SbatchOptions::new(line.split(' ').map(Into::into).collect(), environment)
    }

    #[test]
    fn every_spelling_of_the_clusters_is_found() {
        let elsewhere = [("SBATCH_CLUSTERS", "z")];
        for line in
            ["--clusters=a,b", "--clusters a,b", "--cluster=a,b", "-p x -M a,b", "-Mz -Ma,b"]
        {
            assert_eq!(options(line, &elsewhere).clusters().as_deref(), Some("a,b"), "{line}");
        }
        assert_eq!(options("--cluster-constraint=gpu", &[]).clusters(), None);
        assert_eq!(options("-p x", &elsewhere).clusters().as_deref(), Some("z"));
    }

    #[test]
    fn a_request_for_memory_is_found_in_the_options_or_the_environment() {
        assert!(options("--mem-per-cpu 2G", &[]).request_memory());
        assert!(options("-p x", &[("SBATCH_MEM_PER_GPU", "2G")]).request_memory());
        assert!(!options("--mem-bind=local", &[]).request_memory());
    }
}
