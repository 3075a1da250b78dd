//! The planner with no cluster, and with time in the test's hands.

mod budgets;
mod claims;
mod controls;
mod declared;
mod expected_starts;
mod faults;
mod gangs;
mod ownership;
mod pod_terms;
mod preemption;
mod quotas;
mod refusals;
mod repairs;
mod room;
mod same_as_replay;
mod short_jobs;
mod stand_ins;
mod start_timeouts;
mod starts;
mod topology;
mod waivers;
mod workloads;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::core::DeserializeGuard;
use serde_json::{Value, json};
use thorq_crds::WorkerPool;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::placement::NodeFacts;
use thorq_crds::plan::AttemptStamp;
use thorq_runtime::catalog::Declaration;
use thorq_runtime::watch::Key;
use thorq_runtime::write::{Kind, Target};
use tokio::sync::oneshot;

use crate::index::Update;
use crate::messages::{Message, Verdict};
use crate::planner::Planner;
use crate::records::PodReader;
use crate::writes::{Outcome, Step, Write};

#[derive(Default)]
struct Bench {
    planner: Planner,
    reader: PodReader,
    now: Timestamp,
    /// kube-scheduler's calls that are still open.
    calls: Vec<oneshot::Receiver<Result<(), String>>>,
}

fn target(name: &str) -> Target {
    Target { kind: Kind::Pod, key: Key { namespace: "ns".into(), name: name.into() }, uid: name.into() }
}

/// The run that a bound pod is stamped with.
fn run_number(pod: &Pod) -> u32 {
    pod.metadata.stamp::<AttemptStamp>(annotation::ATTEMPT).expect("a bound pod has its plan").run_number()
}

fn foreign(name: &str, cpus: u32) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "ns", "uid": name},
        "spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": cpus}}}]},
    })
}

impl Bench {
    /// Nodes of 8 CPUs. The planner has not been told that its index is synced.
    fn unsynced(nodes: &[&str]) -> Self {
        let mut bench = Self::default();
        let pool: DeserializeGuard<WorkerPool> =
            serde_json::from_value(json!({"metadata": {"name": "p"}, "spec": {}})).unwrap();
        bench.update(Update::Declared(Box::new(Declaration::Pool(target("p").key, Some(pool.into())))));
        for name in nodes {
            let node = json!({"metadata": {"name": name}, "status": {"allocatable": {"cpu": 8, "pods": 9}}});
            bench.update(Update::Node(
                target(name).key,
                Some(NodeFacts::of(&serde_json::from_value(node).unwrap())),
            ));
        }
        bench.tell(Message::Leading(true));
        bench
    }

    fn new(nodes: &[&str]) -> Self {
        let mut bench = Self::unsynced(nodes);
        bench.tell(Message::Synced);
        bench
    }

    fn tell(&mut self, message: Message) {
        self.planner.handle(message, self.now);
    }

    fn update(&mut self, update: Update) {
        self.tell(Message::Update(update));
    }

    fn put(&mut self, pod: Value) {
        let pod: Pod = serde_json::from_value(pod).unwrap();
        let (key, record) = (Key::of(&pod.metadata), self.reader.read(pod));
        self.update(Update::Pod(key, record));
    }

    /// A waiting pod. Its gang is the first letter of its name, and gangs rank in that order.
    fn pod(&self, name: &str, cpus: u32, gang_size: u32, walltime: u32) -> Value {
        let queue = json!({"name": "q", "workers": 9, "workersPerPod": 1, "milliCpus": 8000, "memory": 1, "rowMemory": 1,
            "workerHour": 1, "jobHour": 0, "spillPenalty": 1});
        let admission = json!({"submitted": self.now, "submitter": "u", "queue": queue, "pool": "p", "walltimeSec": walltime,
            "walltimeStated": true, "enforce": "Never", "gangSize": gang_size, "container": "a", "gang": name[..1]});
        let mut pod = foreign(name, cpus);
        pod["metadata"]["labels"] = json!({"thorq.dev/managed": "true"});
        pod["metadata"]["annotations"] = json!({"thorq.dev/admission": admission.to_string()});
        pod
    }

    fn submit(&mut self, names: &[&str], cpus: u32, walltime: u32) {
        names.iter().for_each(|name| self.put(self.pod(name, cpus, names.len() as u32, walltime)));
    }

    /// Lets time pass, and lets every write succeed. Returns the writes to pods, sorted.
    fn after(&mut self, seconds: i64) -> Vec<String> {
        self.now += SignedDuration::from_secs(seconds);
        self.planner.step(self.now, 0);
        let mut done = Vec::new();
        for write in self.planner.take_writes().collect::<Vec<_>>() {
            if let Write::Ungate(pod) = write {
                done.push(format!("Ungate {}", pod.key.name));
            } else if let Write::Pod(write) = write {
                let node = if write.step == Step::Unplan { "" } else { &write.booking.node };
                done.push(format!("{:?} {} {node}", write.step, write.pod.key.name).trim().to_owned());
                self.tell(Message::Wrote(write, Outcome::Done));
            }
        }
        done.sort();
        done
    }

    fn filter(&mut self, pod: &str, offered: &[&str]) -> Verdict {
        let (reply, mut verdict) = oneshot::channel();
        self.tell(Message::Filter {
            pod: target(pod),
            offered: offered.iter().map(|&node| Arc::from(node)).collect(),
            reply,
        });
        verdict.try_recv().unwrap()
    }

    fn arrive(&mut self, pod: &str, node: &str) {
        let (reply, call) = oneshot::channel();
        self.calls.push(call);
        self.tell(Message::Bind { pod: target(pod), node: node.into(), reply });
    }
}
