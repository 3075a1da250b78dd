//! Keeps most of each group of identical waiting jobs out of the queue, where that cannot change the schedule.
//!
//! A deep queue is mostly such groups, and every call of the policy would walk through them. But a policy that tries
//! identical jobs in order, and leaves one waiting, leaves all those behind it waiting too. So it need see only
//! as many of a group as it would start, and one more.

use std::collections::VecDeque;

use foldhash::HashMap;
use thorq_policy::{Priority, Seconds, ShapeId};

use super::{Job, Scenario};
use crate::job::JobId;
use crate::policies::tries_identical_jobs_in_order;
use crate::registry::Scheduler;

/// A job's pool, level, pods and walltime.
type Signature = (u32, Priority, ShapeId, u32, Seconds);

#[derive(Default)]
pub struct IdenticalJobs {
    groups: HashMap<Signature, Group>,
    hidden: usize,
}

/// The waiting jobs of one signature.
#[derive(Default)]
struct Group {
    shown: usize,
    /// In order of submission. All come after those that are shown.
    hidden: VecDeque<JobId>,
}

/// None if the job may be treated unlike others that have the same pods, or may be stopped and wait again.
fn signature_of(job: &Job) -> Option<Signature> {
    let ([pods], None, None, None, false) =
        (&job.pods[..], job.sweep, job.within, job.preemptible, job.is_running)
    else {
        return None;
    };
    Some((job.pool, job.priority, pods.shape, pods.count, job.stated.unwrap_or(job.default_walltime)))
}

impl IdenticalJobs {
    /// None if anything in `scenario` could tell such jobs apart, or change their order.
    pub fn of(scenario: &Scenario, policies: &[Scheduler]) -> Option<Self> {
        let is_one_line =
            scenario.projects.len() <= 1 && scenario.projects.iter().all(|project| !project.users_take_turns);
        let has_no_other_rules = scenario.walltimes_as_recorded
            && scenario.limits.is_empty()
            && scenario.depth.is_none()
            && !scenario.preempts();
        (is_one_line && has_no_other_rules && policies.iter().all(tries_identical_jobs_in_order))
            .then(Self::default)
    }

    pub fn hides_any(&self) -> bool {
        self.hidden > 0
    }

    /// Takes in a job that has arrived, and says whether the policy is to see it now.
    pub fn admits(&mut self, job: &Job, id: JobId) -> bool {
        let Some(signature) = signature_of(job) else { return true };
        let group = self.groups.entry(signature).or_default();
        if group.shown >= 2 || !group.hidden.is_empty() {
            group.hidden.push_back(id);
            self.hidden += 1;
            return false;
        }
        group.shown += 1;
        true
    }

    /// The jobs that must be shown too, if the policy would start `starting`: more of each group that it would empty.
    pub fn more_to_show<'j>(&mut self, starting: impl Iterator<Item = &'j Job>) -> Vec<JobId> {
        let mut signatures: Vec<_> = starting.filter_map(signature_of).collect();
        signatures.sort_unstable();
        let mut more = Vec::new();
        for alike in signatures.chunk_by(Signature::eq) {
            let group = self.groups.get_mut(&alike[0]).expect("a job that waits is in its group");
            if alike.len() == group.shown {
                let count = group.hidden.len().min(group.shown);
                more.extend(group.hidden.drain(..count));
                group.shown += count;
            }
        }
        self.hidden -= more.len();
        more
    }

    /// Takes in a start, and returns the job that is to be shown in its place.
    pub fn successor(&mut self, started: &Job) -> Option<JobId> {
        let group = self.groups.get_mut(&signature_of(started)?)?;
        let next = if group.shown <= 2 { group.hidden.pop_front() } else { None };
        match next {
            Some(_) => self.hidden -= 1,
            None => group.shown -= 1,
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use thorq_policy::{
        MilliCpus, Node, NodeSet, PodSet, ProjectId, ResourceKind, Shape, Snapshot, Timestamp,
    };

    use super::*;
    use crate::policies::ALL;
    use crate::replay::replay;
    use crate::shares::{PoolTerms, ProjectLayout};

    /// Each job is (seconds since the last, pods of one CPU, minutes of walltime, runtime, whether it is urgent).
    fn scenario(nodes: &[i64], jobs: &[(i64, u32, i64, i64, bool)]) -> Scenario {
        let mut pool = Snapshot::default();
        pool.resources.push(ResourceKind::new("cpu", false));
        pool.nodes.extend(nodes.iter().map(|&cpus| Node::new("node", vec![1000 * cpus])));
        pool.shapes.push(Shape::new(vec![1000], NodeSet::first(nodes.len() as u32)));
        pool.total_cpus();
        let mut clock = 0;
        let job = |&(gap, pods, minutes, runtime, is_urgent): &(i64, u32, i64, i64, bool)| {
            clock += gap;
            Job {
                submit: Timestamp(clock),
                runtime: Seconds(runtime),
                stated: Some(Seconds(60 * minutes)),
                default_walltime: Seconds(3600),
                pool: 0,
                pods: [PodSet::new(ShapeId(0), pods)].into(),
                cpus: MilliCpus(1000 * i64::from(pods)),
                units: pods.into(),
                is_running: false,
                priority: if is_urgent { Priority::High } else { Priority::Medium },
                preemptible: None,
                within: None,
                project: ProjectId(0),
                user: None,
                queue_limit: None,
                prices: None,
                sweep: None,
            }
        };
        Scenario {
            pools: vec![pool],
            jobs: jobs.iter().map(job).collect(),
            walltimes_as_recorded: true,
            projects: vec![ProjectLayout { share: 1.0, ..ProjectLayout::default() }],
            pool_terms: vec![PoolTerms { weights: vec![0.001], capacity: 1.0, preference: vec![0.0] }],
            window: Seconds(3600),
            records_nodes: true,
            ..Scenario::default()
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn hiding_identical_jobs_changes_no_start_and_no_node(
            nodes in vec(6..12i64, 1..4),
            jobs in vec((0..3i64, prop_oneof![4 => Just(1u32), 1 => 2..7u32], 1..3i64, 1..150i64, prop::bool::weighted(0.1)), 150),
            oracle in any::<bool>(),
        ) {
            let hiding = scenario(&nodes, &jobs);
            let showing_all = Scenario { depth: Some(usize::MAX), ..hiding.clone() };
            prop_assert!(IdenticalJobs::of(&hiding, &[Scheduler::default()]).is_some());
            for &(policy, inputs) in ALL {
                let policies = [Scheduler::BuiltIn(policy, inputs)];
                prop_assert!(IdenticalJobs::of(&showing_all, &policies).is_none());
                let [quick, whole] = [&hiding, &showing_all].map(|each| replay(each, &policies, oracle, &|_| ()));
                prop_assert_eq!((quick.runs, quick.nodes), (whole.runs, whole.nodes), "{}", policy.info().id);
            }
        }
    }
}
