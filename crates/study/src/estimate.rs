//! This tells `check` the time, memory and disk that a workflow's analysis will take.

use bytesize::ByteSize;
use orchestrator_features::CohortInventory;
use orchestrator_task::{Failure, Runner};
use orchestrator_workflow::Workflow;

use crate::evaluate::{self, Demand};
use crate::export;
use crate::plan::Experiment;
use crate::results::{learning_curve, unadapted};

/// Fails if this machine is to run the analysis and cannot hold its largest task. A consortium only
/// gets a warning, since a larger worker may yet connect. `others` is the work besides the
/// `experiments`.
pub fn describe(
    runner: &dyn Runner,
    workflow: &Workflow,
    inventory: &CohortInventory,
    experiments: &[Experiment],
    others: Demand,
) -> Result<String, Failure> {
    if experiments.is_empty() && others.seconds == 0.0 {
        return Ok(String::new());
    }
    let further = further_fits(workflow, inventory, experiments);
    let analysis: Demand =
        [evaluate::demand(inventory, experiments), further, others].into_iter().sum();
    let outputs = export::demand(workflow, inventory, experiments);
    let widths = workflow.used_modalities().into_iter().filter_map(|name| inventory.width(&name));
    let features = 4 * inventory.cohort.subjects.len() as u64 * widths.sum::<usize>() as u64;
    let Demand { seconds, memory, largest, disk } =
        [analysis.clone(), outputs.clone()].into_iter().sum();

    let mut text =
        format!("Estimate\n  time: {} on one thread, after extraction", duration(seconds));
    if outputs.seconds >= 1.0 {
        text +=
            &format!("; the saved models and weights take {} of that", duration(outputs.seconds));
    }
    text += &format!("\n  memory: {} for the largest task, {largest}\n", size(memory));
    text += &format!(
        "  disk: {} in the store, of which the features take {}\n",
        size(disk + features),
        size(features)
    );

    let Some(budget) = runner.largest_memory() else { return Ok(text) };
    let excess = |Demand { memory, largest, .. }: &Demand| {
        let whose =
            if runner.sites().is_none() { "the budget is" } else { "the largest worker has" };
        (*memory > budget).then(|| {
            let [memory, budget] = [*memory, budget].map(ByteSize);
            format!("{largest} needs an estimated {memory} of memory, and {whose} {budget}; raise --memory")
        })
    };
    match (excess(&analysis), excess(&outputs)) {
        (Some(excess), _) if runner.sites().is_none() => return Err(Failure::input(excess)),
        (Some(excess), _) => text += &format!("warning: The run will wait, since {excess}.\n"),
        (None, Some(excess)) => {
            text += &format!("warning: A model will not be saved, since {excess}.\n")
        }
        (None, None) => {}
    }
    Ok(text)
}

/// Estimates the unadapted scores and the learning curves. Where the scores will decide which model
/// leads, the first stands for it.
fn further_fits(
    workflow: &Workflow,
    inventory: &CohortInventory,
    experiments: &[Experiment],
) -> Demand {
    let mut demands = Vec::new();
    for models in experiments.chunk_by(|a, b| a.name == b.name) {
        let is_primary = |own: &Experiment| Some(&own.plan.name) == workflow.primary.as_ref();
        let leader = models.iter().position(is_primary).unwrap_or(0);
        demands.push(unadapted::demand(inventory, &models[leader]));
        for (place, model) in models.iter().enumerate() {
            demands.push(learning_curve::demand(inventory, model, place == leader));
        }
    }
    demands.into_iter().sum()
}

/// The estimates are good to a factor of about two, so two digits are enough.
fn rounded(number: f64) -> f64 {
    let unit = 10_f64.powi((number.log10().floor() as i32 - 1).max(0));
    (number / unit).round().max(1.0) * unit
}

fn duration(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    let (length, name) =
        units.into_iter().find(|unit| seconds >= 2.0 * unit.0).unwrap_or((1.0, "s"));
    format!("about {} {name}", rounded((seconds / length).max(1.0)))
}

fn size(bytes: u64) -> String {
    match (bytes as f64 / 1e6).max(1.0) {
        megabytes if megabytes < 995.0 => format!("about {} MB", rounded(megabytes)),
        megabytes => format!("about {} GB", rounded(megabytes) / 1000.0),
    }
}
