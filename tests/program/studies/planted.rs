//! Checks that a model's weights point to the regions in which an effect was planted.

use super::Trial;

impl Trial {
    /// With k planted regions, returns the share of them that are among the model's top k regions.
    pub(super) fn share_heading_the_ranking(&self, model: &str, modality: &str) -> f64 {
        let planted = self.planted(modality);
        let ranking =
            self.rows(&format!("weights/{model}/{modality}.regions.tsv"), &[("site", "all")]);
        let head = &ranking[..planted.len()];
        head.iter().filter(|row| planted.contains(&row["region"])).count() as f64
            / planted.len() as f64
    }

    /// Asserts that the `[effects.*]` block named after `modality` finds at least half of the planted
    /// regions, and that its strongest finding lies in one.
    #[track_caller]
    pub(super) fn assert_effects_find_the_planted(&self, modality: &str) {
        let (planted, folder) = (self.planted(modality), format!("effects/{modality}"));
        let findings = self.rows(&format!("{folder}/findings.tsv"), &[]);
        let mut places: Vec<String> =
            findings.iter().map(|row| format!("{} {}", row["feature"], row["regions"])).collect();
        let edges = self.rows(&format!("{folder}/features.tsv"), &[]).into_iter();
        let edges = edges.filter(|row| row["p_nbs"].parse().is_ok_and(|p: f64| p <= 0.05));
        places.extend(edges.map(|row| row["feature"].clone()));
        let found =
            planted.iter().filter(|region| places.iter().any(|place| place.contains(*region)));
        assert!(2 * found.count() >= planted.len(), "{modality}: {planted:?} in {places:?}");
        assert!(
            planted.iter().any(|region| places[0].contains(region)),
            "{modality}: {}",
            places[0]
        );
    }

    #[track_caller]
    pub(super) fn assert_largest_cluster_is_planted(&self, model: &str, modality: &str) {
        let largest = &self.rows(&format!("weights/{model}/{modality}.clusters.tsv"), &[])[0];
        assert!(self.planted(modality).contains(&largest["peak_region"]), "{largest:?}");
    }

    /// Asserts that each of the k planted regions overlaps one of the k largest clusters of the
    /// pattern. This need not hold for the weights, which under a hard margin also fit the noise of
    /// single voxels.
    #[track_caller]
    pub(super) fn assert_clusters_hold_the_planted(&self, model: &str, modality: &str) {
        let planted = self.planted(modality);
        let clusters = self.rows(&format!("weights/{model}/{modality}.pattern-clusters.tsv"), &[]);
        let largest: Vec<_> =
            clusters.iter().take(planted.len()).map(|it| &it["regions"]).collect();
        for region in &planted {
            let holds = |regions: &&String| regions.contains(&format!("% {region}"));
            assert!(largest.iter().any(holds), "{modality}: no {region} in {largest:?}");
        }
    }
}
