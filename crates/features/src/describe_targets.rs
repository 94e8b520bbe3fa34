//! Each target by site, for `orchestrator check`.

use itertools::Itertools;
use orchestrator_learn::stats::describe::{mean, standard_deviation};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::cohort::Subject;
use orchestrator_workflow::data::TargetBlock;

use crate::CohortInventory;
use crate::describe::table;

impl CohortInventory {
    /// Returns a table for each target that the workflow predicts, each after an empty line.
    pub fn describe_targets(&self, workflow: &Workflow) -> String {
        let (asked, subjects) = (workflow.questions(), &self.cohort.subjects);
        let targets = workflow.data.targets.iter().filter(|(name, _)| asked.contains(name));
        let describe = |(name, block): (&String, &TargetBlock)| {
            let sites = subjects
                .chunk_by(|a, b| a.site == b.site)
                .map(|site| row(block, &site[0].site, site));
            let titles = match &block.classes {
                Some(classes) => classes.iter().map(|class| class.0.as_str()).collect(),
                None => vec!["trained on", "mean", "SD", "least", "most"],
            };
            let title = format!("\nTarget {name}: {} in `{}`", block.target().kind(), block.column);
            let rows = sites.chain([row(block, "all", subjects)]).collect();
            table(&title, &[&["site"][..], &titles, &["only scored"]].concat(), 1, rows)
        };
        targets.map(describe).collect()
    }
}

fn row(block: &TargetBlock, name: &str, subjects: &[Subject]) -> Vec<String> {
    let responses = subjects.iter().filter_map(|subject| block.response(subject)).collect_vec();
    let cells = match &block.classes {
        Some(classes) => {
            let sizes = responses.iter().counts_by(|&class| class as usize);
            (0..classes.len())
                .map(|class| sizes.get(&class).unwrap_or(&0).to_string())
                .collect_vec()
        }
        None => {
            let (least, most) = responses.iter().copied().minmax().into_option().unzip();
            let numbers = [mean(&responses), standard_deviation(&responses), least, most];
            let numbers =
                numbers.map(|own| own.map_or("n/a".to_owned(), |own| format!("{own:.2}")));
            [responses.len().to_string()].into_iter().chain(numbers).collect()
        }
    };
    [vec![name.to_owned()], cells, vec![(subjects.len() - responses.len()).to_string()]].concat()
}
