//! A planning pass over a large, full cluster, beside one over a tenth of it. All is synthetic.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::core::DeserializeGuard;
use serde_json::{Value, from_value, json};
use thorq_crds::placement::NodeFacts;
use thorq_crds::{ProjectShare, WorkerPool};
use thorq_engine::registry::Registry;
use thorq_extender::index::Update;
use thorq_extender::messages::Message;
use thorq_extender::planner::Planner;
use thorq_extender::records::PodReader;
use thorq_runtime::catalog::Declaration;
use thorq_runtime::watch::Key;

const PROJECTS: usize = 50;
const SHAPES: usize = 200;
/// Jobs have these numbers of pods in turn, so half of them have one.
const GANGS: [usize; 8] = [1, 2, 1, 10, 1, 24, 1, 40];
const TARGET: Duration = Duration::from_millis(100);

struct Cluster {
    planner: Planner,
    reader: PodReader,
    now: Timestamp,
    nodes: usize,
    /// The pods of each job that runs.
    running: Vec<Vec<Key>>,
}

fn key(name: &str) -> Key {
    Key { namespace: "".into(), name: name.into() }
}

impl Cluster {
    /// Each node runs 10 pods, and 20 more wait for each.
    fn new(nodes: usize) -> Self {
        let mut cluster = Self {
            planner: Planner::default(),
            reader: PodReader::default(),
            now: Timestamp::now(),
            nodes,
            running: Vec::new(),
        };
        for name in (0..PROJECTS).map(|nth| format!("project-{nth}")) {
            let share: DeserializeGuard<ProjectShare> =
                from_value(json!({"metadata": {"name": name, "uid": name}, "spec": {"namespaces": [name]}}))
                    .unwrap();
            cluster.declare(Declaration::Share(key(&name), Some(share.into())));
        }
        for name in (0..nodes).map(|nth| format!("node-{nth}")) {
            let node = json!({"metadata": {"name": name}, "status": {"allocatable": {"cpu": 26, "memory": "256Gi", "pods": 110}}});
            cluster.tell(Message::Update(Update::Node(
                key(&name),
                Some(NodeFacts::of(&from_value(node).unwrap())),
            )));
        }
        let mut pod = 0;
        for (job, &size) in GANGS.iter().cycle().enumerate().take(30 * nodes / 10) {
            let pods = (pod..pod + size).map(|nth| cluster.add_pod(nth, job, size)).collect();
            pod += size;
            cluster.running.extend((pod <= 10 * nodes).then_some(pods));
        }
        cluster.tell(Message::Leading(true));
        cluster.tell(Message::Synced);
        cluster
    }

    fn add_pod(&mut self, nth: usize, job: usize, size: usize) -> Key {
        let (shape, node) =
            (job * 7 % SHAPES, (nth < 10 * self.nodes).then(|| format!("node-{}", nth % self.nodes)));
        let queue = json!({"name": "q", "workers": 99, "workersPerPod": 1, "milliCpus": 8000, "memory": 1, "rowMemory": 1,
            "workerHour": 1, "jobHour": 0, "spillPenalty": 1});
        let admission = json!({"submitted": self.now - SignedDuration::from_millis(job as i64), "submitter": "u", "queue": queue,
            "pool": "p", "walltimeSec": 600 + job * 37 % 20_000, "walltimeStated": true, "enforce": "Never", "gangSize": size,
            "container": "a", "gang": format!("gang-{job}")});
        let cpus = if node.is_some() { 2500 } else { 1500 + 20 * shape };
        let requests: Value =
            json!({"cpu": format!("{cpus}m"), "memory": format!("{}Mi", 1000 + 50 * shape)});
        let pod: Pod = from_value(json!({
            "metadata": {"name": format!("pod-{nth}"), "uid": format!("{nth}"), "namespace": format!("project-{}", job % PROJECTS),
                "labels": {"thorq.dev/managed": "true"}, "annotations": {"thorq.dev/admission": admission.to_string()}},
            "spec": {"nodeName": node, "containers": [{"name": "a", "resources": {"requests": requests}}]},
        }))
        .unwrap();
        let (key, record) = (Key::of(&pod.metadata), self.reader.read(pod));
        self.tell(Message::Update(Update::Pod(key.clone(), record)));
        key
    }

    fn tell(&mut self, message: Message) {
        self.planner.handle(message, self.now);
    }

    fn declare(&mut self, change: Declaration) {
        self.tell(Message::Update(Update::Declared(Box::new(change))));
    }

    /// Ends the next few running jobs, which have 40 pods or more between them.
    fn end_jobs(&mut self) {
        let mut pods = 0;
        while pods < 40
            && let Some(job) = self.running.pop()
        {
            pods += job.len();
            job.into_iter().for_each(|pod| self.tell(Message::Update(Update::Pod(pod, None))));
        }
    }

    /// It includes booking the starts.
    fn pass(&mut self, seconds_later: i64) -> Duration {
        self.now += SignedDuration::from_secs(seconds_later);
        let began = Instant::now();
        self.planner.step(self.now, 0);
        let took = began.elapsed();
        self.planner.take_writes().for_each(drop);
        took
    }

    /// The first pass after the pool's policy is set, which works out every job anew.
    fn set_policy(&mut self, policy: &str) -> Duration {
        let pool = json!({"metadata": {"name": "p", "uid": policy}, "spec": {"policy": policy}});
        let pool = from_value::<DeserializeGuard<WorkerPool>>(pool).unwrap();
        self.declare(Declaration::Pool(key("p"), Some(pool.into())));
        self.pass(0)
    }

    /// The median pass after some jobs have ended. One that comes a second later also works out
    /// every job's reason.
    fn after_ends(&mut self, passes: usize, seconds_later: i64) -> Duration {
        let pass = |_| {
            self.end_jobs();
            self.pass(seconds_later)
        };
        let mut times: Vec<_> = (0..passes).map(pass).collect();
        times.sort();
        times[passes / 2]
    }
}

fn main() {
    println!("A pass over 5,000 nodes, 50,000 running pods and 100,000 waiting, after 40 pods have ended.");
    println!("Targets: {TARGET:?}, and 12 times the baseline, which is a cluster a tenth that size");
    println!(
        "{:<32} {:>9} {:>9} {:>6} {:>7} {:>13} {:>10} {:>9}",
        "POLICY", "PASS", "A TENTH", "TIMES", "", "WITH REASONS", "ALL ANEW", "API COPY"
    );
    for policy in Registry::default().ids() {
        let (mut tenth, mut whole) = (Cluster::new(500), Cluster::new(5000));
        let (_, anew) = (tenth.set_policy(&policy), whole.set_policy(&policy));
        let (small, large, with_reasons) =
            (tenth.after_ends(21, 0), whole.after_ends(21, 0), whole.after_ends(5, 1));
        let began = Instant::now();
        let (_state, copy, times) =
            (whole.planner.copy_state(whole.now), began.elapsed(), large.div_duration_f64(small));
        let verdict = match policy.as_str() {
            "EASY_BACKFILL" | "ADAPTIVE_BACKFILL" if large < TARGET && times <= 12.0 => "met",
            "EASY_BACKFILL" | "ADAPTIVE_BACKFILL" => "MISSED",
            _ => "",
        };
        println!(
            "{policy:<32} {large:>9.1?} {small:>9.1?} {times:>6.1} {verdict:>7} {with_reasons:>13.0?} {anew:>10.0?} {copy:>9.0?}"
        );
    }
}
