use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orchestrator_task::{Artifact, Failure, Share, SiteName, Task};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::{
    Job, Lease, LeaseId, LeaseOutcome, MOST_LOSSES, Offer, Permissions, Requirements, RunId,
    Scheduler, Settled, WorkerId,
};
use crate::tests::toy::task;

const GIB: u64 = 1 << 30;
const SHARES: [Option<Share>; 3] = [None, Some(Share::Features), Some(Share::Aggregates)];

/// Returns the sites whose bits are set.
fn sites(bits: u8) -> BTreeSet<SiteName> {
    (0..3).filter(|bit| bits >> bit & 1 == 1).map(|bit| SiteName(bit.to_string())).collect()
}

fn offer(threads: u32, memory: u64, permissions: Permissions) -> Offer {
    Offer {
        name: "worker".to_owned(),
        version: String::new(),
        permissions,
        threads,
        memory,
        kinds: None,
    }
}

fn job(task: Task) -> Arc<Job> {
    Arc::new(Job { key: Some(task.key()), task, requirements: Requirements::default() })
}

fn slow(number: usize, inputs: &[Artifact]) -> Task {
    Task { cost: 1.0, ..task("fill", number, inputs) }
}

fn start_worker(scheduler: &mut Scheduler<usize>, threads: u32, stored: &[Artifact]) -> WorkerId {
    scheduler.connect(
        offer(threads, GIB, Permissions::Everything),
        stored.iter().map(|artifact| artifact.digest),
    )
}

fn complete(scheduler: &mut Scheduler<usize>, lease: &Lease) {
    scheduler.finish(lease.worker, lease.id, LeaseOutcome::Done(Vec::new())).unwrap();
}

#[derive(Clone, Debug)]
enum Event {
    /// The number decides all about the task, so that equal keys need equal workers.
    Submit {
        run: u64,
        number: u8,
    },
    Cancel {
        run: u64,
    },
    Connect {
        sites: u8,
        share: Option<Share>,
        compute: bool,
        threads: u32,
        gibibytes: u64,
    },
    Drain(Index),
    Disconnect(Index),
    /// A report is on any lease ever granted, and may come from another worker than its own.
    Report {
        lease: Index,
        impostor: Option<Index>,
        outcome: u8,
    },
    Dispatch,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        6 => (0..3u64, 0..48u8).prop_map(|(run, number)| Event::Submit { run, number }),
        1 => (0..3u64).prop_map(|run| Event::Cancel { run }),
        2 => (0..8u8, proptest::sample::select(&SHARES[..]), any::<bool>(), 1..3u32, 1..4u64).prop_map(|(sites, share, compute, threads, gibibytes)| {
            Event::Connect { sites, share, compute, threads, gibibytes }
        }),
        1 => any::<Index>().prop_map(Event::Drain),
        1 => any::<Index>().prop_map(Event::Disconnect),
        8 => (any::<Index>(), proptest::option::weighted(0.1, any::<Index>()), 0..6u8)
            .prop_map(|(lease, impostor, outcome)| Event::Report { lease, impostor, outcome }),
        5 => Just(Event::Dispatch),
    ]
}

/// This holds the scheduler, and an account of what it should be doing that is kept apart from it.
struct World {
    scheduler: Scheduler<usize>,
    tickets: usize,
    /// This has the run and the task of each ticket that is still owed an answer.
    owed: BTreeMap<usize, (RunId, Arc<Job>)>,
    /// Each comes with whether it may be given work.
    workers: Vec<(WorkerId, Offer, bool)>,
    granted: Vec<(LeaseId, WorkerId)>,
    in_force: BTreeMap<LeaseId, Lease>,
}

impl World {
    fn apply(&mut self, event: Event) {
        let pick =
            |index: Index| (!self.workers.is_empty()).then(|| index.index(self.workers.len()));
        match event {
            Event::Submit { run, number } => {
                let sees = sites(number % 8);
                let site = sees.first().filter(|_| number % 3 == 0).cloned();
                let cost = [0.001, 1.0][usize::from(number % 2)];
                let task = Task {
                    memory: u64::from(number % 5) * GIB / 2,
                    cost,
                    ..task("fill", number.into(), &[])
                };
                let key = (number < 40).then(|| task.key());
                let job = Arc::new(Job { task, key, requirements: Requirements { site, sees } });
                self.tickets += 1;
                self.owed.insert(self.tickets, (RunId(run), job.clone()));
                self.scheduler.submit(RunId(run), job, self.tickets);
            }
            Event::Cancel { run } => {
                self.scheduler.cancel(RunId(run));
                self.owed.retain(|_, (owner, _)| owner.0 != run);
            }
            Event::Connect { sites: bits, share, compute, threads, gibibytes } => {
                let offer = offer(
                    threads,
                    gibibytes * GIB,
                    Permissions::Granted { sites: sites(bits), share, compute },
                );
                self.workers.push((
                    self.scheduler.connect(offer.clone(), std::iter::empty()),
                    offer,
                    true,
                ));
            }
            Event::Drain(index) => {
                let Some(index) = pick(index) else { return };
                self.workers[index].2 = false;
                self.scheduler.drain(self.workers[index].0);
            }
            Event::Disconnect(index) => {
                let Some(index) = pick(index) else { return };
                self.workers[index].2 = false;
                let worker = self.workers[index].0;
                self.in_force.retain(|_, lease| lease.worker != worker);
                self.scheduler
                    .disconnect(worker)
                    .into_iter()
                    .for_each(|settled| self.settle(settled, None));
            }
            Event::Report { lease, impostor, outcome } if !self.granted.is_empty() => {
                let (lease, holder) = *lease.get(&self.granted);
                self.report(
                    impostor.and_then(pick).map_or(holder, |index| self.workers[index].0),
                    lease,
                    outcome,
                );
            }
            Event::Report { .. } => {}
            Event::Dispatch => self.dispatch(),
        }
    }

    fn report(&mut self, worker: WorkerId, lease: LeaseId, kind: u8) {
        let outcome = match kind {
            0 => LeaseOutcome::Returned,
            1 => LeaseOutcome::Failed(Failure::system("machine")),
            2 => LeaseOutcome::Failed(Failure::input("input")),
            _ => LeaseOutcome::Done(Vec::new()),
        };
        let settled = self.scheduler.finish(worker, lease, outcome);
        if self.in_force.get(&lease).is_none_or(|lease| lease.worker != worker) {
            return assert!(settled.is_none(), "a stale or foreign answer counted");
        }
        let lease = self.in_force.remove(&lease).unwrap();
        match settled {
            Some(settled) => {
                assert!(kind > 0 && settled.failure.is_some() == (kind < 3));
                self.settle(settled, Some(&lease.job));
            }
            None => assert!(kind < 2, "a result was lost"),
        }
    }

    fn settle(&mut self, settled: Settled<usize>, job: Option<&Job>) {
        for (_, ticket) in settled.waiters {
            let (_, asked) =
                self.owed.remove(&ticket).expect("answered twice, or after its run ended");
            assert!(job.is_none_or(|job| job.task == asked.task));
        }
    }

    fn dispatch(&mut self) {
        for lease in self.scheduler.dispatch() {
            let (_, offer, is_open) =
                self.workers.iter().find(|(id, ..)| *id == lease.worker).unwrap();
            let Permissions::Granted { sites, share, compute } = &offer.permissions else {
                unreachable!()
            };
            let Requirements { site, sees } = &lease.job.requirements;
            assert!(*is_open && (*compute || sees.is_subset(sites)));
            assert!(site.iter().all(|site| share.is_some() && sites.contains(site)));
            assert!(site.is_some() || *share != Some(Share::Aggregates));
            let held = self.in_force.values().filter(|other| other.worker == lease.worker);
            assert!(
                held.chain([&lease]).map(|held| held.job.task.memory).sum::<u64>() <= offer.memory
            );
            let is_double =
                |other: &Lease| other.job.key.is_some() && other.job.key == lease.job.key;
            assert!(!self.in_force.values().any(is_double), "one key has two leases");
            assert!(
                self.owed
                    .values()
                    .any(|(run, job)| *run == lease.run && job.task == lease.job.task)
            );
            self.granted.push((lease.id, lease.worker));
            self.in_force.insert(lease.id, lease);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn in_any_order_of_faults_every_call_is_answered_once(events in proptest::collection::vec(event(), 0..120)) {
        let mut world = World {
            scheduler: Scheduler::new(3),
            tickets: 0,
            owed: BTreeMap::new(),
            workers: Vec::new(),
            granted: Vec::new(),
            in_force: BTreeMap::new(),
        };
        events.into_iter().for_each(|event| world.apply(event));

        world.apply(Event::Connect { sites: 7, share: Some(Share::Features), compute: true, threads: 1, gibibytes: 2 });
        world.dispatch();
        while let Some((lease, worker)) = world.in_force.values().next().map(|lease| (lease.id, lease.worker)) {
            world.report(worker, lease, 5);
            world.dispatch();
        }
        prop_assert!(world.owed.is_empty());
        let Scheduler { jobs, keys, holders, .. } = &world.scheduler;
        prop_assert!(jobs.is_empty() && keys.is_empty() && holders.is_empty());
    }
}

#[test]
fn a_late_run_gets_an_equal_share_of_time_at_once() {
    let mut scheduler = Scheduler::new(3);
    start_worker(&mut scheduler, 1, &[]);
    (0..300).for_each(|number| scheduler.submit(RunId(1), job(slow(number, &[])), 0));
    let mut seconds = [0.0f64; 3];
    for round in 0..100 {
        if round == 50 {
            let quick = (300..600).map(|number| job(Task { cost: 0.25, ..slow(number, &[]) }));
            quick.for_each(|job| scheduler.submit(RunId(2), job, 0));
            seconds = [0.0; 3];
        }
        for lease in scheduler.dispatch() {
            seconds[lease.run.0 as usize] += lease.job.task.cost;
            complete(&mut scheduler, &lease);
        }
    }
    assert!(seconds[1] > 10.0 && (seconds[1] - seconds[2]).abs() <= 1.0, "{seconds:?}");
}

#[test]
fn tasks_go_where_their_inputs_are() {
    let kernels = [1, 2].map(|byte| Artifact::of(&vec![byte; 100_000]));
    let mut scheduler = Scheduler::new(3);
    let workers = kernels.map(|kernel| start_worker(&mut scheduler, 1, &[kernel]));
    (0..60).for_each(|number| {
        scheduler.submit(RunId(1), job(slow(number, &[kernels[1 - number % 2]])), 0)
    });
    for _ in 0..10 {
        for lease in scheduler.dispatch() {
            assert_eq!(lease.worker, workers[usize::from(lease.job.task.inputs[0] == kernels[1])]);
            complete(&mut scheduler, &lease);
        }
    }
}

#[test]
fn small_tasks_do_not_starve_a_large_one() {
    let mut scheduler = Scheduler::new(3);
    start_worker(&mut scheduler, 4, &[]);
    let sized = |number, memory| job(Task { memory, ..slow(number, &[]) });
    for (number, memory) in [1, GIB, 1, 1].into_iter().enumerate() {
        scheduler.submit(RunId(1), sized(number, memory), 0);
    }
    for expected in [&[1][..], &[GIB], &[1, 1]] {
        let leases = scheduler.dispatch();
        assert_eq!(leases.iter().map(|lease| lease.job.task.memory).collect::<Vec<_>>(), expected);
        leases.iter().for_each(|lease| complete(&mut scheduler, lease));
    }
}

#[test]
fn a_failed_task_tries_another_worker() {
    let mut scheduler = Scheduler::new(3);
    let workers = [(); 2].map(|()| start_worker(&mut scheduler, 1, &[]));
    scheduler.submit(RunId(1), job(slow(0, &[])), 0);
    for worker in workers {
        let lease = scheduler.dispatch().remove(0);
        assert_eq!(lease.worker, worker);
        assert!(
            scheduler
                .finish(worker, lease.id, LeaseOutcome::Failed(Failure::system("disk")))
                .is_none()
        );
    }
}

#[test]
fn a_task_that_kills_its_workers_is_given_up_and_the_one_behind_it_is_not() {
    let mut scheduler = Scheduler::new(3);
    (0..2).for_each(|number| scheduler.submit(RunId(1), job(slow(number, &[])), number));
    for loss in 1..=MOST_LOSSES {
        let worker = start_worker(&mut scheduler, 1, &[]);
        assert_eq!(scheduler.dispatch().len(), 2);
        let given_up: Vec<_> =
            scheduler.disconnect(worker).into_iter().flat_map(|settled| settled.waiters).collect();
        assert_eq!(given_up, if loss == MOST_LOSSES { vec![(RunId(1), 0)] } else { vec![] });
    }
}
