//! A model's features after its steps, as the files of `orchestrator extract --model`.

use std::collections::BTreeMap;

use bytes::Bytes;
use itertools::Itertools;
use orchestrator_features::{self as features, Dataset, FeatureSchema};
use orchestrator_learn::cv::Chosen;
use orchestrator_learn::pipeline;
use orchestrator_learn::split::Sampler;
use orchestrator_learn::step::Step;
use orchestrator_learn::subjects::{Rows, UnseenSite};
use orchestrator_learn::target::Label;
use orchestrator_tables::{Writer, file_name};
use orchestrator_task::kind::{Kind, fetch, output};
use orchestrator_task::{Artifact, Failure, Outputs, PIECE_MARK, Runner, Task};
use orchestrator_workflow::analysis::{Body, Branch, Evaluation, Plan};
use orchestrator_workflow::cohort::SubjectIndex;
use orchestrator_workflow::{Workflow, suggest};

use super::tasks::{OutputFeatures, RESULT, TransformFeatures, VALUES};
use super::{array_header, sites};
use crate::evaluate;
use crate::files::{store, warning_lines};
use crate::plan::{Available, Subcohort, select, subjects_of, undefined_terms};

/// One call of `extract --model`.
struct Export<'a> {
    runner: &'a dyn Runner,
    workflow: &'a Workflow,
    dataset: &'a Dataset,
    /// This is the first that has the model. Without one, it asks the cohort's own question, if any.
    evaluation: Option<&'a Evaluation>,
    maps: bool,
    /// These are the small files, and the arrays' values, each by its path.
    files: BTreeMap<String, Bytes>,
    arrays: Outputs,
    reads_labels: bool,
}

/// Returns the files of the model with this `name`. With `maps`, they include each subject's image.
pub async fn harmonised(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
    name: &str,
    maps: bool,
) -> Result<Outputs, Failure> {
    let known = || workflow.models.keys().chain(workflow.campaigns.keys()).map(String::as_str);
    if !known().contains(name) {
        let (place, remedy) = (workflow.locate(&[]), suggest(name, known()));
        return Err(Failure::input(format!("{place}: there is no [model.{name}]; {remedy}")));
    }
    let plan = Plan::of(workflow, name);
    if plan.is_outside() {
        let place = workflow.locate(&["model", name]);
        return Err(Failure::input(format!(
            "{place}: the model has `predictions`, so it has no steps to apply; name a model that is trained here"
        )));
    }
    let has_model = |evaluation: &&Evaluation| {
        let plans =
            Plan::names(workflow, evaluation).into_iter().map(|model| Plan::of(workflow, model));
        plans
            .into_iter()
            .any(|own| own.name == name || own.learners().iter().any(|own| own.name == name))
    };
    let of_cohort = Evaluation::default();
    let has_classes = workflow.data.questions().iter().any(|(question, _)| question.is_empty());
    let evaluation =
        workflow.evaluations.values().find(has_model).or(has_classes.then_some(&of_cohort));

    let branches = plan.leaves().into_iter().flat_map(|(branches, _)| branches);
    let required = evaluation.into_iter().flat_map(|evaluation| evaluation.require.iter());
    let modalities =
        branches.flat_map(|branch| &branch.modalities).chain(required).cloned().collect_vec();
    let inventory = features::take_inventory(runner, workflow, assets).await?;
    let dataset = &features::extract_only(runner, workflow, inventory, &modalities).await?;
    let (files, arrays) = Default::default();
    let mut export =
        Export { runner, workflow, dataset, evaluation, maps, files, arrays, reads_labels: false };
    for learner in plan.learners().into_iter().unique_by(|learner| &learner.name) {
        export.learner(learner, learner.name == name).await?;
    }

    let everyone = dataset.cohort.indices().collect_vec();
    let excluded =
        [dataset.excluded.clone(), dataset.without_covariates(&plan, &everyone)].concat();
    let Export { mut files, arrays, reads_labels, .. } = export;
    let notice = notice(name, reads_labels);
    files.insert("README.txt".to_owned(), format!("{notice}\n").into());
    files.insert(
        features::WARNINGS_FILE.to_owned(),
        warning_lines(&[&[notice][..], &dataset.warnings].concat()).into(),
    );
    let excluded = excluded.into_iter().sorted().collect_vec();
    files.insert("excluded.tsv".to_owned(), features::excluded_table(&excluded).into());
    files.extend(dataset.files.iter().cloned());
    Ok(store(runner, files, workflow).await?.into_iter().chain(arrays).collect())
}

fn notice(model: &str, reads_labels: bool) -> String {
    let harm = match reads_labels {
        true => {
            "Those steps read the labels, so a classifier can score highly on these features even if they are noise."
        }
        false => {
            "Whoever a later split tests has thus helped to transform the subjects that it trains on."
        }
    };
    format!(
        "These features must not be cross-validated again. The steps of model `{model}` were fitted once, on all its subjects. \
         {harm} To predict, keep the steps in the workflow and run `orchestrator submit`."
    )
}

impl Export<'_> {
    /// Adds the files of each branch of one learner, which `is_whole` if it is the model itself.
    async fn learner(&mut self, plan: &Plan, is_whole: bool) -> Result<(), Failure> {
        let Body::Learner { branches, .. } = &plan.body else { return Ok(()) };
        let (subjects, labels) = self.subjects(plan)?;
        let (train, held): (Vec<_>, Vec<_>) =
            (0..subjects.len()).partition(|&row| labels.get(row).is_none_or(Option::is_some));
        if train.is_empty() {
            let (place, name) = (self.workflow.locate(&["model", &plan.name]), &plan.name);
            return Err(Failure::input(format!(
                "{place}: model `{name}` has no subject to fit its steps on; `orchestrator check` lists who is left out"
            )));
        }
        if let Some(problem) =
            undefined_terms(self.workflow, &self.dataset.cohort, plan, &subjects).next()
        {
            return Err(Failure::input(problem));
        }
        for (branch, steps) in branches.iter().zip(self.steps(plan).await?) {
            let people = subjects_of(&self.dataset.cohort, &subjects, steps.iter());
            let site_of = |row: &usize| people.sites.codes[*row];
            let seen = train.iter().map(site_of).dedup().collect_vec();
            let unseen = held
                .chunk_by(|a, b| site_of(a) == site_of(b))
                .filter(|rows| !seen.contains(&site_of(&rows[0])));
            let unseen = unseen
                .map(|rows| UnseenSite::unlabelled(site_of(&rows[0]), rows.to_vec()))
                .collect();
            let reads_labels = pipeline::reads_labels(&steps);
            self.reads_labels |= reads_labels;
            let (selection, inputs) = select(self.dataset, &branch.modalities, &subjects);
            let is_image =
                |name: &String| matches!(self.dataset.schema(name), FeatureSchema::Image(_));
            let transform = TransformFeatures {
                selection,
                subjects: people,
                steps,
                rows: Rows { train: train.clone(), held: held.clone(), unseen },
                labels: labels.iter().flatten().copied().filter(|_| reads_labels).collect(),
                double: !branch.modalities.iter().all(is_image),
            };
            // A member of an early fusion has the fusion's steps too, so its own name would mislead.
            let stem = match is_whole || branches.len() == 1 {
                true => file_name(&branch.name),
                false => file_name(&format!("{}.{}", plan.name, branch.name)),
            };
            self.branch(&stem, branch, &subjects, transform, inputs).await?;
        }
        Ok(())
    }

    /// Returns the learner's subjects, and the label of each who has one. Without a question there
    /// are no labels at all.
    fn subjects(&self, plan: &Plan) -> Result<(Vec<SubjectIndex>, Vec<Option<Label>>), Failure> {
        if let Some(evaluation) = self.evaluation {
            let Subcohort { subjects, design, responses } =
                Subcohort::whole(self.workflow, self.dataset, evaluation, plan);
            let labels = responses.labels(&design.reference, &Sampler::new(&design).permutation(0));
            let labels = labels
                .into_iter()
                .zip(&design.strata)
                .map(|(label, stratum)| stratum.map(|_| label));
            return Ok((subjects, labels.collect()));
        }
        if let Some(step) =
            plan.steps().find(|&step| pipeline::reads_labels(std::slice::from_ref(step)))
        {
            return Err(Failure::input(format!(
                "{}: the step `{}` reads the labels, but the cohort has none; set `label`, `case` and `control`, or fit the step with `on = \"all\"`",
                self.workflow.locate(&["model", &plan.name, "steps"]),
                step.kind()
            )));
        }
        let everyone = self.dataset.cohort.indices();
        Ok((everyone.filter(|&subject| self.dataset.admits(plan, subject)).collect(), Vec::new()))
    }

    /// Returns each branch's steps with their settings fixed, by tuning if they have several values.
    async fn steps(&self, plan: &Plan) -> Result<Vec<Vec<Step>>, Failure> {
        let (_, space) = plan.leaves()[0];
        let ends = [0.0, 1.0].into_iter().flat_map(|position| space.grid(position).preparations);
        if let Ok(fixed) = ends.map(|preparation| preparation.branches).all_equal_value() {
            return Ok(fixed);
        }
        let found = match self.evaluation.filter(|_| !space.learners.is_empty()) {
            Some(evaluation) => {
                evaluate::whole(self.runner, self.workflow, self.dataset, evaluation, plan).await?
            }
            None => None,
        };
        match found
            .as_ref()
            .and_then(|found| Some(&found.found.folds.first()?.tuning.as_ref()?.chosen))
        {
            Some(Chosen::Candidate { candidate, .. }) => Ok(candidate.preparation.branches.clone()),
            _ => Err(Failure::input(format!(
                "{}: the steps of model `{}` have settings to tune, which takes a learner and an evaluation; give each setting one value",
                self.workflow.locate(&["model", &plan.name, "steps"]),
                plan.name
            ))),
        }
    }

    async fn branch(
        &mut self,
        stem: &str,
        branch: &Branch,
        subjects: &[SubjectIndex],
        transform: TransformFeatures,
        inputs: Vec<Artifact>,
    ) -> Result<(), Failure> {
        let TransformFeatures { selection, steps, double, .. } = &transform;
        let (rows, shape) = (subjects.len(), selection.shape());
        let held: u64 = inputs.iter().map(|input| input.size).sum();
        let task = Task {
            memory: held + pipeline::features_memory(steps, rows, shape),
            cost: pipeline::features_cost(steps, rows, shape),
            ..transform.task(
                format!("the steps of model `{}`", branch.name),
                inputs,
                &sites(self.dataset, subjects.iter().copied()),
            )
        };
        let outputs = self.runner.run(task).await?;
        let (found, values): (OutputFeatures, _) =
            (fetch(self.runner, &outputs, RESULT).await?, output(&outputs, VALUES)?);
        let width = match &found {
            OutputFeatures::Kept(columns) => columns.len(),
            OutputFeatures::Components(count) => *count,
        };
        let header = if *double {
            array_header::<f64>([rows, width], false)
        } else {
            array_header::<f32>([rows, width], false)
        };
        self.files.insert(format!("{stem}.npy"), header?.into());
        self.arrays.insert(format!("{stem}.npy{PIECE_MARK}{:09}", 0), values);
        let people = subjects.iter().map(|&subject| &self.dataset.cohort.subjects[subject]);
        let mut table = Writer::new(["site", "id"]);
        people.clone().for_each(|person| table.row(&[&person.site, &person.id]));
        self.files.insert(format!("{stem}.subjects.tsv"), table.finish().into());
        self.files
            .insert(format!("{stem}.features.tsv"), self.features_table(branch, &found).into());

        let (true, [modality], OutputFeatures::Kept(columns)) =
            (self.maps, &branch.modalities[..], found)
        else {
            return Ok(());
        };
        let (FeatureSchema::Image(layout), kept) =
            (self.dataset.schema(modality), self.dataset.kept(modality))
        else {
            return Ok(());
        };
        let bytes = self.runner.read(values).await?;
        for (person, row) in people.zip(bytes.as_chunks::<4>().0.chunks_exact(width)) {
            let mut whole = vec![f32::NAN; layout.width()];
            columns
                .iter()
                .zip(row)
                .for_each(|(&column, &value)| whole[kept[column]] = f32::from_le_bytes(value));
            let [site, id] = [&person.site, &person.id].map(|name| file_name(name));
            for (ending, map) in layout.map_files(&whole, 0.0) {
                let path = format!("maps/{stem}/{site}/{id}.{ending}");
                let file = BTreeMap::from([(path, Bytes::from(map))]);
                self.arrays.extend(store(self.runner, file, self.workflow).await?);
            }
        }
        Ok(())
    }

    fn features_table(&self, branch: &Branch, features: &OutputFeatures) -> Vec<u8> {
        let mut table;
        match (features, &branch.modalities[..]) {
            (OutputFeatures::Kept(columns), [modality]) => {
                let kept = self.dataset.kept(modality);
                let left = columns.iter().map(|&column| kept[column]).collect_vec();
                return features::features_table(self.dataset.schema(modality), &left);
            }
            (OutputFeatures::Kept(columns), modalities) => {
                let of_modality = |modality| {
                    let (names, kept) =
                        (self.dataset.schema(modality).names(), self.dataset.kept(modality));
                    kept.into_iter().map(move |feature| (names[feature].clone(), modality))
                };
                let all = modalities.iter().map(String::as_str).flat_map(of_modality).collect_vec();
                table = Writer::new(["feature", "modality"]);
                columns.iter().for_each(|&column| table.row(&[&all[column].0, &all[column].1]));
            }
            (OutputFeatures::Components(count), _) => {
                table = Writer::new(["feature"]);
                (1..=*count).for_each(|number| table.row(&[&format!("component {number}")]));
            }
        }
        table.finish()
    }
}
