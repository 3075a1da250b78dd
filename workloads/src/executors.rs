//! A plain `spark-submit`, whose driver pod says in an annotation which executors will follow.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::core::ObjectMeta;
use thorq_crds::names::annotation::EXECUTORS;
use thorq_crds::requests::{self, CPU, EPHEMERAL_STORAGE, MEMORY, is_extended};

use crate::templates::check_quantities;
use crate::{FieldPath, Template, Unqueueable};

/// The label by which Spark tells a `driver` from an `executor`.
pub const SPARK_ROLE: &str = "spark-role";
const EXAMPLE: &str = "write it like count=4,cpu=1,memory=1408Mi, with the memory's overhead included";

/// The pod sets of a driver with this metadata and spec, and with `executors` as its annotation.
pub fn with_executors(
    metadata: &ObjectMeta,
    spec: &PodSpec,
    executors: &str,
) -> Result<Vec<Template>, Unqueueable> {
    let refuse = |problem: String| Unqueueable::new(EXECUTORS, format!("{problem}; {EXAMPLE}"));
    let mut requests = BTreeMap::new();
    for pair in executors.split(',').map(str::trim).filter(|pair| !pair.is_empty()) {
        let (name, amount) =
            pair.split_once('=').ok_or_else(|| refuse(format!("{pair:?} is not NAME=AMOUNT")))?;
        let name = name.trim();
        if !["count", CPU, MEMORY, EPHEMERAL_STORAGE].contains(&name) && !is_extended(name) {
            return Err(refuse(format!("{name:?} is neither count nor a resource")));
        }
        if requests.insert(name.to_owned(), Quantity(amount.trim().into())).is_some() {
            return Err(refuse(format!("{name} is given twice")));
        }
    }
    let count = requests.remove("count").and_then(|count| count.0.parse().ok());
    let count = count.ok_or_else(|| refuse("count must be a whole number".into()))?;
    if let Some(missing) = [CPU, MEMORY].into_iter().find(|&resource| !requests.contains_key(resource)) {
        return Err(refuse(format!("{missing} is missing")));
    }
    // Spark limits all but the CPU to what it asks for.
    let limits = requests.clone().into_iter().filter(|(name, _)| name != CPU).collect();
    let resources = ResourceRequirements { requests: Some(requests), limits: Some(limits), claims: None };
    let container = Container {
        name: "spark-kubernetes-executor".into(),
        resources: Some(resources),
        ..Container::default()
    };
    let executor = Template {
        name: "executor".into(),
        count,
        is_later: true,
        spec: PodSpec {
            containers: vec![container],
            tolerations: spec.tolerations.clone(),
            ..PodSpec::default()
        },
        field: FieldPath::new(EXECUTORS),
        known_by: Some(Default::default()),
        ..Template::default()
    };
    check_quantities(&executor.spec, &executor.field)?;
    // To Spark 1408m and 1408 are mebibytes. To Kubernetes they are 1.4 and 1408 bytes.
    if requests::of_pod(&executor.spec).get(MEMORY).is_none_or(|&bytes| bytes < 1 << 20) {
        return Err(refuse("memory is under 1Mi; it takes Kubernetes' units, not Spark's".into()));
    }
    let driver = Template {
        name: "driver".into(),
        count: 1,
        is_helper: true,
        metadata: metadata.clone(),
        spec: spec.clone(),
        field: FieldPath::new("spec"),
        ..Template::default()
    };
    Ok(vec![driver, executor])
}
