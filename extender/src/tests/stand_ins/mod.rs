//! The real planner, with stand-ins for all around it: the API server, the Job controller, the
//! kubelets and kube-scheduler. All is in memory, and time is in the test's hands.

mod api_server;
mod controllers;
mod replica;
mod wish;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use api_server::{ApiServer, cpus_of, is_finished, is_live, job_of, node_of};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
pub use replica::{Replica, Watch};
use serde_json::json;
use thorq_crds::api::{self, alias};
use thorq_runtime::write::{Kind, Target};
use tokio::sync::oneshot;
pub use wish::{Owner, Wish};

use self::controllers::Controllers;
use crate::api::Answers;
use crate::messages::{Message, Verdict};
use crate::writes::{Outcome, Step, Write};

/// 2027-01-01.
pub const BEGINNING: i64 = 1_798_761_600;
const SCHEDULER_BACKOFF: SignedDuration = SignedDuration::from_secs(1);

/// What happens to a write on its way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Arrives,
    Refused,
    Lost,
    AnswerLost,
}

pub type Rule = dyn Fn(&Pod, &str, &ApiServer) -> bool;

pub struct World {
    pub now: Timestamp,
    pub api: ApiServer,
    pub controllers: Controllers,
    /// The first is the one whose kube-scheduler runs.
    pub replicas: Vec<Replica>,
    /// The leader's writes that are on their way, in order.
    pub writes: VecDeque<Write>,
    pub fate: Box<dyn FnMut(&Write) -> Fate>,
    /// The pods that kube-scheduler keeps between `filter` and `bind`, as while it waits for a volume.
    pub preparing: BTreeSet<String>,
    /// A rule of kube-scheduler's that thorq cannot see: whether it offers a node to a pod.
    pub offers: Box<Rule>,
    /// What it writes on a pod to which that rule leaves no node.
    pub complaint: &'static str,
    /// kube-scheduler's open `bind` calls, by pod.
    calls: BTreeMap<String, oneshot::Receiver<Result<(), String>>>,
    /// The `filter` call that it waits for. It takes up no other pod meanwhile.
    filtering: Option<(Target, oneshot::Receiver<Verdict>)>,
    /// When it will next try each pod that it has failed to schedule.
    retries: BTreeMap<String, Timestamp>,
}

impl World {
    /// `site` is YAML of Nodes and of thorq's resources.
    pub fn new(site: &str) -> Self {
        let now = Timestamp::from_second(BEGINNING).unwrap();
        let api = ApiServer::new(site);
        let mut leader = Replica::start(&api, now);
        leader.planner.handle(Message::Leading(true), now);
        Self {
            now,
            api,
            controllers: Controllers::default(),
            replicas: vec![leader],
            writes: VecDeque::new(),
            fate: Box::new(|_| Fate::Arrives),
            complaint: "no node fits",
            preparing: BTreeSet::new(),
            offers: Box::new(|_, _, _| true),
            calls: BTreeMap::new(),
            filtering: None,
            retries: BTreeMap::new(),
        }
    }

    /// Creates or replaces the objects in this YAML, which are not pods, Jobs or nodes.
    pub fn apply(&mut self, objects: &str) {
        thorq_crds::yaml::documents(objects)
            .unwrap()
            .into_iter()
            .for_each(|object| self.api.put_resource(object));
    }

    pub fn submit(&mut self, wish: Wish) {
        self.controllers.submit(wish, &mut self.api, self.now);
    }

    /// Lets every part take one turn, in which at most `most_writes` are carried out. Says whether
    /// any had something to do.
    pub fn turn(&mut self, most_writes: usize) -> bool {
        self.controllers.act(&mut self.api, self.now);
        let mut is_busy = self.deliver_changes();
        let leader = &mut self.replicas[0].planner;
        if leader.next_step().is_some_and(|due| due <= self.now) {
            leader.step(self.now, usize::MAX);
            is_busy = true;
        }
        self.writes.extend(leader.take_writes());
        for _ in 0..most_writes.min(self.writes.len()) {
            self.carry_out_a_write();
            is_busy = true;
        }
        self.schedule() || is_busy
    }

    fn deliver_changes(&mut self) -> bool {
        let changes = self.api.take_changes();
        let deliver = |any, replica: &mut Replica| replica.receive(&changes, &self.api, self.now) || any;
        self.replicas.iter_mut().fold(false, deliver)
    }

    pub fn carry_out_a_write(&mut self) {
        let Some(write) = self.writes.pop_front() else { return };
        let outcome = match (self.fate)(&write) {
            Fate::Arrives => self.api.write(&write, self.now),
            Fate::Refused => Outcome::Refused("an admission policy denied it".into()),
            Fate::Lost => Outcome::Unknown("no answer".into()),
            Fate::AnswerLost => {
                self.api.write(&write, self.now);
                Outcome::Unknown("no answer".into())
            }
        };
        if let Write::Job(write) = write {
            self.replicas[0].planner.handle(Message::WroteJob(write, outcome), self.now);
        } else if let Write::Pod(write) = write {
            // A changed annotation makes kube-scheduler try the pod again at once.
            if write.step == Step::Plan {
                self.retries.remove(&*write.pod.key.name);
            }
            self.replicas[0].planner.handle(Message::Wrote(write, outcome), self.now);
        }
    }

    /// kube-scheduler's turn. It offers every schedulable node, full or not, so only thorq keeps a
    /// node from being overcommitted.
    fn schedule(&mut self) -> bool {
        let now = self.now;
        for (pod, _) in
            self.calls.extract_if(.., |_, call| call.try_recv() != Err(oneshot::error::TryRecvError::Empty))
        {
            self.retries.insert(pod, now + SCHEDULER_BACKOFF);
        }
        self.retries.retain(|pod, _| self.api.pods.get(pod).is_some_and(|pod| node_of(pod).is_none()));
        let mut is_busy = self.take_verdict();
        let is_due = |(name, pod): &(&String, &Pod)| {
            let is_gated = pod.spec.as_ref().unwrap().scheduling_gates.is_some();
            let is_free =
                !self.calls.contains_key(*name) && self.retries.get(*name).is_none_or(|&at| at <= now);
            !is_gated && node_of(pod).is_none() && is_live(pod) && is_free
        };
        for name in self.api.pods.iter().filter(is_due).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            if self.filtering.is_some() {
                break;
            }
            self.filter(name);
            is_busy = true;
        }
        is_busy
    }

    fn filter(&mut self, name: String) {
        let pod = &self.api.pods[&name];
        let offered: Arc<[_]> =
            self.api.schedulable_nodes().filter(|node| (self.offers)(pod, node, &self.api)).collect();
        if offered.is_empty() {
            let status = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": self.complaint}]});
            self.api.edit_pod(&name, |pod| pod.status = serde_json::from_value(status).unwrap());
            self.retries.insert(name, self.now + SCHEDULER_BACKOFF);
            return;
        }
        let (pod, (reply, verdict)) = (Target::new(Kind::Pod, &pod.metadata), oneshot::channel());
        self.replicas[0].planner.handle(Message::Filter { pod: pod.clone(), offered, reply }, self.now);
        self.filtering = Some((pod, verdict));
        self.take_verdict();
    }

    /// Goes on with the pod that is being filtered if the planner has answered, and says whether it had.
    fn take_verdict(&mut self) -> bool {
        let Some((pod, mut answer)) = self.filtering.take() else { return false };
        let name = pod.key.name.to_string();
        match answer.try_recv() {
            Err(oneshot::error::TryRecvError::Empty) => self.filtering = Some((pod, answer)),
            Ok(Verdict::Use(node)) if !self.preparing.contains(&name) => {
                let (reply, call) = oneshot::channel();
                self.replicas[0].planner.handle(Message::Bind { pod, node, reply }, self.now);
                self.retries.remove(&name);
                self.calls.insert(name, call);
            }
            _ => drop(self.retries.insert(name, self.now + SCHEDULER_BACKOFF)),
        }
        self.filtering.is_none()
    }

    /// kube-scheduler forgets its open calls.
    pub fn restart_scheduler(&mut self) {
        self.calls.clear();
        self.filtering = None;
    }

    /// Kills the planner, and lets a new one take over at once.
    pub fn restart_planner(&mut self) {
        self.writes.clear();
        self.restart_scheduler();
        self.replicas[0] = Replica::start(&self.api, self.now);
        self.replicas[0].planner.handle(Message::Leading(true), self.now);
    }

    /// Lets all happen that can without time passing.
    pub fn settle(&mut self) {
        for _ in 0..10_000 {
            if !self.turn(usize::MAX) {
                return;
            }
        }
        panic!("the planner does not come to rest at {}", self.now);
    }

    pub fn run_for(&mut self, seconds: i64) {
        self.run_until(self.now + SignedDuration::from_secs(seconds));
    }

    /// Goes from one moment at which something happens to the next. What happens at `end` is left.
    pub fn run_until(&mut self, end: Timestamp) {
        while self.now < end {
            self.settle();
            let own = [
                self.replicas[0].planner.next_scheduling_step(),
                self.controllers.next_due(&self.api, self.now),
            ];
            let others =
                self.replicas.iter().filter_map(Replica::next_due).chain(self.retries.values().copied());
            self.now =
                own.into_iter().flatten().chain(others).filter(|&at| at > self.now).fold(end, Timestamp::min);
        }
    }

    /// Runs until no pod is left on a node.
    pub fn run_to_the_end(&mut self) {
        self.settle();
        while let Some(next) = self.controllers.next_due(&self.api, self.now) {
            self.run_until(next);
            self.settle();
        }
    }

    /// What `thorq queue` is told.
    pub fn plan(&mut self) -> api::Plan {
        Answers::of(self.replicas[0].planner.copy_state(&[], self.now), &|| true).plan
    }

    /// What it is told of the job that has this Job or pod.
    #[track_caller]
    pub fn listed(&mut self, task: &str) -> api::Job {
        self.settle();
        self.plan().jobs.into_iter().find(|job| job.tasks.contains(&alias(task))).expect("the job is listed")
    }

    /// The names of a job's live pods that are bound, and their nodes.
    pub fn running(&self, job: &str) -> Vec<(String, String)> {
        let own = self.api.pods.iter().filter(|(_, pod)| job_of(pod) == job && is_live(pod));
        own.filter_map(|(name, pod)| Some((name.clone(), node_of(pod)?.to_owned()))).collect()
    }

    /// The nodes of those, sorted.
    pub fn nodes_of(&self, job: &str) -> Vec<String> {
        let mut nodes: Vec<_> = self.running(job).into_iter().map(|(_, node)| node).collect();
        nodes.sort();
        nodes
    }
}

/// YAML of nodes `n1`, `n2` and so on with these numbers of CPUs, all in the pool `p`.
pub fn one_pool(policy: &str, cpus: &[u32]) -> String {
    let nodes = cpus.iter().zip(1..).map(|(&cpus, number)| node(&format!("n{number}"), "p", cpus));
    pool("p", policy) + &nodes.collect::<String>()
}

pub fn node(name: &str, pool: &str, cpus: u32) -> String {
    format!(
        "---\n{{kind: Node, apiVersion: v1, metadata: {{name: {name}, labels: {{pool: {pool}, name: {name}}}}}, \
         status: {{allocatable: {{cpu: '{cpus}', pods: '110'}}}}}}\n"
    )
}

pub fn pool(name: &str, policy: &str) -> String {
    resource(
        "WorkerPool",
        name,
        &format!("policy: {policy}, nodeSelector: {{matchLabels: {{pool: {name}}}}}"),
    )
}

pub fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\n{{kind: {kind}, apiVersion: thorq.dev/v1alpha1, metadata: {{name: {name}, uid: {name}}}, spec: {{{spec}}}}}\n"
    )
}
