//! From a job's objects to what the engine is told of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use smallvec::SmallVec;
use thorq_crds::admission::{Admission, WithinLabel};
use thorq_crds::controls::Controls;
use thorq_crds::names::annotation;
use thorq_crds::projects::user_key;
use thorq_engine::job::{
    Blocker, Gang, JobId, JobTerms, Membership, Observation, PendingPod, PlacedPods, Pods, PodsOnNode,
    Progress, Run, WaitingPods,
};
use thorq_engine::overrun::Timing;
use thorq_runtime::catalog::Declared;

use super::controls::{controls_of, hold_on, is_on_a_group, names};
use super::declaration::DeclaredJob;
use super::histories::user_of;
use super::ids::{Ids, instant, queue_id};
use super::layout::ClusterLayout;
use super::member::{Member, TaskRef, booking_time, start_of};
use super::preemption::{as_observed, last_preemption, preemptible};
use super::prices::prices_of;
use super::quotas::QuotaLimits;
use super::rosters::{JobDetails, Roster};
use super::runs::{RunPods, after_edits};
use crate::records::{DeclaredPods, JobRecord, JobStanding, PodRecord};

/// What a job is observed with, besides its own objects.
pub struct Observer<'a> {
    pub declared: &'a Declared,
    pub layout: &'a ClusterLayout,
    pub ids: &'a mut Ids,
    pub quotas: &'a mut QuotaLimits,
    pub watched_since: Timestamp,
    pub now: Timestamp,
}

impl Observer<'_> {
    /// None if the job neither has nor will get pods that hold or want room.
    pub fn observe(&mut self, id: JobId, roster: &Roster) -> Option<(Observation, JobDetails)> {
        let members = roster.members();
        let mut waiting: Vec<_> = members.iter().filter(|member| wants_room(member)).copied().collect();
        waiting.sort_unstable_by_key(Member::place_in_line);
        let tasks = present_tasks(roster, &members);
        let earliest = tasks.first()?.admission;
        let run_pods = RunPods::latest(&members, earliest);
        let run = run_pods.as_ref().map(|pods| after_edits(pods.run(), &pods.stamp, &tasks));
        let declared_job = DeclaredJob::of(roster, run_pods.as_ref());
        let awaited = declared_job.as_ref().and_then(DeclaredJob::awaited);

        let mut pods = Pods { placed: self.placed(&members, run.as_ref()), ..Pods::default() };
        let waiting_pods = self.add_waiting(&mut pods, &waiting, id, earliest);
        let mut returning = 0;
        for (job, wanted) in self.add_promised(&mut pods, roster, &members, id, earliest) {
            let was_in_run = run_pods.as_ref().is_some_and(|run| run.includes_task(job.admission.submitted));
            if was_in_run || job.runs.begun > 0 || job.succeeded > 0 {
                returning += wanted;
            }
        }
        if awaited.is_some_and(|booked| !booked.is_recorded) {
            // If its first stage started now, a restart would lose the room of the rest.
            pods.waiting.iter_mut().for_each(|set| set.exist = false);
        }
        if let (Some(run), None) = (&run_pods, awaited) {
            self.add_run(&mut pods, run, &members, id, earliest);
        }

        let mut terms = self.terms(&tasks, &waiting, gang_of(roster, earliest, returning));
        if members.iter().any(Member::waits_in_an_earlier_queue) {
            terms.blocker.get_or_insert(Box::new(Blocker::Moving));
        }
        terms.preemptible = preemptible(&tasks, &members);
        let can_be_suspended = tasks.iter().all(|task| task.target.kind.suspend_field().is_some());
        terms.returns_as = can_be_suspended.then(|| tasks[0].place(earliest.submitted, id));
        if self.layout.projects.is_budgeted(terms.project) {
            terms.prices = Some(Arc::new(prices_of(roster, &members, earliest, self.ids)));
        }
        let (mut declared, mut templates) = (None, Vec::new());
        if let Some(job) = &declared_job {
            terms.quota = self.quotas.needs(&self.declared.quotas, id, job, pods.wanted, &members);
            if job.is_planned_by_sets() {
                templates = job.templates(&waiting);
                declared = Some(Box::new(job.declaration(
                    id,
                    &templates,
                    pods.wanted,
                    run_pods.as_ref(),
                    self.layout,
                    self.ids,
                )));
            }
        }

        let run = awaited.map(|booked| after_edits(booked.run(), &booked.stamp.run, &tasks)).or(run);
        let begun = run.map_or(0, |run| run.number - u32::from(run.progress == Progress::Booked));
        let stamped = roster.jobs.iter().map(|job| job.runs.begun.max(job.succeeded.min(1)));
        let holding = members.iter().filter(|member| member.holds_room()).count() as u32;
        let to_come = declared.as_ref().map_or(0, |declared| match holding {
            0 => declared.sets.iter().map(|set| set.count).sum(),
            _ => declared.empty_slots(),
        });
        let (fallbacks, details_of_fallbacks) = self.observe_fallbacks(id, roster);
        let details = JobDetails {
            fallbacks: details_of_fallbacks,
            waiting: waiting_pods,
            pod_count: holding + to_come.max(waiting.len() as u32),
            run: awaited.map(|booked| booked.stamp.run.clone()).or(run_pods.map(|run| run.stamp)),
            awaits_first_stage: awaited.is_some(),
            templates,
            preempted: last_preemption(roster, &members),
            ..self.details(roster, &tasks)
        };
        let is_suspended = roster.jobs.iter().any(|job| job.standing == JobStanding::SuspendedByThorq);
        let observation = Observation {
            terms,
            pods,
            run,
            runs: stamped.fold(begun, u32::max),
            stopped_run: roster.jobs.iter().map(|job| job.runs.stopped).max().unwrap_or(0),
            declared,
            is_suspended_by_thorq: is_suspended && awaited.is_none(),
            preempted: details.preempted.as_deref().map(as_observed),
            fallbacks,
        };
        Some((observation, details))
    }

    /// Adds what has become of the pods of the job's latest run.
    fn add_run(
        &mut self,
        pods: &mut Pods,
        run: &RunPods,
        members: &[Member],
        id: JobId,
        earliest: &Admission,
    ) {
        pods.lost = run.lost(self.ids, id, earliest, self.watched_since);
        for (member, since) in run.pending() {
            let on = |node| PendingPod { since: instant(since), node: self.ids.node(node) };
            pods.pending.extend(member.pod.node.as_ref().map(on));
        }
        for member in members.iter().filter(|member| member.pod.node.is_some()) {
            let Some(departure) = member.pod.departure else { continue };
            let last = if departure.has_succeeded { &mut pods.last_success } else { &mut pods.last_loss };
            *last = (*last).max(Some(instant(departure.at)));
        }
    }

    fn placed(&mut self, members: &[Member], run: Option<&Run>) -> SmallVec<[PlacedPods; 1]> {
        let mut groups: BTreeMap<_, SmallVec<[PodsOnNode; 1]>> = BTreeMap::new();
        for member @ Member { pod, admitted, .. } in members {
            let (Some(node), true) = (pod.given_node(), member.holds_room()) else { continue };
            let timing = match run {
                Some(run) if member.keeps_to_its_run() => run.timing,
                _ => Timing::new(instant(start_of(pod, admitted)), member.walltime()),
            };
            let timing = Timing { deleted_by: pod.deleted_by.map(instant), ..timing };
            let is_backfilled = pod.attempt().is_some_and(|attempt| attempt.backfilled);
            let on_node = PodsOnNode { node: self.ids.node(node), shape: self.ids.shape(pod), count: 1 };
            let booked = instant(booking_time(pod, admitted));
            groups.entry((timing, booked, pod.node.is_some(), is_backfilled)).or_default().push(on_node);
        }
        let group =
            |((timing, booked, is_bound, is_backfilled), mut nodes): (_, SmallVec<[PodsOnNode; 1]>)| {
                nodes.sort_unstable();
                PlacedPods { nodes, timing, booked, is_bound, is_backfilled }
            };
        groups.into_iter().map(group).collect()
    }

    /// Adds the pods that exist, and returns those of each set.
    fn add_waiting(
        &mut self,
        pods: &mut Pods,
        waiting: &[Member],
        id: JobId,
        earliest: &Admission,
    ) -> Vec<Vec<Arc<PodRecord>>> {
        let (mut of_sets, mut disagreement, mut unready) = (Vec::<Vec<_>>::new(), None, None);
        for member in waiting {
            if member.admission().gang_size != earliest.gang_size {
                disagreement.get_or_insert("gang-size");
            } else if member.admission().pool != earliest.pool {
                disagreement.get_or_insert("pool");
            } else if member.admission().within != earliest.within {
                disagreement.get_or_insert(annotation::WITHIN);
            } else if let Some(gate) = &member.admitted.foreign_gate {
                unready.get_or_insert(Blocker::ForeignGate(gate.as_str().into()));
            } else if let Some(claim) = &member.pod.needs.missing_claim {
                unready.get_or_insert(Blocker::MissingClaim(claim.as_str().into()));
            } else {
                let terms = member.terms(self.ids.shape(member.pod), id, earliest);
                let membership = member.membership();
                if pods.waiting.last().is_none_or(|last| (last.terms, last.membership) != (terms, membership))
                {
                    pods.waiting.push(WaitingPods { terms, count: 0, exist: true, membership });
                    of_sets.push(Vec::new());
                }
                let last = of_sets.len() - 1;
                pods.waiting[last].count += 1;
                of_sets[last].push(member.pod.clone());
            }
        }
        pods.unready = disagreement.map(Blocker::GangDisagrees).or(unready).map(Box::new);
        of_sets
    }

    /// Adds the pods that the Job controller has yet to create, and returns how many each Job wants.
    fn add_promised<'r>(
        &mut self,
        pods: &mut Pods,
        roster: &'r Roster,
        members: &[Member],
        id: JobId,
        earliest: &Admission,
    ) -> Vec<(&'r JobRecord, u32)> {
        // By the Job's UID: one of its pods, how many have succeeded, and how many are live.
        let mut seen: HashMap<&str, (&Member, u32, u32)> = HashMap::default();
        for member in members {
            let Some(job) = member.job else { continue };
            let (template, succeeded, live) = seen.entry(&job.target.uid).or_insert((member, 0, 0));
            *succeeded += u32::from(member.has_succeeded());
            *live += u32::from(member.is_live());
            if member.pod.target < template.pod.target {
                *template = member;
            }
        }
        let mut wants = Vec::new();
        for job in roster.jobs.iter().filter(|job| job.standing != JobStanding::Over) {
            let own = seen.get(&*job.target.uid);
            let (succeeded, live) = own.map_or((0, 0), |&(_, succeeded, live)| (succeeded, live));
            let remaining = job.remaining(succeeded, live);
            let wanted = remaining.min(job.parallelism);
            pods.wanted += wanted;
            wants.push((&**job, wanted));
            if job.is_workload() || !job.is_under_way() {
                continue;
            }
            // The engine cannot tell whose pod has ended where several Jobs make one gang.
            let to_come = if roster.jobs.len() == 1 && wanted > 0 { remaining - wanted } else { 0 };
            let count = wanted.saturating_sub(live);
            let declared = job.pod_sets.as_ref().and_then(|sets| sets.first());
            let template = match own {
                Some((member, ..)) if job.standing == JobStanding::Active => Some(member.pod),
                _ => declared.map(|set| &set.template).or(own.map(|(member, ..)| member.pod)),
            };
            if let (Some(template), true) = (template, count > 0 || to_come > 0) {
                let terms =
                    TaskRef::of_job(job).pod_terms(&job.admission, self.ids.shape(template), id, earliest);
                let membership = declared.map(|_| Membership { set: Some(0), is_guest: false });
                pods.waiting.push(WaitingPods { terms, count, exist: false, membership });
                pods.to_come = to_come;
            }
        }
        wants
    }

    fn terms(&mut self, tasks: &[TaskRef], waiting: &[Member], gang: Gang) -> JobTerms {
        let TaskRef { target, admission, .. } = tasks[0];
        let priority = |task: &TaskRef| {
            task.task.priority(self.declared.group_of(&task.target.key, &task.task.group), self.now)
        };
        let pool = self.declared.catalog.pool(&admission.pool);
        JobTerms {
            pool: self.layout.pool_ids.get(&admission.pool).copied(),
            queue_limit: self.layout.queue_limits.get(&admission.queue.name).copied(),
            project: self.layout.projects.of_namespace(&target.key.namespace),
            // The lowest of its tasks', so that joining a gang gains nobody a priority.
            priority: tasks.iter().map(priority).min().unwrap_or_default(),
            user: user_of(&target.key, admission, self.ids),
            user_key: user_key(&admission.user()),
            prices: None,
            preemptible: None,
            returns_as: None,
            stated_walltime: admission.stated_walltime(),
            gang,
            within: admission.within.as_ref().zip(pool).and_then(|(within, pool)| within.in_pool(&pool.spec)),
            most_pods: admission.queue.max_pods()
                + pod_sets(tasks).filter(|set| set.is_helper).count() as u32,
            start_timeout: admission.start_timeout_sec,
            quota: Vec::new(),
            names: names(tasks),
            requeue: controls_of(tasks).filter_map(|controls| controls.switches.requeue).max(),
            blocker: self.blocker(tasks, waiting).map(Box::new),
        }
    }

    /// What a user or an administrator has done that keeps the job from starting.
    fn blocker(&self, tasks: &[TaskRef], waiting: &[Member]) -> Option<Blocker> {
        if tasks.iter().all(|task| task.job.is_some_and(|job| job.standing == JobStanding::Suspended)) {
            return Some(Blocker::Suspended);
        }
        let other = self.blocker_but_for_holds(tasks, waiting);
        hold_on(tasks, other.is_some(), self.declared, self.now).or(other)
    }

    fn blocker_but_for_holds(&self, tasks: &[TaskRef], waiting: &[Member]) -> Option<Blocker> {
        let TaskRef { target, admission, .. } = tasks[0];
        let (catalog, pool) = (&self.declared.catalog, admission.pool.as_str());
        if let Some((why, _)) = stops(tasks).find(|(_, until)| self.now < *until) {
            return Some(Blocker::Stopped(why.clone()));
        }
        let Some(declared_pool) = catalog.pool(pool) else { return Some(Blocker::PoolMissing(pool.into())) };
        let project = self.layout.projects.get(self.layout.projects.of_namespace(&target.key.namespace));
        if let Some(keyword) = declared_pool.spec.excluding_keyword(&project.share) {
            return Some(Blocker::Excluded { pool: pool.into(), keyword: keyword.into() });
        }
        // With `within-wait` it is not blocked, and may start anywhere.
        if let Some(WithinLabel { label, wait_sec: None }) = &admission.within
            && declared_pool.spec.level_named(label).is_none()
        {
            return Some(Blocker::NoSuchLevel(label.as_str().into()));
        }
        // A workload's controller may yet create the claim.
        let suspended = tasks.iter().filter_map(|task| task.job);
        let suspended =
            suspended.filter(|job| job.standing == JobStanding::SuspendedByThorq && !job.is_workload());
        if let Some(claim) =
            suspended.flat_map(JobRecord::templates).find_map(|pod| pod.needs.missing_claim.as_deref())
        {
            return Some(Blocker::MissingClaim(claim.into()));
        }
        let is_paused = |name: &&String| {
            catalog
                .queues
                .get(*name)
                .and_then(|entry| entry.object.as_ref())
                .is_some_and(|queue| queue.spec.paused)
        };
        let queues = waiting.iter().map(|member| &member.admission().queue.name);
        let of_sets = pod_sets(tasks).filter_map(|set| Some(&set.queue.as_ref()?.name));
        let paused = [&admission.queue.name].into_iter().chain(queues).chain(of_sets).find(is_paused);
        paused.map(|queue| Blocker::Paused(queue.as_str().into()))
    }

    /// Those that follow from its tasks.
    fn details(&self, roster: &Roster, tasks: &[TaskRef]) -> JobDetails {
        let grouped =
            tasks.iter().map(|each| (each.task, self.declared.group_of(&each.target.key, &each.task.group)));
        // Past a deadline, a task no longer follows its group.
        let deadlines =
            grouped.clone().filter_map(|(task, group)| Some([task.deadline, group?.spec.deadline]));
        let deadlines = deadlines.flatten().flatten().chain(stops(tasks).map(|(_, until)| *until));
        let deadlines = deadlines.chain(controls_of(tasks).filter_map(|controls| controls.not_before));
        let awaits_a_group = controls_of(tasks).flat_map(Controls::undecided).any(is_on_a_group);
        let mut targets: Vec<_> = tasks.iter().map(|task| task.target.clone()).collect();
        for job in roster.jobs.iter().filter(|job| job.standing == JobStanding::Suspended) {
            if !targets.contains(&job.target) {
                targets.push(job.target.clone());
            }
        }
        let admission = tasks[0].admission;
        let ranked = controls_of(tasks).map(|controls| controls.rank_time(admission.submitted)).max();
        JobDetails {
            key: roster.key.clone(),
            admission: admission.clone(),
            queue: queue_id(&admission.queue.name),
            waiting_since: ranked.unwrap_or(admission.submitted),
            tasks: targets,
            jobs: roster.jobs.clone(),
            templates: Vec::new(),
            awaits_first_stage: false,
            waiting: Vec::new(),
            pod_count: 0,
            run: None,
            fallbacks: Vec::new(),
            preempted: None,
            is_settled: grouped.clone().any(|(task, group)| task.is_settled(group, self.now)),
            controls: tasks.iter().filter_map(|task| task.controls.cloned()).collect(),
            has_group: awaits_a_group || tasks.iter().any(|task| task.task.group.is_some()),
            next_deadline: deadlines.filter(|&deadline| deadline > self.now).min(),
        }
    }
}

pub(super) fn pod_sets<'a>(tasks: &[TaskRef<'a>]) -> impl Iterator<Item = &'a DeclaredPods> {
    tasks.iter().filter_map(|task| task.job?.pod_sets.as_ref()).flatten()
}

/// Why thorq has stopped any of `tasks`, and until when.
fn stops<'a>(tasks: &[TaskRef<'a>]) -> impl Iterator<Item = &'a (Arc<str>, Timestamp)> {
    tasks.iter().filter_map(|task| task.job?.stopped.as_ref())
}

fn wants_room(member: &Member) -> bool {
    member.is_live()
        && !member.holds_room()
        && member.job.is_none_or(|job| job.standing == JobStanding::Active)
}

/// The tasks that give the job its terms, the earliest first: those that are under way; if there are
/// none, those that are suspended; and else those whose pods are on their way out.
fn present_tasks<'a>(roster: &'a Roster, members: &[Member<'a>]) -> Vec<TaskRef<'a>> {
    let jobs = |standing| {
        let wanting = roster.jobs.iter().filter(move |job| job.standing == standing && job.parallelism > 0);
        wanting.map(|job| TaskRef::of_job(job))
    };
    let is_under_way = |member: &&Member| member.is_live() && member.holds_room() || wants_room(member);
    let mut tasks: Vec<_> = members.iter().filter(is_under_way).map(Member::task).collect();
    tasks.extend(jobs(JobStanding::Active).chain(jobs(JobStanding::SuspendedByThorq)));
    if tasks.is_empty() {
        tasks.extend(jobs(JobStanding::Suspended));
    }
    if tasks.is_empty() {
        tasks.extend(members.iter().filter(|member| member.holds_room()).map(Member::task));
    }
    tasks.sort_unstable_by_key(|task| (task.admission.submitted, task.target));
    tasks.dedup_by_key(|task| task.target);
    tasks
}

fn gang_of(roster: &Roster, earliest: &Admission, returning: u32) -> Gang {
    let (Some(job), None) = (roster.jobs.first(), &earliest.gang) else {
        return Gang::OfMembers { size: earliest.gang_size, returning };
    };
    if job.is_workload() {
        Gang::OfWorkload(job.parallelism)
    } else if earliest.gang_is_whole_job {
        // `parallelism` can be changed at any time.
        Gang::OfOneOwner(earliest.queue.max_pods())
    } else if earliest.gang_size == 1 && job.completions.unwrap_or(job.parallelism) > 1 {
        Gang::Sweep
    } else {
        Gang::OfOneOwner(earliest.gang_size)
    }
}
