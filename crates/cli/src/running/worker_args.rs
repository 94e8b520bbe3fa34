//! `worker` and `slurm` share these options: the identity, the store and the site's policy.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use clap::ValueEnum;
use orchestrator_cluster::{Capacity, Embedded, Identity, SubmissionFiles};
use orchestrator_features::{DataFolder, Policy};
use orchestrator_study::Package;
use orchestrator_study::StudyExecutor;
use orchestrator_study::federated::{AggregateOnlyExecutor, Engine, Limits};
use orchestrator_study::requests::{Review, Reviewer};
use orchestrator_task::{Executor, Failure, Share, SiteName};

use super::machine::DEFAULT_STORE_LIMIT;
use super::run_args::{check_folder, state_folder};
use super::runtime::IdentityArgs;

/// These options say whom a worker works for, and with what data.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct WorkerArgs {
    #[command(flatten)]
    pub caller: IdentityArgs,
    /// For inputs, outputs and the log of all that was sent. Workers may share it, on NFS too.
    #[arg(long, value_name = "DIR")]
    pub store: PathBuf,
    /// The size past which the least recently used files are evicted.
    #[arg(long, value_name = "SIZE", default_value_t = DEFAULT_STORE_LIMIT)]
    pub store_limit: ByteSize,
    /// The site's data. Nothing outside it is read.
    #[arg(long, value_name = "DIR", requires = "share", help_heading = SITE)]
    data: Option<PathBuf>,
    /// What may leave the site.
    #[arg(long, value_name = "WHAT", requires = "data", help_heading = SITE)]
    share: Option<Sharing>,
    /// Read only files that match, such as 'derivatives/**'; may be repeated [default: all].
    #[arg(long, value_name = "GLOB", requires = "data", help_heading = SITE)]
    allow_path: Vec<String>,
    /// Let only matching columns of any table leave; may be repeated [default: those a workflow uses].
    #[arg(long, value_name = "GLOB", requires = "data", help_heading = SITE)]
    allow_column: Vec<String>,
    /// Extract only this kind of modality, such as connectivity; may be repeated [default: all].
    #[arg(long, value_name = "KIND", requires = "data", help_heading = SITE)]
    allow_measure: Vec<String>,
    /// Follow links out of --data into this folder; may be repeated.
    #[arg(long, value_name = "DIR", requires = "data", help_heading = SITE)]
    allow_link: Vec<PathBuf>,
    /// Let raw anatomical scans leave as voxels, although a face can be rebuilt from them.
    #[arg(long, requires = "data", help_heading = SITE)]
    allow_anatomical: bool,
    /// With `--share aggregates`, the fewest subjects that a number may stand for [default: 5].
    #[arg(long, value_name = "N", requires = "data", help_heading = SITE, value_parser = clap::value_parser!(u32).range(2..))]
    min_subjects: Option<u32>,
    /// With `--share aggregates`, how many feature-length vectors may ever leave [default: a quarter of the subjects].
    #[arg(long, value_name = "N", requires = "data", help_heading = SITE)]
    vector_budget: Option<u32>,
    /// Which requests wait for `orchestrator approve` [default: changes with `--share aggregates`, else none].
    #[arg(long, value_name = "WHICH", requires = "data", help_heading = SITE)]
    review: Option<Reviewing>,
    /// With `--share aggregates`, start afresh although this ledger, which the refusal names, is lost; may be repeated.
    #[arg(long, value_name = "MARK", requires = "data", help_heading = SITE)]
    replace_ledger: Vec<String>,
}

const SITE: &str = "Site data";

#[derive(Clone, Copy, ValueEnum)]
enum Sharing {
    /// Each subject's features, and the cohort columns that a workflow uses.
    Features,
    /// Nothing about a single subject.
    Aggregates,
}

#[derive(Clone, Copy, ValueEnum)]
enum Reviewing {
    /// No request waits.
    None,
    /// Those that choose or label their people in a new way, except the site's first.
    Changes,
    /// Every request waits.
    All,
}

impl WorkerArgs {
    pub fn share(&self) -> Option<Share> {
        self.share.map(|sharing| match sharing {
            Sharing::Features => Share::Features,
            Sharing::Aggregates => Share::Aggregates,
        })
    }

    pub fn executor(&self, data: Option<DataFolder>, capacity: Capacity) -> Arc<dyn Executor> {
        let (share, inner, usual): (_, Arc<dyn Executor>, _) = match (self.share(), data) {
            (None, data) => return Arc::new(StudyExecutor { data }),
            (Some(share @ Share::Aggregates), Some(data)) => {
                (share, Arc::new(self.aggregate_only_executor(data, capacity)), Review::Changes)
            }
            (Some(share), data) => (share, Arc::new(StudyExecutor { data }), Review::None),
        };
        let review = self.review.map_or(usual, |reviewing| match reviewing {
            Reviewing::None => Review::None,
            Reviewing::Changes => Review::Changes,
            Reviewing::All => Review::All,
        });
        Arc::new(Reviewer::new(inner, &self.store, share, review))
    }

    fn aggregate_only_executor(
        &self,
        data: DataFolder,
        capacity: Capacity,
    ) -> AggregateOnlyExecutor {
        let limits = Limits {
            minimum: self.min_subjects.unwrap_or(5) as usize,
            budget: self.vector_budget.map(|budget| budget as usize),
            replaced_ledgers: self.replace_ledger.clone(),
        };
        let store_limit = self.store_limit.0;
        let engine: Engine =
            Box::new(move |store, driver, executor, Package { name, request, assets }| {
                let embedded =
                    Embedded { store: store.to_owned(), store_limit, capacity, driver, executor };
                Ok(embedded.run(SubmissionFiles { name, request, assets }, |_| ())?)
            });
        AggregateOnlyExecutor::new(data, &self.store, limits, engine)
    }

    /// Checks that the identity and the options go together.
    pub fn open(&self) -> Result<(Identity, Option<DataFolder>), Failure> {
        let identity = Identity::load(&self.caller.identity)?;
        let file = self.caller.identity.display();
        let sites: Vec<_> = identity.grants.sites.iter().cloned().map(SiteName).collect();
        let Some((root, share)) = self.data.clone().zip(self.share()) else {
            if !sites.is_empty() || identity.grants.compute {
                return Ok((identity, None));
            }
            return Err(Failure::input(format!(
                "{file} is no worker's; ask for an invitation with --site or --compute"
            )));
        };
        if sites.is_empty() {
            return Err(Failure::input(format!(
                "{file} holds no site, so it takes no --data; ask for an invitation with --site"
            )));
        }
        let has_limits = self.min_subjects.or(self.vector_budget).is_some();
        if share == Share::Features && (has_limits || !self.replace_ledger.is_empty()) {
            return Err(Failure::input(
                "--min-subjects, --vector-budget and --replace-ledger apply only to --share aggregates; remove them",
            ));
        }
        check_folder("--data", &root)?;
        self.allow_link.iter().try_for_each(|folder| check_folder("--allow-link", folder))?;
        let mut readable = std::iter::once(&root).chain(&self.allow_link);
        if let Some(folder) = readable.find(|folder| lies_in(identity.path(), folder)) {
            let folder = folder.display();
            return Err(Failure::input(format!(
                "{file} holds a private key, and workflows can read {folder}; move it elsewhere"
            )));
        }
        let policy = Policy {
            sites,
            share,
            linked_folders: self.allow_link.clone(),
            paths: self.allow_path.clone(),
            columns: self.allow_column.clone(),
            measures: self.allow_measure.clone(),
            allow_anatomical: self.allow_anatomical,
            is_own_run: false,
        };
        Ok((
            identity,
            Some(DataFolder { root, state: state_folder(&self.store), policy: Some(policy) }),
        ))
    }

    /// Returns the same options for a worker that starts in another folder.
    pub fn arguments(&self) -> std::io::Result<Vec<OsString>> {
        // Taking it apart makes a new option a compile error here, not a restriction lost.
        let Self {
            caller,
            store,
            store_limit,
            data,
            share,
            allow_path,
            allow_column,
            allow_measure,
            allow_link,
            allow_anatomical,
            min_subjects,
            vector_budget,
            review,
            replace_ledger,
        } = self;
        let mut arguments: Vec<OsString> = vec![format!("--store-limit={}", store_limit.0).into()];
        let paths = [("--identity", &caller.identity), ("--store", store)].into_iter();
        let paths = paths.chain(data.iter().map(|folder| ("--data", folder)));
        for (option, path) in paths.chain(allow_link.iter().map(|folder| ("--allow-link", folder)))
        {
            arguments.extend([option.into(), std::path::absolute(path)?.into()]);
        }
        for (option, values) in
            [("path", allow_path), ("column", allow_column), ("measure", allow_measure)]
        {
            arguments.extend(values.iter().map(|value| format!("--allow-{option}={value}").into()));
        }
        let share = share.as_ref().and_then(ValueEnum::to_possible_value);
        arguments.extend(share.map(|share| format!("--share={}", share.get_name()).into()));
        let review = review.as_ref().and_then(ValueEnum::to_possible_value);
        arguments.extend(review.map(|review| format!("--review={}", review.get_name()).into()));
        arguments
            .extend(replace_ledger.iter().map(|mark| format!("--replace-ledger={mark}").into()));
        arguments.extend(allow_anatomical.then(|| "--allow-anatomical".into()));
        for (option, value) in [("min-subjects", min_subjects), ("vector-budget", vector_budget)] {
            arguments.extend(value.map(|value| format!("--{option}={value}").into()));
        }
        Ok(arguments)
    }
}

fn lies_in(file: &Path, folder: &Path) -> bool {
    file.canonicalize()
        .is_ok_and(|file| folder.canonicalize().is_ok_and(|folder| file.starts_with(folder)))
}
