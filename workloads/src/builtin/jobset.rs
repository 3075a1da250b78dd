//! JobSet.

use serde_json::Value;

use crate::templates::read_count;
use crate::{FieldPath, Template, Unqueueable};

/// With it, JobSet's webhook refuses a Job's other pods until its first has a node.
const EXCLUSIVE: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";

/// A replica is a Job, which has pods of its own.
pub fn complete(object: &Value, templates: &mut [Template]) -> Result<(), Unqueueable> {
    let is_in_order = object["spec"]["startupPolicy"]["startupPolicyOrder"] == "InOrder";
    for (nth, template) in templates.iter_mut().enumerate() {
        let Some((replicas, pods_of_job)) = &mut template.replicas else { continue };
        let (entry, job) = (replicas.parent(), replicas.parent().join("template"));
        let parallelism = read_count(object, &job.join("spec.parallelism"))?.unwrap_or(1);
        let completions = read_count(object, &job.join("spec.completions"))?.unwrap_or(parallelism);
        *pods_of_job = parallelism.min(completions);
        template.count = template.count.saturating_mul(*pods_of_job);
        template.is_later = entry.join("dependsOn.0").get(object).is_some() || is_in_order && nth > 0;

        let annotations = [Default::default(), job].map(|owner| owner.join("metadata.annotations"));
        let is_exclusive =
            |field: &&FieldPath| field.get(object).is_some_and(|all| all.get(EXCLUSIVE).is_some());
        if let (Some(field), 2..) = (annotations.iter().find(is_exclusive), *pods_of_job) {
            let problem = format!(
                "with {EXCLUSIVE} a Job's pods are created one after another, so they cannot start together; remove it"
            );
            return Err(Unqueueable::new(field, problem));
        }
    }
    Ok(())
}
