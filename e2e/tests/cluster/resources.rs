use thorq_e2e::harness::wait_until;

use crate::{has, site};

#[test]
fn nonsense_is_refused_at_apply() {
    let site = site("schema", &[]);
    let worker = "worker: {cpus: 1, memory: 1Gi}";
    for (kind, spec, words) in [
        ("ThorQueue", format!("workers: 0, {worker}"), "spec.workers"),
        ("ThorQueue", format!("workers: 3, workersPerPod: 2, {worker}"), "multiple of workersPerPod"),
        ("ThorQueue", "workers: 1, worker: {cpus: 1}".into(), "one of memory and rowMemory"),
        ("ThorQueue", "workers: 1, worker: {cpus: lots, memory: 1Gi}".into(), "spec.worker.cpus"),
        ("ThorQueue", "workers: 1, worker: {cpus: 0, memory: 1Gi}".into(), "spec.worker.cpus"),
        ("ThorQueue", "workers: 1, worker: {cpus: 1, memory: 4GB}".into(), "spec.worker.memory"),
        (
            "ThorQueue",
            "workers: 1, worker: {cpus: 1, memory: 1Gi, rowMemory: 2Gi}".into(),
            "not be more than memory",
        ),
        ("ThorQueue", format!("workers: 1, {worker}, cost: {{workerHour: -1}}"), "spec.cost.workerHour"),
        ("ThorQueue", format!("workers: 1, {worker}, walltime: {{max: soon}}"), "such as 90s"),
        (
            "ThorQueue",
            format!("workers: 1, {worker}, walltime: {{default: 2d, max: '47:59:59'}}"),
            "longer than max",
        ),
        (
            "ThorQueue",
            format!("workers: 1, {worker}, walltime: {{default: '1-00:01', max: '1-00:00:59'}}"),
            "longer than max",
        ),
        ("WorkerPool", "policy: easy".into(), "spec.policy"),
        ("WorkerPool", "nodeSelector: {matchExpressions: [{key: a, operator: In}]}".into(), "need values"),
        ("ProjectShare", "share: 0".into(), "spec.share"),
        ("TaskGroup", "priority: asap".into(), "very-high"),
        ("TaskGroup", "deadline: tomorrow".into(), "spec.deadline"),
    ] {
        has(&site.declare(kind, "nonsense", &spec).unwrap_err(), &[words]);
    }
    site.declare(
        "ThorQueue",
        "half",
        "workers: 1, worker: {cpus: 0.5, memory: 1Gi}, walltime: {default: 48h, max: 2d}",
    )
    .unwrap();
    assert_eq!(site.ready("thorqueues", "half")["status"], "True");
    site.declare(
        "ThorQueue",
        "slurm",
        &format!("workers: 1, {worker}, walltime: {{default: 1-12, max: 36h}}"),
    )
    .unwrap();
    site.declare("TaskGroup", "sealed", "sealed: true").unwrap();
    has(&site.declare("TaskGroup", "sealed", "").unwrap_err(), &["cannot be unsealed"]);
}

#[test]
fn one_malformed_resource_says_so_and_stops_nothing_else() {
    let site = site("malformed", &[8]);
    site.declare("ThorQueue", "overflow", "workers: 1, worker: {cpus: 1, memory: 99Ei}").unwrap();
    site.declare("ThorQueue", "unreadable", "workers: 1, worker: {cpus: true, memory: 1Gi}").unwrap();
    site.declare("WorkerPool", "spaces", "nodeSelector: {matchLabels: {'a b': c}}").unwrap();
    for (plural, name, words) in [
        ("thorqueues", "overflow", "spec.worker.memory"),
        ("thorqueues", "unreadable", "boolean"),
        ("workerpools", "spaces", "a b"),
    ] {
        let ready = site.ready(plural, name);
        assert_eq!([&ready["status"], &ready["reason"]], ["False", "Malformed"]);
        has(ready["message"].as_str().unwrap(), &[words]);
    }
    has(&site.job("job", 1, 1).label("queue", "overflow").apply().unwrap_err(), &["overflow is malformed"]);
    site.edit("workerpools", "policy: NO_SUCH_POLICY");
    has(
        site.ready("workerpools", "malformed")["message"].as_str().unwrap(),
        &["NO_SUCH_POLICY", "runs EASY_BACKFILL"],
    );
    site.job("job", 1, 1).run();
}

#[test]
fn the_loser_of_a_conflict_says_so() {
    let site = site("conflict", &[8]);
    site.declare("WorkerPool", "conflict-2", "nodeSelector: {matchLabels: {site: conflict}}").unwrap();
    has(
        site.ready("workerpools", "conflict-2")["message"].as_str().unwrap(),
        &["conflict-1 belongs to conflict"],
    );
    for name in ["conflict-b", "conflict-a"] {
        site.declare("ProjectShare", name, "namespaces: [conflict]").unwrap();
    }
    wait_until("the second to lose", || {
        site.ready("projectshares", "conflict-b")["reason"] == "NamespaceConflict"
    });
}

#[test]
fn kubectl_lists_and_explains_the_resources() {
    let site = site("explained", &[]);
    has(
        &site.kubectl("get thorq").unwrap(),
        &[
            "thorqueue.thorq.dev/explained",
            "workerpool.thorq.dev/default",
            "projectshare.thorq.dev/default",
            "WAITING",
        ],
    );
    has(&site.kubectl("explain thorqueue.spec.worker").unwrap(), &["rowMemory", "spills to disk"]);
}
