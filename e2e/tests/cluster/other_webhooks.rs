//! thorq beside other mutating webhooks, for which a stand-in on loopback is called.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_until, yaml};
use thorq_runtime::{process, tls};
use warp::Filter;

use crate::{has, site};

/// Applies `patch` to each new pod of the site. Webhooks are called in the order of their names.
fn add_webhook(site: &Site, name: &str, patch: &Value) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = issued.signing_key.serialize_der().try_into().unwrap();
    let certificate = CertifiedKey::from_der(vec![issued.cert.der().clone()], key, &tls::crypto()).unwrap();
    let patch = BASE64_STANDARD.encode(patch.to_string());
    let answer = move |review: Value| {
        let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        warp::reply::json(
            &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
        )
    };
    let runtime = &site.cluster.runtime;
    let listener = runtime.block_on(async { process::listen("127.0.0.1:0".parse().unwrap(), name).unwrap() });
    let (address, authority) = (listener.local_addr().unwrap(), BASE64_STANDARD.encode(issued.cert.pem()));
    let (certificate, route) =
        (Arc::new(SingleCertAndKey::from(certificate)), warp::body::json().map(answer).boxed());
    runtime.spawn(tls::serve(listener, certificate, route, std::future::pending()));
    site.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: {name}}}, webhooks: [{{
           name: other.example.com, admissionReviewVersions: [v1], sideEffects: None,
           clientConfig: {{url: 'https://{address}', caBundle: '{authority}'}},
           namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}},
           rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}}]}}]}}",
        site.name
    ))
    .unwrap();
}

/// The pod as it would be created.
fn try_pod(site: &Site, pod: &Value) -> Result<String, String> {
    site.cluster.run(
        "kubectl",
        &["-n", &site.name, "create", "--dry-run=server", "-o", "json", "-f", "-"],
        &pod.to_string(),
    )
}

#[test]
fn a_sidecar_that_is_injected_first_is_not_the_work_container() {
    let site = site("injected", &[]);
    add_webhook(
        &site,
        "a-mesh",
        &json!([{"op": "add", "path": "/spec/containers/0", "value": {"name": "proxy", "image": "a"}}]),
    );
    let pod = site.job("pod", 1, 1).container("name: work, resources: null").pod_manifest();
    wait_until("the sidecar", || try_pod(&site, &pod).unwrap().contains("proxy"));
    let containers = yaml(&try_pod(&site, &pod).unwrap())["spec"]["containers"].take();
    assert_eq!(
        [&containers[0]["resources"], &containers[1]["resources"]["requests"]["cpu"]],
        [&json!({}), &json!("8")]
    );
}

#[test]
fn a_pod_whose_scheduler_a_later_webhook_changes_is_refused_with_the_cause() {
    for (name, scheduler, labels) in [("to-thorq", "thorq", "labels: null"), ("from-thorq", "other", "")] {
        let site = site(name, &[]);
        add_webhook(
            &site,
            &format!("z-{name}"),
            &json!([{"op": "add", "path": "/spec/schedulerName", "value": scheduler}]),
        );
        let pod = site.job("pod", 1, 1).metadata(labels).pod_manifest();
        wait_until("the refusal", || try_pod(&site, &pod).is_err());
        has(
            &try_pod(&site, &pod).unwrap_err(),
            &[&format!("after thorq's has set schedulerName to {scheduler}")],
        );
    }
}
