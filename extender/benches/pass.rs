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

const SHAPES: usize = 200;
/// Jobs have these numbers of pods in turn, so half of them have one.
const GANGS: [usize; 8] = [1, 2, 1, 10, 1, 24, 1, 40];
const TARGET: Duration = Duration::from_millis(100);
const TARGET_WITH_REASONS: Duration = Duration::from_millis(30);
/// For ten times the size.
const MOST_GROWTH: f64 = 11.0;

/// Whose the jobs are.
#[derive(Clone, Copy)]
enum Tenants {
    /// 50 projects, and one user.
    Flat,
    /// 1,000 projects in three levels. Their 5,000 users take turns.
    Tree,
    /// The same, and each team has quotas that most of its jobs wait for, and each department a budget.
    TreeWithLimits,
}

impl Tenants {
    /// Those that have jobs.
    fn teams(self) -> usize {
        if let Self::Flat = self { 50 } else { 900 }
    }

    /// A user keeps to one team.
    fn team_and_user(self, job: usize) -> (usize, usize) {
        if let Self::Flat = self { (job % 50, 0) } else { (job % 5000 % 900, job % 5000) }
    }

    /// Each one's name and spec.
    fn projects(self) -> Vec<(String, Value)> {
        let team = |nth| (format!("project-{nth}"), json!({"namespaces": [format!("project-{nth}")]}));
        let mut projects: Vec<_> = (0..self.teams()).map(team).collect();
        if let Self::Flat = self {
            return projects;
        }
        projects
            .iter_mut()
            .zip(0..)
            .for_each(|((_, spec), nth)| spec["parent"] = json!(format!("group-{}", nth % 90)));
        projects.extend(
            (0..90)
                .map(|nth| (format!("group-{nth}"), json!({"parent": format!("department-{}", nth % 10)}))),
        );
        projects.extend((0..10).map(|nth| (format!("department-{nth}"), json!({"users": {"fair": true}}))));
        if let Self::TreeWithLimits = self {
            projects[..900].iter_mut().for_each(|(_, spec)| {
                spec["quotas"] = json!([{"resource": "cpu", "limit": 400, "perUser": 250}])
            });
            projects[990..]
                .iter_mut()
                .for_each(|(_, spec)| spec["budget"] = json!({"amount": 1e6, "period": "Month"}));
        }
        projects
    }
}

/// 5,000 nodes are in 5 zones, 25 blocks and 250 racks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Racks {
    Unlabelled,
    Labelled,
    /// Every gang must be within one: those of 2 and 10 pods a rack, of 24 a block, and of 40 a zone.
    Required,
}

struct Cluster {
    tenants: Tenants,
    planner: Planner,
    reader: PodReader,
    now: Timestamp,
    nodes: usize,
    /// The pods of each job that runs.
    running: Vec<Vec<Key>>,
    /// Whether nodes have labels for a topology, and what gangs ask of it.
    racks: Racks,
    /// How many the last pass asked for.
    writes: usize,
}

fn key(name: &str) -> Key {
    Key { namespace: "".into(), name: name.into() }
}

impl Cluster {
    fn new(nodes: usize, tenants: Tenants) -> Self {
        Self::with_racks(nodes, tenants, Racks::Unlabelled)
    }

    /// Each node runs 10 pods, and 20 more wait for each.
    fn with_racks(nodes: usize, tenants: Tenants, racks: Racks) -> Self {
        let mut cluster = Self {
            tenants,
            racks,
            planner: Planner::default(),
            reader: PodReader::default(),
            now: Timestamp::now(),
            nodes,
            running: Vec::new(),
            writes: 0,
        };
        for (name, spec) in tenants.projects() {
            cluster.declare_project(&name, &spec);
        }
        for (nth, name) in (0..nodes).map(|nth| (nth, format!("node-{nth}"))) {
            let labels = (racks != Racks::Unlabelled)
                .then(|| json!({"zone": (nth / 1000).to_string(), "block": (nth / 200).to_string(), "rack": (nth / 20).to_string()}));
            let node = json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": {"cpu": 26, "memory": "256Gi", "pods": 110}}});
            cluster.tell(Message::Update(Update::Node(
                key(&name),
                Some(NodeFacts::of(&from_value(node).unwrap())),
            )));
        }
        let mut pod = 0;
        for (job, &size) in GANGS.iter().cycle().enumerate().take(30 * nodes / 10) {
            let pods = (pod..pod + size).map(|nth| cluster.add_pod(nth, job, size, "medium")).collect();
            pod += size;
            cluster.running.extend((pod <= 10 * nodes).then_some(pods));
        }
        cluster.tell(Message::Leading(true));
        cluster.tell(Message::Synced);
        cluster
    }

    fn add_pod(&mut self, nth: usize, job: usize, size: usize, level: &str) -> Key {
        let (shape, node) =
            (job * 7 % SHAPES, (nth < 10 * self.nodes).then(|| format!("node-{}", nth % self.nodes)));
        let (team, user) = self.tenants.team_and_user(job);
        let queue = json!({"name": "q", "workers": 99, "workersPerPod": 1, "milliCpus": 8000, "memory": 1u64 << 35,
            "rowMemory": 1, "workerHour": 1, "jobHour": 0, "spillPenalty": 1});
        let label = match size {
            ..=10 => "rack",
            11..=24 => "block",
            _ => "zone",
        };
        let within = (self.racks == Racks::Required && size > 1).then(|| json!({"label": label}));
        let admission = json!({"within": within, "submitted": self.now - SignedDuration::from_millis(job as i64), "submitter": format!("user-{user}"), "queue": queue,
            "pool": "p", "walltimeSec": 600 + job * 37 % 20_000, "walltimeStated": true, "enforce": "Never", "gangSize": size,
            "container": "a", "gang": format!("gang-{job}"), "volunteer": "restart"});
        let cpus = if node.is_some() { 2500 } else { 1500 + 20 * shape };
        let requests: Value =
            json!({"cpu": format!("{cpus}m"), "memory": format!("{}Mi", 1000 + 50 * shape)});
        let pod: Pod = from_value(json!({
            "metadata": {"name": format!("pod-{nth}"), "uid": format!("{nth}"), "namespace": format!("project-{team}"),
                "labels": {"thorq.dev/managed": "true", "thorq.dev/priority": level}, "annotations": {"thorq.dev/admission": admission.to_string()}},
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

    fn declare_project(&mut self, name: &str, spec: &Value) {
        let share: DeserializeGuard<ProjectShare> =
            from_value(json!({"metadata": {"name": name, "uid": name}, "spec": spec})).unwrap();
        self.declare(Declaration::Share(key(name), Some(share.into())));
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
        self.writes = self.planner.take_writes().count();
        took
    }

    /// The first pass after the pool's policy is set, which works out every job anew.
    fn set_policy(&mut self, policy: &str) -> Duration {
        self.set_pool(json!({"policy": policy}))
    }

    fn set_pool(&mut self, spec: Value) -> Duration {
        let pool = json!({"metadata": {"name": "p", "uid": spec.to_string()}, "spec": spec});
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
        median((0..passes).map(pass).collect())
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// Each cluster's median pass. They take their passes in turn, so that a noisy moment falls on all alike.
fn medians_in_turn<const N: usize>(
    clusters: &mut [Cluster; N],
    passes: usize,
    seconds_later: i64,
) -> [Duration; N] {
    let round = |_| clusters.each_mut().map(|cluster| cluster.after_ends(1, seconds_later));
    let rounds: Vec<_> = (0..passes).map(round).collect();
    std::array::from_fn(|nth| median(rounds.iter().map(|round| round[nth]).collect()))
}

fn compare_policies() {
    println!("A pass over 5,000 nodes, 50,000 running pods and 100,000 waiting, after 40 pods have ended.");
    println!(
        "Targets, with reasons: {TARGET_WITH_REASONS:?}, and {MOST_GROWTH} times the baseline, which is a cluster a tenth that size"
    );
    println!(
        "{:<32} {:>9} {:>9} {:>6} {:>13} {:>9} {:>6} {:>7} {:>10} {:>9}",
        "POLICY", "PASS", "A TENTH", "TIMES", "WITH REASONS", "A TENTH", "TIMES", "", "ALL ANEW", "API COPY"
    );
    for policy in Registry::default().ids() {
        let mut clusters = [5000, 500].map(|nodes| Cluster::new(nodes, Tenants::Flat));
        let [anew, _] = clusters.each_mut().map(|cluster| cluster.set_policy(&policy));
        let [bare, with_reasons] =
            [0, 1].map(|seconds_later| medians_in_turn(&mut clusters, 21, seconds_later));
        let [times, times_with_reasons] =
            [bare, with_reasons].map(|[whole, tenth]| whole.div_duration_f64(tenth));
        let (whole, began) = (&mut clusters[0], Instant::now());
        let (_state, copy) = (whole.planner.copy_state(&[], whole.now), began.elapsed());
        let is_met = with_reasons[0] < TARGET_WITH_REASONS && times.max(times_with_reasons) <= MOST_GROWTH;
        let verdict = match policy.as_str() {
            "EASY_BACKFILL" | "ADAPTIVE_BACKFILL" if is_met => "met",
            "EASY_BACKFILL" | "ADAPTIVE_BACKFILL" => "MISSED",
            _ => "",
        };
        println!(
            "{policy:<32} {:>9.1?} {:>9.1?} {times:>6.1} {:>13.1?} {:>9.1?} {times_with_reasons:>6.1} {verdict:>7} {anew:>10.0?} {copy:>9.0?}",
            bare[0], bare[1], with_reasons[0], with_reasons[1]
        );
    }
}

fn compare_tenants() {
    println!(
        "The same pass with 1,000 projects in three levels and 5,000 users. Target: 1.5 times that with 50 projects"
    );
    println!(
        "{:<20} {:<18} {:>9} {:>6} {:>7} {:>13} {:>6} {:>10}",
        "POLICY", "TENANTS", "PASS", "TIMES", "", "WITH REASONS", "TIMES", "ALL ANEW"
    );
    let tenants = [
        ("50 projects", Tenants::Flat),
        ("the tree", Tenants::Tree),
        ("with limits", Tenants::TreeWithLimits),
    ];
    for policy in ["EASY_BACKFILL", "ADAPTIVE_BACKFILL"] {
        let mut clusters = tenants.map(|(_, tenants)| Cluster::new(5000, tenants));
        let anew = clusters.each_mut().map(|cluster| cluster.set_policy(policy));
        let (passes, with_reasons) =
            (medians_in_turn(&mut clusters, 41, 0), medians_in_turn(&mut clusters, 11, 1));
        assert!(clusters.iter().all(|cluster| cluster.writes > 0), "a pass that starts nothing is too cheap");
        for (nth, (name, _)) in tenants.into_iter().enumerate() {
            let [times, with_reasons_times] =
                [passes, with_reasons].map(|each| each[nth].div_duration_f64(each[0]));
            let verdict = if nth == 0 {
                ""
            } else if times <= 1.5 {
                "met"
            } else {
                "MISSED"
            };
            println!(
                "{policy:<20} {name:<18} {:>9.1?} {times:>6.2} {verdict:>7} {:>13.0?} {with_reasons_times:>6.2} {:>10.0?}",
                passes[nth], with_reasons[nth], anew[nth]
            );
        }
    }
}

/// Every running job is preemptible, and half of the projects own some CPUs. In each round an urgent gang comes, and the pass stops its victims.
fn compare_preemption() {
    println!("A pass over the same cluster that looks for victims. Target: {TARGET:?}");
    println!("{:<44} {:>9} {:>7} {:>20}", "CASE", "PASS", "", "WITH NO PREEMPTION");
    let reasons =
        json!({"preemption": {"reasons": ["Priority", "Ownership", "ShortJobs"], "patience": "0s"}});
    let [mut with, mut without] = [reasons, json!({})].map(|spec| {
        let mut cluster = Cluster::new(5000, Tenants::Flat);
        for (name, mut spec) in Tenants::Flat.projects().into_iter().step_by(2) {
            spec["quotas"] = json!([{"resource": "cpu", "owned": 2000}]);
            cluster.declare_project(&name, &spec);
        }
        cluster.set_pool(spec);
        cluster
    });
    let mut next_pod = 1_000_000;
    for (case, size, level) in [
        ("a job of one pod", 1, "highest"),
        ("a gang of 40", 40, "highest"),
        ("a gang of 1,000", 1000, "highest"),
        ("no urgent job, but owners and short jobs", 1, "lowest"),
    ] {
        let mut rounds = Vec::new();
        for _ in 0..21 {
            let pods = next_pod..next_pod + size;
            next_pod += size;
            let round = [&mut with, &mut without].map(|cluster| {
                pods.clone().for_each(|nth| drop(cluster.add_pod(nth, pods.start, size, level)));
                cluster.pass(0)
            });
            // An earlier victim may have left enough room.
            rounds.extend((with.writes > 0 || level == "lowest").then_some(round));
        }
        assert!(!rounds.is_empty(), "{case}: nothing was stopped");
        let [took, baseline] = [0, 1].map(|nth| median(rounds.iter().map(|round| round[nth]).collect()));
        println!(
            "{case:<44} {took:>9.1?} {:>7} {baseline:>20.1?}",
            if took < TARGET { "met" } else { "MISSED" }
        );
    }
}

fn compare_topologies() {
    println!("The same pass with three levels of topology. Target: {TARGET:?}");
    println!(
        "{:<20} {:<22} {:>9} {:>7} {:>13} {:>16}",
        "POLICY", "CASE", "PASS", "", "WITH REASONS", "AN URGENT GANG"
    );
    let levels = json!(["zone", "block", "rack"]);
    for policy in ["EASY_BACKFILL", "ADAPTIVE_BACKFILL"] {
        for (case, racks, topology) in [
            ("no topology", Racks::Unlabelled, &json!([])),
            ("three levels", Racks::Labelled, &levels),
            ("every gang has within", Racks::Required, &levels),
        ] {
            let mut cluster = Cluster::with_racks(5000, Tenants::Flat, racks);
            let preemption = json!({"reasons": ["Priority"], "patience": "0s"});
            cluster.set_pool(json!({"policy": policy, "topology": topology, "preemption": preemption}));
            let (pass, with_reasons) = (cluster.after_ends(21, 0), cluster.after_ends(5, 1));
            let preempting = |round: usize| {
                let first = 1_000_000 + 10 * round;
                (first..first + 10).for_each(|nth| drop(cluster.add_pod(nth, first, 10, "highest")));
                cluster.pass(0)
            };
            let urgent = median((0..21).map(preempting).collect());
            let verdict = if pass < TARGET { "met" } else { "MISSED" };
            println!(
                "{policy:<20} {case:<22} {pass:>9.1?} {verdict:>7} {with_reasons:>13.0?} {urgent:>16.1?}"
            );
        }
    }
}

/// An argument chooses one part: `policies`, `tenants`, `preemption` or `topology`.
fn main() {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    for (name, part) in [
        ("policies", compare_policies as fn()),
        ("tenants", compare_tenants),
        ("preemption", compare_preemption),
        ("topology", compare_topologies),
    ] {
        if chosen.as_deref().is_none_or(|chosen| chosen == name) {
            part();
        }
    }
}
