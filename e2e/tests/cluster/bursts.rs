//! A burst, in which pods are created with no gate.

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
fn in_a_burst_pods_do_without_the_gate_and_its_patch_and_a_held_job_still_waits() {
    let site = own_site(&[100; 8]);
    let mut jobs = 0;
    wait_until("a pod with no gate", || {
        for _ in 0..8 {
            submit(&site, site.job(&format!("job-{jobs}"), 4, 1).manifest());
            jobs += 1;
        }
        assert!(jobs <= 160, "the pool is full");
        !site.resource("workerpools", "own")["status"]["gateWaivers"].is_null()
            && site.list("pods").iter().any(is_waived)
    });
    // A user's own word counts for nothing.
    let mut forged = site.job("forged", 4, 1).annotation("hold", "true").manifest().clone();
    forged["spec"]["template"]["metadata"]["annotations"] =
        json!({"thorq.dev/admission": r#"{"gateWaived":true}"#});
    submit(&site, &forged);

    wait_until("every pod to be bound", || {
        site.list("pods?fieldSelector=spec.nodeName!%3D").len() == 4 * jobs
    });
    wait_until("the waiver to lapse", || {
        site.resource("workerpools", "own")["status"]["gateWaivers"].is_null()
    });
    assert!(site.pods("forged").iter().all(|pod| !is_waived(pod) && pod["spec"]["nodeName"].is_null()));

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
