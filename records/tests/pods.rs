//! From pods, as a watch reports them, to what is recorded of them. Times are seconds since 1970.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use thorq_crds::catalog::Catalog;
use thorq_records::witness::Witness;
use thorq_records::{Evidence, PodOutcome, RecordedPod};
use thorq_runtime::watch::Key;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A pod of 4 CPUs that started at 100, in a queue whose workers have 2 and cost 3. `change` is a merge patch.
fn pod(change: Value) -> Pod {
    let queue = json!({"name": "small", "workers": 4, "workersPerPod": 1, "milliCpus": 2000, "memory": 1024, "rowMemory": 1024,
        "workerHour": 3.0, "jobHour": 0.0, "spillPenalty": 2.0});
    let admission = json!({"submitted": at(50), "submitter": "ann", "queue": queue, "pool": "default", "walltimeSec": 3600,
        "walltimeStated": false, "enforce": "Never", "gangSize": 1, "container": "main"});
    let mut pod = json!({
        "metadata": {"name": "a", "namespace": "ci", "uid": "1", "annotations": {"thorq.dev/admission": admission.to_string()}},
        "spec": {"nodeName": "node-7", "containers": [{"name": "main", "resources": {"requests": {"cpu": "4"}}}]},
        "status": {"phase": "Running", "startTime": at(100)},
    });
    json_patch::merge(&mut pod, &change);
    serde_json::from_value(pod).unwrap()
}

fn container(name: &str, state: Value) -> Value {
    json!([{"name": name, "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state}])
}

fn exited(name: &str, code: i32, second: i64) -> Value {
    container(name, json!({"terminated": {"exitCode": code, "finishedAt": at(second)}}))
}

/// What a witness has last said, after it has seen each of `sights` at its time.
fn after(sights: &[(i64, Option<Value>)]) -> RecordedPod {
    let (mut witness, mut last) = (Witness::default(), None);
    for (second, change) in sights {
        let seen = change.clone().map(|change| RecordedPod::of(&pod(change), at(*second)).unwrap());
        witness.see_pod(&Key { namespace: "ci".into(), name: "a".into() }, seen, at(*second));
        // By then it no longer waits for the namespace.
        last = witness.take_news(&Catalog::default(), at(second + 60)).pop().or(last);
    }
    last.unwrap()
}

fn end(pod: &RecordedPod) -> (i64, PodOutcome, Evidence) {
    pod.end.map(|end| (end.at.as_second(), end.outcome, end.evidence)).unwrap()
}

#[test]
fn a_pod_that_failed_long_ago_with_a_container_that_never_started_ends_then_and_not_now() {
    let failed = json!({"status": {"phase": "Failed", "initContainerStatuses": exited("setup", 2, 130),
        "containerStatuses": container("main", json!({"waiting": {"reason": "PodInitializing"}}))}});
    let found_late = after(&[(90_000_000, Some(failed.clone()))]);
    assert_eq!(end(&found_late), (130, PodOutcome::Failed, Evidence::Guessed));
    assert_eq!(found_late.cause.as_deref(), Some("ended with exit code 2 in container setup"));
    assert_eq!(
        end(&after(&[(101, Some(json!({}))), (132, Some(failed))])),
        (132, PodOutcome::Failed, Evidence::Seen)
    );

    let succeeded = json!({"status": {"phase": "Succeeded", "containerStatuses": exited("main", 0, 200)}});
    assert_eq!(
        end(&after(&[(90_000_000, Some(succeeded))])),
        (200, PodOutcome::Succeeded, Evidence::Reported)
    );
}

#[test]
fn a_pod_on_a_lost_node_says_so_and_ends_when_it_goes() {
    let conditions =
        json!([{"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}]);
    let lost = after(&[
        (101, Some(json!({}))),
        (400, Some(json!({"status": {"conditions": conditions}}))),
        (500, None),
    ]);
    assert_eq!(end(&lost), (500, PodOutcome::Stopped, Evidence::Seen));
    assert_eq!(lost.cause.as_deref(), Some("was on the lost node node-7"));
}

#[test]
fn a_tenant_gains_nothing_by_a_resize_or_by_shortening_a_grace_period_that_it_has_used() {
    let deleted = |until, grace| json!({"deletionTimestamp": at(until), "deletionGracePeriodSeconds": grace});
    let resized = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]});
    let stopped = json!({"phase": "Succeeded", "containerStatuses": exited("main", 0, 9000)});
    let recorded = after(&[
        (101, Some(json!({}))),
        (110, Some(json!({"spec": resized, "metadata": deleted(86_510, 86_400)}))),
        (9000, Some(json!({"spec": resized, "metadata": deleted(111, 1), "status": stopped}))),
        (9001, None),
    ]);
    assert_eq!((recorded.pod_hour, recorded.deleted_by), (6.0, Some(at(86_510))));
    assert_eq!((end(&recorded), recorded.cause), ((9000, PodOutcome::Stopped, Evidence::Reported), None));
}
