//! The real index, cycle and executor under seeded faults. `THORQ_FAULTS` says how many, and
//! `THORQ_SEED` gives the first seed.
//!
//! Each seed is a cluster that is kept full, so that any room that is let go is taken. Storms of
//! faults take turns with calms, at the end of which every gang must be whole. With an even seed the pool
//! preempts.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::catch_unwind;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use thorq_crds::api::alias;
use thorq_engine::job::JobId;
use thorq_engine::shares::Ledger;
use thorq_policy::ProjectId;

use super::preemption::{preempting_pool, victims};
use super::run_number;
use super::stand_ins::{
    Fate, Owner, Replica, Watch, Wish, World, cpus_of, is_finished, is_live, job_of, node_of, resource,
};
use crate::index::instant;
use crate::messages::Message;
use crate::writes::Write;

const STORMS: u32 = 5;
const FAULTS_IN_A_STORM: u32 = 20;
const TICK: SignedDuration = SignedDuration::from_millis(250);
/// Longer than the longest back-off, and the silence that a start waits out.
const CALM_SECONDS: i64 = 180;
/// Far longer than a job runs, so that repairs never lapse.
const WALLTIME: i64 = 10 * 3600;
/// A job that was stopped in a loop would pass this within one calm.
const MOST_PREEMPTIONS: u32 = 12;
const POLICIES: [&str; 3] = ["EASY_BACKFILL", "ADAPTIVE_BACKFILL", "CONSERVATIVE_BACKFILL_BASELINE"];

/// So many of [`FAULTS`] are done to jobs and nodes. The rest are done to thorq.
const FAULTS_OF_JOBS: usize = 5;
const FAULTS: [fn(&mut Trial); 14] = [
    |trial| trial.lose_pods(1),
    |trial| trial.lose_pods(9),
    Trial::delete_a_waiting_pod,
    Trial::suspend_or_delete_a_job,
    Trial::drain_a_node,
    |trial| trial.any_watch().late_until = trial.soon(),
    |trial| trial.any_watch().repeats += 5,
    |trial| {
        let until = trial.soon();
        trial.world.replicas[0].break_watches(until, trial.world.now);
    },
    |trial| trial.spoil_writes(Fate::Refused),
    |trial| trial.spoil_writes(Fate::Lost),
    |trial| trial.spoil_writes(Fate::AnswerLost),
    |trial| trial.world.restart_scheduler(),
    |trial| trial.change_leader(true),
    |trial| trial.change_leader(false),
];

struct Trial {
    world: World,
    rng: Rng,
    submitted: u32,
    /// When the first replica's kube-scheduler will get the lease.
    leads_from: Option<Timestamp>,
    writes_spoiled_until: Timestamp,
    /// The project's usage, as the pods on the nodes show it.
    true_usage: Ledger,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let reasons = if seed.is_multiple_of(2) { "reasons: [Priority, Ownership, ShortJobs]" } else { "" };
        let site = preempting_pool(rng.choice(POLICIES).unwrap(), reasons, &[8; 6])
            + &resource("ProjectShare", "s", "namespaces: [ns]")
            + &resource("ProjectShare", "o", "namespaces: [o], quotas: [{resource: cpu, owned: 16}]");
        let mut world = World::new(&site);
        world.replicas.push(Replica::start(&world.api, world.now));
        let true_usage = Ledger { at: world.now.as_duration().as_secs_f64(), ..Ledger::default() };
        Self { world, rng, submitted: 0, leads_from: None, writes_spoiled_until: Timestamp::MIN, true_usage }
    }

    fn run(&mut self) {
        for _ in 0..STORMS {
            for _ in 0..FAULTS_IN_A_STORM {
                self.keep_the_cluster_busy();
                FAULTS[self.rng.usize(..FAULTS.len())](self);
                for _ in 0..self.rng.u32(..6) {
                    // Few writes at a time, so that faults fall in the middle of starts.
                    let writes = self.rng.usize(1..6);
                    self.tick(TICK, writes);
                }
            }
            self.calm();
            self.check_gangs_are_whole();
            self.check_no_job_is_lost();
            self.check_usage();
            self.check_preemptions_have_ended();
        }
        self.world.run_to_the_end();
        let left: Vec<_> = self.world.controllers.unfinished.iter().map(|job| &job.wish.name).collect();
        assert!(left.is_empty(), "{left:?} never finished");
    }

    /// One job asks for two of six full nodes, in a storm of faults that are done to thorq alone.
    fn run_one_preemption(&mut self) {
        for (name, waits_suspended) in
            ["a", "b", "c", "d", "e", "f"].into_iter().zip([true, false].into_iter().cycle())
        {
            let victim = Wish::job(name, 1, 8, WALLTIME).at("low").preemptible();
            self.world.submit(Wish { waits_suspended, ..victim });
            self.world.run_for(100);
        }
        let (asker, first_binding) = (Wish::job("asker", 2, 8, 600), self.world.api.bindings.len());
        self.world.submit(match self.rng.u32(..3) {
            0 => asker.at("highest"),
            1 => asker.at("highest").suspended(),
            _ => asker.at("lowest").by("owner", "o"),
        });
        for _ in 0..FAULTS_IN_A_STORM / 2 {
            FAULTS[self.rng.usize(FAULTS_OF_JOBS..FAULTS.len())](self);
            for _ in 0..self.rng.u32(..12) {
                self.tick(TICK, 1);
            }
        }
        self.calm();
        self.world.run_for(600);
        let mut bound: Vec<_> =
            self.world.api.bindings[first_binding..].iter().map(|(_, pod)| job_of(pod)).collect();
        // The victims start together, in either order.
        bound.get_mut(2..).unwrap_or_default().sort_unstable();
        assert_eq!((victims(&self.world), bound), (vec!["e", "f"], vec!["asker", "asker", "e", "f"]));
    }

    fn soon(&mut self) -> Timestamp {
        self.world.now + SignedDuration::from_millis(self.rng.i64(100..8000))
    }

    fn tick(&mut self, length: SignedDuration, most_writes: usize) {
        let now = self.world.now;
        if self.leads_from.take_if(|from| *from <= now).is_some() {
            // A lease takes longer to change hands than a watch that has not broken is behind.
            self.world.replicas[0].watches.iter_mut().for_each(|watch| watch.late_until = now);
            self.world.turn(0);
            self.world.replicas[0].planner.handle(Message::Leading(true), now);
        }
        if self.writes_spoiled_until <= now {
            self.world.fate = Box::new(|_| Fate::Arrives);
        }
        self.world.turn(most_writes);
        self.check_one_run_at_a_time();
        self.true_usage.usage = self.cpus_in_use();
        self.world.now += length;
        self.true_usage.advance(self.world.now.as_duration().as_secs_f64(), Replica::WINDOW);
    }

    /// By the project `s`: its pods on nodes, and the slots that are kept for its pods to come.
    fn cpus_in_use(&self) -> f64 {
        let api = &self.world.api;
        let pods = api.pods.values().filter(|pod| node_of(pod).is_some() && !is_finished(pod));
        let of_pods: i64 =
            pods.filter(|pod| pod.metadata.namespace.as_deref() == Some("ns")).map(cpus_of).sum();
        // The stamps on jobs cannot say which slots are kept, since the write that removes one may be lost.
        let kept = self.world.replicas[0].planner.jobs_with_empty_slots();
        let of_slots = |(name, empty): (&str, u32)| {
            let job = self.world.controllers.unfinished.iter().find(|job| job.wish.name == name)?;
            (job.wish.namespace == "ns").then_some(empty * job.wish.cpus)
        };
        let of_slots: u32 = kept.filter_map(of_slots).sum();
        (of_pods + i64::from(of_slots)) as f64
    }

    fn calm(&mut self) {
        let api = &mut self.world.api;
        api.nodes.keys().cloned().collect::<Vec<_>>().iter().for_each(|node| api.set_cordoned(node, false));
        let held: Vec<_> = api.jobs.keys().filter(|job| api.is_held(job)).cloned().collect();
        held.iter().for_each(|job| api.set_suspended(job, false));
        for _ in 0..CALM_SECONDS {
            self.tick(SignedDuration::from_secs(1), usize::MAX);
        }
        self.world.settle();
    }

    /// Submits jobs until many wait, and now and then lets one end, so that starts are under way.
    fn keep_the_cluster_busy(&mut self) {
        while self.world.controllers.unfinished.len() < 14 {
            self.submitted += 1;
            let (pods, cpus) = (self.rng.u32(1..=4), self.rng.choice([2, 4, 8]).unwrap());
            let wish = Wish::job(&format!("job{}", self.submitted), pods, cpus, WALLTIME);
            let mut wish = Wish { runtime: self.rng.i64(300..1500), ..wish };
            match self.rng.u32(..8) {
                0 => wish.completions += 3,
                1 => wish.owner = Owner::Other,
                2 => wish = Wish { completions: pods + 3, ..wish.suspended() },
                3 => wish = wish.suspended(),
                4 => wish = wish.in_stages(self.rng.u32(..pods)),
                5 => wish = Wish::job(&wish.name, 1, cpus, 300),
                6 => wish = wish.by("owner", "o"),
                _ => {}
            }
            if !self.submitted.is_multiple_of(4) {
                wish = wish.preemptible();
            }
            wish.is_waived = wish.owner == Owner::Job && self.submitted.is_multiple_of(3);
            self.world.submit(wish.at(self.rng.choice(["lowest", "medium", "highest"]).unwrap()));
        }
        if self.rng.u32(..3) == 0 {
            self.let_a_job_succeed();
        }
    }

    /// A gang's members need each other, so none of them succeeds while one is missing.
    fn let_a_job_succeed(&mut self) {
        let pods = self.running_pods_of_a_job();
        let Some(name) = pods.first().map(|pod| job_of(&self.world.api.pods[pod])) else { return };
        let job = self.world.controllers.unfinished.iter().find(|job| job.wish.name == name);
        if job.is_some_and(|job| {
            job.wish.is_sweep() || pods.len() as u32 == job.wish.completions - job.succeeded
        }) {
            pods.iter().for_each(|pod| self.world.api.end_pod(pod, "Succeeded"));
        }
    }

    fn any_pod(&mut self, is_bound: bool) -> Option<String> {
        let pods =
            self.world.api.pods.iter().filter(|(_, pod)| is_live(pod) && node_of(pod).is_some() == is_bound);
        self.rng.choice(pods.map(|(name, _)| name.clone()).collect::<Vec<_>>())
    }

    fn running_pods_of_a_job(&mut self) -> Vec<String> {
        let Some(pod) = self.any_pod(true) else { return Vec::new() };
        self.world.running(job_of(&self.world.api.pods[&pod])).into_iter().map(|(pod, _)| pod).collect()
    }

    fn any_watch(&mut self) -> &mut Watch {
        &mut self.world.replicas[self.rng.usize(..2)].watches[self.rng.usize(..2)]
    }

    fn lose_pods(&mut self, most: usize) {
        for pod in self.running_pods_of_a_job().iter().take(most) {
            match self.rng.u32(..3) {
                0 => self.world.api.end_pod(pod, "Failed"),
                1 => self.world.api.evict_pod(pod, self.rng.i64(1..30), self.world.now),
                _ => self.world.api.remove_pod(pod),
            }
        }
    }

    fn delete_a_waiting_pod(&mut self) {
        let planned = self.world.writes.iter().find_map(|write| match write {
            Write::Pod(write) => Some(write.pod.key.name.to_string()),
            _ => None,
        });
        let is_waiting =
            |name: &String| self.world.api.pods.get(name).is_some_and(|pod| node_of(pod).is_none());
        if let Some(pod) = planned.filter(is_waiting).or_else(|| self.any_pod(false)) {
            self.world.api.remove_pod(&pod);
        }
    }

    fn suspend_or_delete_a_job(&mut self) {
        let jobs = self.world.controllers.unfinished.iter().map(|job| job.wish.name.clone());
        let jobs: Vec<_> = jobs.filter(|job| self.world.api.jobs.contains_key(job)).collect();
        match (self.rng.choice(jobs), self.rng.u32(..4)) {
            (Some(job), 0) => self.world.api.remove_job(&job),
            (Some(job), nth) => self.world.api.set_suspended(&job, nth > 1),
            (None, _) => {}
        }
    }

    fn drain_a_node(&mut self) {
        let node = format!("n{}", self.rng.u32(1..=6));
        let api = &mut self.world.api;
        api.set_cordoned(&node, self.rng.bool());
        let pods = api.pods.iter().filter(|(_, pod)| node_of(pod) == Some(&node) && is_live(pod));
        for pod in pods.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            api.evict_pod(&pod, 5, self.world.now);
        }
    }

    /// Half of the writes to pods and jobs meet this fate for a while. The writer repeats all others until
    /// they arrive.
    fn spoil_writes(&mut self, fate: Fate) {
        let mut rng = self.rng.fork();
        self.world.fate = Box::new(move |write| {
            if matches!(write, Write::Pod(_) | Write::Job(_)) && rng.bool() { fate } else { Fate::Arrives }
        });
        self.writes_spoiled_until = self.soon();
    }

    /// The leader is killed, or loses its lease. A few of its writes still arrive.
    fn change_leader(&mut self, is_killed: bool) {
        let now = self.world.now;
        self.world.replicas[0].planner.handle(Message::Leading(false), now);
        (0..self.rng.u32(..4)).for_each(|_| self.world.carry_out_a_write());
        self.world.writes.clear();
        self.world.restart_scheduler();
        if is_killed {
            self.world.turn(0);
            self.world.replicas[0] = Replica::start(&self.world.api, now);
        }
        if self.rng.bool() {
            self.world.replicas.swap(0, 1);
        }
        self.leads_from = Some(self.soon());
    }

    fn check_one_run_at_a_time(&self) {
        let mut runs: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
        for pod in self.world.api.pods.values().filter(|pod| node_of(pod).is_some() && is_live(pod)) {
            runs.entry(job_of(pod)).or_default().insert(run_number(pod));
        }
        assert!(runs.values().all(|numbers| numbers.len() == 1), "a job is in two runs at once: {runs:?}");
    }

    fn check_gangs_are_whole(&self) {
        for job in self.world.controllers.unfinished.iter().filter(|job| !job.wish.is_sweep()) {
            let (name, running) = (&job.wish.name, self.world.running(&job.wish.name).len() as u32);
            let remaining = job.wish.completions - job.succeeded;
            assert!(
                [0, remaining].contains(&running),
                "{name} is split: {running} of its {remaining} pods run"
            );
        }
    }

    /// After a calm, no job awaits room, no victim is still on its way out, and none is stopped in a loop.
    fn check_preemptions_have_ended(&mut self) {
        let copy = self.world.replicas[0].planner.copy_state(&[], self.world.now);
        let now = instant(self.world.now);
        for (id, job) in copy.state.jobs() {
            let (is_leaving, awaits_room) =
                (job.is_being_preempted(now), job.awaited_room().next().is_some());
            let times = job.observed.preempted.map_or(0, |last| last.times);
            // A job that ends may let another preempt at any time, and that takes a moment.
            let is_recent = |victim: &JobId| {
                let last = copy.state.job(*victim).and_then(|victim| victim.observed.preempted);
                last.is_some_and(|last| (now - last.at).0 < 30)
            };
            assert!(!is_leaving || is_recent(&id), "{id:?} is still being preempted");
            assert!(
                !awaits_room || job.awaited_room().all(|room| room.victims.iter().all(is_recent)),
                "{id:?} still awaits room"
            );
            assert!(times <= MOST_PREEMPTIONS, "{id:?} has been preempted {times} times");
        }
    }

    fn check_no_job_is_lost(&mut self) {
        let plan = self.world.plan();
        for job in &self.world.controllers.unfinished {
            let mut pods =
                self.world.api.pods.iter().filter(|(_, pod)| job_of(pod) == job.wish.name && is_live(pod));
            let task = if job.wish.has_object() { &job.wish.name } else { pods.next().unwrap().0 };
            let rows: Vec<_> = plan.jobs.iter().filter(|row| row.tasks.contains(&alias(task))).collect();
            assert!(rows.len() == 1 && rows[0].expected_end.is_some(), "{task} is listed as {rows:?}");
        }
    }

    /// A planner counts from when it sees a change, and must guess when a pod ended that was deleted
    /// while there was none. So its average is near the true one, and its present usage is exact.
    fn check_usage(&mut self) {
        for _ in 0..6 {
            self.tick(SignedDuration::from_secs(1), usize::MAX);
        }
        let (stored_at, status) =
            (self.world.now, &self.world.api.resources[&("ProjectShare".into(), "s".into())]["status"]);
        let number = |value: &serde_json::Value| value.as_f64().unwrap();
        let at: Timestamp = status["ledger"]["at"].as_str().unwrap().parse().unwrap();
        let mut stored = Ledger {
            average: number(&status["ledger"]["average"]),
            usage: number(&status["currentUsage"]),
            at: at.as_second() as f64,
        };
        stored.advance(stored_at.as_duration().as_secs_f64(), Replica::WINDOW);
        let (counted, actual) = (stored.average, self.true_usage.average);
        assert!(
            (counted - actual).abs() <= 0.05 * actual,
            "its average usage is {counted}, and was truly {actual}"
        );

        self.world.settle();
        let copy = self.world.replicas[0].planner.copy_state(&[], self.world.now);
        let project = ProjectId(copy.projects.iter().position(|name| name == "s").unwrap() as u32);
        assert_eq!(copy.state.standing(project).own.usage, self.cpus_in_use());

        let nodes = self.world.plan().pools.remove(0).nodes;
        assert!(nodes.iter().all(|node| node.other_milli_cpus == 0), "room is taken by no pod: {nodes:?}");
    }
}

/// Runs `trial` for as many seeds as make up the faults that are asked for, at `faults_each`.
fn for_each_seed(faults_each: u32, trial: fn(u64)) {
    let setting =
        |name, default: u64| std::env::var(name).map_or(default, |value: String| value.parse().unwrap());
    let (first, faults) = (setting("THORQ_SEED", 1), setting("THORQ_FAULTS", 1000));
    let seeds = first..first + faults.div_ceil(faults_each.into());
    let failed: Vec<u64> = seeds.filter(|&seed| catch_unwind(|| trial(seed)).is_err()).collect();
    assert!(
        failed.is_empty(),
        "seeds {failed:?} failed; to run one alone: THORQ_SEED={} THORQ_FAULTS=1",
        failed[0]
    );
}

#[test]
fn no_node_is_overcommitted_no_gang_is_split_no_job_is_lost_and_no_usage_counts_twice() {
    for_each_seed(STORMS * FAULTS_IN_A_STORM, |seed| Trial::new(seed).run());
}

#[test]
fn the_job_that_asked_starts_before_its_victims_none_is_stranded_and_no_second_set_is_stopped() {
    for_each_seed(FAULTS_IN_A_STORM / 2, |seed| Trial::new(2 * seed).run_one_preemption());
}
