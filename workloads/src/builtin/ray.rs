//! RayJob and RayCluster.

use serde_json::{Value, json};

use crate::templates::read_count;
use crate::{FieldPath, Template, Unqueueable};

pub fn complete_job(object: &Value, templates: &mut Vec<Template>) -> Result<(), Unqueueable> {
    let spec = &object["spec"];
    if spec["clusterSelector"].as_object().is_some_and(|selector| !selector.is_empty()) {
        let problem = "a RayJob on an existing cluster has no pods of its own to queue; \
                       use spec.rayClusterSpec, or put the queue label on the RayCluster instead";
        return Err(Unqueueable::new("spec.clusterSelector", problem));
    }
    if spec["shutdownAfterJobFinishes"] != true {
        let problem = "set it to true; KubeRay cannot otherwise suspend the job while it waits";
        return Err(Unqueueable::new("spec.shutdownAfterJobFinishes", problem));
    }
    count_workers(object, templates)?;
    let has_submitter_pod = spec["submissionMode"].as_str().is_none_or(|mode| mode == "K8sJobMode");
    let own_submitter = FieldPath::new("spec.submitterPodTemplate");
    if !has_submitter_pod {
        templates.retain(|template| template.field != own_submitter);
    } else if own_submitter.get(object).is_none() {
        templates.push(default_submitter(own_submitter)?);
    }
    Ok(())
}

/// The pod that KubeRay makes when a RayJob has no template for it.
fn default_submitter(field: FieldPath) -> Result<Template, Unqueueable> {
    let resources =
        json!({"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}});
    let template = json!({"spec": {"containers": [{"name": "ray-job-submitter", "resources": resources}]}});
    Ok(Template {
        name: "submitter".into(),
        count: 1,
        is_later: true,
        is_helper: true,
        known_by: Some(Default::default()),
        field,
        ..Template::at(&template, FieldPath::default())?
    })
}

/// A worker group has `numOfHosts` pods for each replica, and keeps its replicas within its bounds.
pub fn count_workers(object: &Value, templates: &mut [Template]) -> Result<(), Unqueueable> {
    for template in templates {
        let Some((replicas, hosts)) = &mut template.replicas else { continue };
        let of_group = |name: &str| replicas.parent().join(name);
        // Its default is far past any number of pods.
        let most = of_group("maxReplicas").get(object).and_then(Value::as_u64).unwrap_or(u64::MAX);
        let wanted = read_count(object, replicas)?.max(read_count(object, &of_group("minReplicas"))?);
        *hosts = read_count(object, &of_group("numOfHosts"))?.unwrap_or(1);
        template.count = (u64::from(wanted.unwrap_or(0)).min(most) as u32).saturating_mul(*hosts);
        template.most_replicas = u32::try_from(most).ok();
        if of_group("suspend").get(object) == Some(&Value::Bool(true)) {
            template.count = 0;
        }
    }
    Ok(())
}
