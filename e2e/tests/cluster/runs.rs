//! Runs and repairs, with the real Job controller. The extender's own tests have many more cases.

use std::thread::sleep;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_for, wait_until};

use crate::{SIMULATED, has, own_site, site};

fn fail(site: &Site, pod: &Value) {
    let container = json!({"name": "main", "image": "busybox", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": 1, "finishedAt": Timestamp::now()}}});
    site.set_status(pod, &json!({"phase": "Failed", "containerStatuses": [container]}));
}

/// Waits until `thorq why` gives this state, phase and number of runs.
#[track_caller]
fn stands(site: &Site, job: &str, expected: (&str, &str, u32)) {
    wait_until(&format!("{job} to be {expected:?}"), || {
        let why = site.report(&format!("why {job}"));
        json!([why["state"], why["phase"], why["runs"]]) == json!(expected)
    });
}

#[test]
fn a_gang_runs_again_whole_after_a_loss_or_a_suspension_and_its_runs_outlive_a_restart() {
    let site = own_site(&[]);
    (1..=2).for_each(|number| site.add_node(number, 8, SIMULATED));
    site.job("gang", 2, 8).simulated("seconds", "3600").run();
    site.job("rival", 1, 8)
        .label("priority", "lowest")
        .annotation("walltime", "9h")
        .simulated("seconds", "3600")
        .submit();
    stands(&site, "gang", ("running", "Running", 1));

    site.pods("gang").iter().for_each(|pod| fail(&site, pod));
    stands(&site, "gang", ("waiting", "Waiting", 1));
    site.runs("gang", 2);
    site.is_unbound("rival");
    site.event("gang", "Started", "for run 2");

    let suspend =
        |value| site.kubectl(&format!(r#"patch job gang --type=merge -p {{"spec":{{"suspend":{value}}}}}"#));
    suspend(true).unwrap();
    site.runs("rival", 1);
    stands(&site, "gang", ("suspended", "Held", 2));
    site.kubectl("delete pods -l job=gang").unwrap();
    has(&site.kubectl("annotate job gang thorq.dev/runs-").unwrap_err(), &["written by thorq alone"]);
    site.cluster.restart("extender");
    let queue = site.report("queue");
    let row = |nth: usize| json!(["name", "state", "phase", "runs", "pods"].map(|key| &queue[nth][key]));
    assert_eq!(
        [row(0), row(1)],
        [json!(["rival", "running", "Running", 1, 1]), json!(["gang", "waiting", "Held", 2, 2])]
    );

    suspend(false).unwrap();
    site.waits("gang", "has a reservation");
    site.finish("rival");
    site.runs("gang", 2);
    site.finish("gang");
    stands(&site, "gang", ("finished", "Finished", 3));
}

#[test]
fn a_gang_whose_binding_is_refused_for_a_while_ends_up_whole() {
    let site = site("unbindable", &[8; 4]);
    site.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: refused}, spec: {
           matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods/binding], operations: [CREATE]}]},
           validations: [{expression: \"request.namespace != 'unbindable' || !request.name.startsWith('gang-2-')\"}]}}\n---
         {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: refused},
          spec: {policyName: refused, validationActions: [Deny]}}",
    )
    .unwrap();
    let trial = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "gang-2-trial"}, "target": {"name": "a"}});
    let create = ["create", "--raw", "/api/v1/namespaces/unbindable/pods/gang-2-trial/binding", "-f", "-"];
    wait_until("the policy to be in force", || {
        site.cluster.run("kubectl", &create, &trial.to_string()).is_err_and(|why| why.contains("denied"))
    });
    site.job("gang", 4, 8).label("priority", "highest").spec("completionMode: Indexed").submit();
    site.job("rival", 1, 8).label("priority", "lowest").submit();
    site.runs("gang", 3);
    sleep(Duration::from_secs(3));
    stands(&site, "gang", ("running", "Starting", 1));
    site.kubectl("delete validatingadmissionpolicybinding refused").unwrap();
    site.runs("gang", 4);
    site.is_unbound("rival");
}

#[test]
fn the_room_of_an_index_that_has_failed_for_good_is_freed_at_once() {
    let site = site("for-good", &[8, 8]);
    let policy = "podFailurePolicy: {rules: [{action: FailIndex, onExitCodes: {operator: In, values: [1]}}]}";
    site.job("gang", 2, 8).spec(&format!("completionMode: Indexed, backoffLimitPerIndex: 3, {policy}")).run();
    site.job("next", 1, 8).submit();
    fail(&site, &site.pods("gang")[0]);
    wait_until("the index to fail", || site.get_job("gang")["status"]["failedIndexes"].is_string());
    let freed = Timestamp::now();
    site.runs("next", 1);
    // Room that is kept is kept for a minute at the least.
    assert!(Timestamp::now() < freed + SignedDuration::from_secs(40));
}

#[test]
fn a_bare_pods_replacement_gets_its_room_and_the_rest_of_the_walltime_but_no_more() {
    let site = site("bare", &[1, 8]);
    site.edit("thorqueues", "walltime: {enforce: Always}");
    let member = |name: &str, cpus| {
        let pod = site.job(name, 1, cpus).label("gang", "g").annotation("gang-size", "2");
        pod.annotation("walltime", "1h").apply_pod().unwrap()
    };
    let started_ago = |minutes| {
        let started = Timestamp::now() - SignedDuration::from_mins(minutes);
        site.set_status(&site.pods("tiny")[0], &json!({"phase": "Running", "startTime": started}));
    };
    member("tiny", 1);
    member("big", 8);
    site.runs("big", 1);
    started_ago(40);
    site.job("urgent", 1, 8).label("priority", "highest").submit();

    fail(&site, &site.pods("big")[0]);
    sleep(Duration::from_secs(2));
    member("second", 8);
    site.runs("second", 1);
    let deadline =
        wait_for("its deadline", || site.pods("second")[0]["spec"]["activeDeadlineSeconds"].as_i64());
    assert!((19 * 60..=20 * 60).contains(&deadline), "{deadline}");

    started_ago(61);
    member("third", 8);
    fail(&site, &site.pods("second")[0]);
    site.runs("urgent", 1);
    site.is_unbound("third");
}
