//! A burst, in which pods are created with no gate.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_until};

use crate::own_site;

fn is_waived(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["thorq.dev/admission"].as_str().unwrap().contains("gateWaived")
}

fn submit(site: &Site, job: &Value) {
    site.cluster.post("/apis/batch/v1/namespaces/own/jobs", job);
}

#[test]
fn in_a_burst_pods_do_without_the_gate_and_its_patch_and_no_user_can_ask_for_that() {
    let site = own_site(&[100; 12]);
    let mut forged = site.job("forged", 1, 2).manifest().clone();
    forged["spec"]["template"]["metadata"]["annotations"] =
        json!({"thorq.dev/admission": r#"{"gateWaived":true}"#});
    submit(&site, &forged);

    // On a busy machine, one round may be too slow for a burst.
    let has_waived_pods = (1..=4).any(|round| {
        site.cluster.signal("controller-manager", Signal::SIGSTOP);
        (0..25).for_each(|nth| submit(&site, site.job(&format!("job-{round}-{nth}"), 8, 1).manifest()));
        site.cluster.signal("controller-manager", Signal::SIGCONT);
        wait_until("every pod to be bound", || {
            site.resource("thorqueues", "own")["status"]["runningJobs"] == 1 + 25 * round
        });
        site.list("pods").iter().any(is_waived)
    });
    assert!(has_waived_pods);
    wait_until("the waiver to lapse", || {
        site.resource("workerpools", "own")["status"]["gateWaivers"].is_null()
    });
    assert!(!is_waived(&site.pods("forged")[0]));

    let writes = site.cluster.writes();
    let is_patched = |pod: &Value| {
        writes
            .iter()
            .any(|write| write["verb"] == "patch" && write["objectRef"]["name"] == pod["metadata"]["name"])
    };
    let (waived, gated): (Vec<_>, Vec<_>) =
        site.list("pods?fieldSelector=spec.nodeName!%3D").into_iter().partition(is_waived);
    assert!(gated.iter().all(is_patched));
    assert!(!waived.iter().all(is_patched));
    assert!(
        waived.iter().all(|pod| pod["metadata"]["annotations"]["thorq.dev/node"] == pod["spec"]["nodeName"])
    );
}
