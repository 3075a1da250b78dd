//! What the paths in the chart's `kinds.yaml` cannot say about the built-in kinds.

mod jobset;
mod ray;
mod spark;

use serde_json::Value;

use crate::{Template, Unqueueable, WorkloadKind};

/// Corrects and adds to the `templates` that the kind's paths have found, or refuses the workload.
pub fn complete(
    kind: &WorkloadKind,
    object: &Value,
    templates: &mut Vec<Template>,
) -> Result<(), Unqueueable> {
    match (kind.group.as_str(), kind.kind.as_str()) {
        ("jobset.x-k8s.io", "JobSet") => jobset::complete(object, templates),
        ("ray.io", "RayJob") => ray::complete_job(object, templates),
        ("ray.io", "RayCluster") => ray::count_workers(object, templates),
        ("sparkoperator.k8s.io", "SparkApplication") => spark::add_templates(object, templates),
        ("kubeflow.org", "MPIJob") => {
            let waits_for_workers = object["spec"]["launcherCreationPolicy"] == "WaitForWorkersReady";
            templates
                .iter_mut()
                .for_each(|template| template.is_later = template.is_helper && waits_for_workers);
            Ok(())
        }
        _ => Ok(()),
    }
}
