//! Every kind of fault, in a seeded order, under a steady flow of jobs. `THORQ_SEED` picks another.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};
use thorq_crds::names::{Meta, annotation};
use thorq_crds::plan::AttemptStamp;
use thorq_crds::requests;
use thorq_crds::task::Task;
use thorq_e2e::harness::{Site, wait_for, wait_until, yaml};
use thorq_runtime::watch::{Change, Key, watch};

use crate::{SIMULATED, own_cluster};

const NODES: u32 = 4;

/// What a watch of the pods has seen, with none of thorq's own books.
#[derive(Default)]
struct Witness {
    /// The node and the CPUs of each pod that holds room.
    holding: HashMap<Key, (String, i64)>,
    /// A node that has been shrunk or cordoned, the millicores that it may now fill, and since when.
    shrunk: Option<(String, i64, Instant)>,
    /// The job of each pod that has been bound, in order.
    bindings: Vec<String>,
    overfilled: Vec<String>,
    /// For each start: its job, its size, and the pods that were bound in it.
    attempts: HashMap<String, (String, u32, HashSet<Key>)>,
}

impl Witness {
    fn see(&mut self, key: Key, pod: Option<Pod>) {
        let was_holding = self.holding.remove(&key).is_some();
        let Some((pod, spec)) = pod.as_ref().and_then(|pod| Some((pod, pod.spec.as_ref()?))) else { return };
        let Some(node) = &spec.node_name else { return };
        if let Some(attempt) = pod.metadata.stamp::<AttemptStamp>(annotation::ATTEMPT) {
            let job = pod.labels()["job"].clone();
            self.attempts
                .entry(attempt.id)
                .or_insert((job, attempt.pods, HashSet::new()))
                .2
                .insert(key.clone());
        }
        if Task::of_pod(pod).ending.is_none() {
            self.holding.insert(key, (node.clone(), requests::of_pod(spec)[requests::CPU]));
            let used: i64 =
                self.holding.values().filter(|(each, _)| each == node).map(|(_, cpus)| cpus).sum();
            // A binding may have been on its way as the node shrank.
            let shrunk =
                self.shrunk.as_ref().filter(|(name, _, at)| name == node && at.elapsed().as_secs() >= 2);
            self.bindings.extend((!was_holding).then(|| pod.labels()["job"].clone()));
            if !was_holding && used > shrunk.map_or(8000, |(_, room, _)| *room) {
                self.overfilled.push(format!("{} put {used}m on {node}", pod.name_any()));
            }
        }
    }
}

struct Trial {
    site: Site,
    witness: Arc<Mutex<Witness>>,
    seed: u64,
    jobs: Vec<String>,
}

const FAULTS: [fn(&mut Trial); 14] = [
    |trial| trial.site.cluster.restart("operator"),
    |trial| trial.site.cluster.restart("extender"),
    |trial| trial.site.cluster.restart("scheduler"),
    Trial::kill_the_extender_within_a_gang,
    Trial::leave_a_gang_part_bound,
    |trial| {
        ["operator", "extender", "scheduler"].into_iter().for_each(|part| trial.site.cluster.restart(part))
    },
    |trial| trial.take_the_lease("thorq-scheduler"),
    |trial| trial.take_the_lease("thorq-operator"),
    |trial| {
        trial.site.cluster.restart("apiserver");
        wait_until("the API server", || trial.site.kubectl("get --raw /readyz").is_ok());
    },
    |trial| {
        let number = 1 + trial.below(NODES);
        trial.site.kubectl(&format!("delete node {}", trial.site.node(number))).unwrap();
        // As the pod garbage collector would, a minute later.
        let on_it = format!("spec.nodeName={},status.phase=Running", trial.site.node(number));
        trial.site.kubectl(&format!("delete pods --force --wait=false --field-selector={on_it}")).unwrap();
        trial.flow(3);
        trial.site.add_node(number, 8, SIMULATED);
    },
    |trial| {
        let node = trial.some_node();
        trial.site.kubectl(&format!("cordon {node}")).unwrap();
        trial.witness.lock().shrunk = Some((node.clone(), 0, Instant::now()));
        trial.flow(6);
        trial.witness.lock().shrunk = None;
        trial.site.kubectl(&format!("uncordon {node}")).unwrap();
    },
    Trial::shrink_a_node,
    Trial::delete_a_waiting_and_a_running_job,
    Trial::let_the_default_scheduler_take_planned_room,
];

impl Trial {
    fn below(&mut self, bound: u32) -> u32 {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.seed >> 33) as u32 % bound
    }

    fn some_node(&mut self) -> String {
        let number = 1 + self.below(NODES);
        self.site.node(number)
    }

    /// As a pipeline would, it tries again while the webhook is away.
    fn submit(&mut self, pods: u32, cpus: u32, seconds: u32) -> String {
        let name = format!("job-{}", self.jobs.len());
        let job = self
            .site
            .job(&name, pods, cpus)
            .annotation("walltime", "10s")
            .simulated("seconds", &seconds.to_string());
        wait_for("the job to be admitted", || job.apply().ok());
        self.jobs.push(name.clone());
        name
    }

    fn flow(&mut self, jobs: u32) {
        for _ in 0..jobs {
            let (pods, cpus, seconds) = (1 + self.below(4), 1 + self.below(4), 1 + self.below(3));
            self.submit(pods, cpus, seconds);
            sleep(Duration::from_millis(700));
        }
    }

    fn kill_the_extender_within_a_gang(&mut self) {
        let (gang, deadline) = (self.submit(24, 1, 1), Instant::now() + Duration::from_secs(90));
        while !self.witness.lock().attempts.values().any(|(job, ..)| *job == gang) {
            assert!(Instant::now() < deadline, "{gang} did not start");
            sleep(Duration::from_millis(1));
        }
        self.site.cluster.restart("extender");
    }

    /// That kill may come too late to part the gang. Here one pod is bound for the extender, as it dies.
    fn leave_a_gang_part_bound(&mut self) {
        self.drain();
        self.site.cluster.signal("scheduler", Signal::SIGSTOP);
        let gang = self.submit(3, 2, 1);
        let is_planned = |pod: &Value| pod["metadata"]["annotations"][annotation::NODE].is_string();
        let pods = wait_for("the plan", || {
            Some(self.site.pods(&gang)).filter(|pods| pods.len() == 3 && pods.iter().all(is_planned))
        });
        self.site.cluster.signal("extender", Signal::SIGSTOP);
        let (pod, before) = (&pods[0]["metadata"], self.witness.lock().bindings.len());
        let binding = json!({"metadata": {"name": pod["name"]}, "target": {"name": pod["annotations"][annotation::NODE]}});
        self.site.cluster.post(
            &format!("/api/v1/namespaces/faults/pods/{}/binding", pod["name"].as_str().unwrap()),
            &binding,
        );
        let other = self.submit(1, 1, 1);
        self.site.cluster.restart("extender");
        sleep(Duration::from_secs(2));
        let planned = self.site.pods(&other).iter().any(is_planned);
        self.site.cluster.signal("scheduler", Signal::SIGCONT);
        wait_until("the job behind it", || self.witness.lock().bindings.contains(&other));
        assert_eq!(
            (planned, &self.witness.lock().bindings[before..]),
            (false, &[gang.clone(), gang.clone(), gang, other][..])
        );
    }

    /// Another replica leads for a while, and then gives the lease up.
    fn take_the_lease(&mut self, name: &str) {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/thorq-system/leases/{name}");
        let renewed = jiff::Timestamp::now().strftime("%FT%T%.6fZ").to_string();
        self.site
            .cluster
            .patch(&path, &json!({"spec": {"holderIdentity": "elsewhere", "renewTime": renewed}}));
        let (component, gauge) =
            if name == "thorq-operator" { ("operator", "leader 0") } else { ("extender", "active 0") };
        self.flow(2);
        wait_until("it to stand by", || self.site.cluster.metrics(component).contains(gauge));
        self.site.cluster.patch(&path, &json!({"spec": {"holderIdentity": ""}}));
    }

    fn shrink_a_node(&mut self) {
        let node = self.some_node();
        let resize = |site: &Site, cpus| {
            site.cluster.patch(
                &format!("/api/v1/nodes/{node}/status"),
                &json!({"status": {"allocatable": {"cpu": cpus}}}),
            )
        };
        resize(&self.site, "4");
        self.witness.lock().shrunk = Some((node.clone(), 4000, Instant::now()));
        self.flow(6);
        self.witness.lock().shrunk = None;
        resize(&self.site, "8");
    }

    fn delete_a_waiting_and_a_running_job(&mut self) {
        let running = self.submit(3, 8, 600);
        self.site.runs(&running, 3);
        let waiting = self.submit(2, 8, 1);
        wait_until("its pods", || self.site.pods(&waiting).len() == 2);
        self.site.kubectl(&format!("delete job {waiting} {running}")).unwrap();
    }

    fn let_the_default_scheduler_take_planned_room(&mut self) {
        self.drain();
        self.site.cluster.signal("scheduler", Signal::SIGSTOP);
        let gang = self.submit(2, 8, 1);
        let planned = || {
            self.site.pods(&gang).first()?["metadata"]["annotations"][annotation::NODE]
                .as_str()
                .map(String::from)
        };
        let selector = format!("nodeSelector: {{kubernetes.io/hostname: {}}}", wait_for("the plan", planned));
        self.site
            .job("intruder", 1, 4)
            .metadata("labels: null")
            .pod(&selector)
            .simulated("seconds", "5")
            .run();
        self.site.cluster.signal("scheduler", Signal::SIGCONT);
    }

    /// Waits until every job that is left has run, and has its advice.
    fn drain(&self) {
        for name in &self.jobs {
            wait_until(&format!("{name} to run and be advised"), || {
                let job = self.site.get_job(name);
                job.is_null()
                    || job["status"]["completionTime"].is_string()
                        && job["metadata"]["annotations"][annotation::RECOMMENDATION].is_string()
            });
        }
    }
}

#[test]
fn every_job_runs_and_no_invariant_breaks() {
    let seed = std::env::var("THORQ_SEED").map_or(7, |seed| seed.parse().unwrap());
    let site = Site::new(Arc::new(own_cluster(0)), "faults", &[]);
    site.edit("thorqueues", "workers: 24");
    (1..=NODES).for_each(|number| site.add_node(number, 8, SIMULATED));
    let witness = Arc::new(Mutex::new(Witness::default()));
    let (seen, pods) = (witness.clone(), Api::<Pod>::namespaced(site.cluster.client.clone(), "faults"));
    site.cluster.runtime.spawn(watch(pods, Default::default(), Some).for_each(move |change| {
        if let Change::Set(key, pod) = change {
            seen.lock().see(key, pod);
        }
        std::future::ready(())
    }));

    let (mut trial, mut faults) = (Trial { site, witness, seed, jobs: Vec::new() }, FAULTS.to_vec());
    while !faults.is_empty() {
        trial.flow(3);
        faults.swap_remove(trial.below(faults.len() as u32) as usize)(&mut trial);
    }
    trial.flow(3);
    trial.drain();

    let Trial { site, witness, .. } = &trial;
    assert_eq!(witness.lock().overfilled, [""; 0]);
    // The rest of a gang that had lost its room to another job would be bound in a later attempt.
    let is_whole = || {
        witness
            .lock()
            .attempts
            .values()
            .all(|(job, size, bound)| bound.len() == *size as usize || site.get_job(job).is_null())
    };
    wait_until("each gang to have been bound whole, in one attempt", is_whole);
    wait_until("no pod to be left waiting", || {
        yaml(&site.kubectl("get pods --field-selector=spec.nodeName= -o json").unwrap())["items"] == json!([])
    });
    for (component, synced, leads) in [
        ("extender", "the index has synced", "the planner is active"),
        ("operator", "the cache has synced", "this is the leader"),
    ] {
        let log = site.cluster.log(component);
        let lives: Vec<_> = log.split(|entry| entry["message"] == "starting").skip(1).collect();
        let first = |life: &[Value], message: &str| life.iter().position(|entry| entry["message"] == message);
        // A process may be killed before it leads, but one that leads has synced before.
        let leading: Vec<_> =
            lives.iter().filter_map(|life| Some((first(life, synced), first(life, leads)?))).collect();
        assert!(leading.len() > 1, "the {component} did not lead again after a restart: {log:?}");
        assert!(
            leading.iter().all(|&(synced, leads)| synced.is_some_and(|synced| synced < leads)),
            "{log:?}"
        );
    }
}
