//! What the planner keeps of the objects of dynamic resource allocation (DRA).

use std::sync::Arc;

use k8s_openapi::api::resource::v1 as dra;
use kube::ResourceExt;
use thorq_crds::placement::NodeTerms;
use thorq_crds::requests::DEVICE_CLASS_PREFIX;

/// CEL expressions, all of which a device must meet.
pub type Selectors = Vec<String>;

fn expressions(selectors: &Option<Vec<dra::DeviceSelector>>) -> Selectors {
    selectors
        .iter()
        .flatten()
        .filter_map(|selector| Some(selector.cel.as_ref()?.expression.clone()))
        .collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceClass {
    /// The resource that its devices count as.
    pub resource: String,
    pub selectors: Selectors,
}

impl DeviceClass {
    pub fn of(class: dra::DeviceClass) -> Self {
        let implicit = Self::implicit_resource(&class.name_any());
        Self {
            selectors: expressions(&class.spec.selectors),
            resource: class.spec.extended_resource_name.unwrap_or(implicit),
        }
    }

    pub fn implicit_resource(class: &str) -> String {
        format!("{DEVICE_CLASS_PREFIX}{class}")
    }
}

/// A request for whole devices of one class.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceRequest {
    pub class: Arc<str>,
    pub selectors: Selectors,
    /// None for all that match on the node.
    pub count: Option<i64>,
}

impl DeviceRequest {
    /// Those that have alternatives, or that take no device from others, are left out.
    pub fn all_of(spec: &dra::ResourceClaimSpec) -> Vec<Self> {
        let exact = requests(spec).filter_map(|request| request.exactly.as_ref());
        let read = |request: &dra::ExactDeviceRequest| Self {
            class: request.device_class_name.as_str().into(),
            selectors: expressions(&request.selectors),
            count: (request.allocation_mode.as_deref() != Some("All")).then(|| request.count.unwrap_or(1)),
        };
        exact.filter(|request| request.admin_access != Some(true)).map(read).collect()
    }
}

fn requests(spec: &dra::ResourceClaimSpec) -> impl Iterator<Item = &dra::DeviceRequest> {
    spec.devices.iter().flat_map(|devices| devices.requests.iter().flatten())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceClaim {
    pub requests: Vec<DeviceRequest>,
    pub allocation: Option<Allocation>,
    /// Kubernetes has made it for one pod.
    pub is_owned_by_a_pod: bool,
}

/// The devices that a claim has been given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// None if every node reaches them.
    pub nodes: Option<NodeTerms>,
    /// The class of each device that no other claim can have.
    pub classes: Vec<Arc<str>>,
    /// The UID of the first pod that uses them.
    pub first_user: Option<Arc<str>>,
    /// A pod is bound only once their driver says that they are ready.
    pub has_binding_conditions: bool,
}

impl DeviceClaim {
    pub fn of(claim: dra::ResourceClaim) -> Self {
        let status = claim.status.as_ref();
        let allocated = |result: &dra::AllocationResult| {
            let devices = || result.devices.iter().flat_map(|devices| devices.results.iter().flatten());
            let exclusive =
                devices().filter(|device| device.admin_access != Some(true) && device.share_id.is_none());
            let mut users = status.iter().flat_map(|status| status.reserved_for.iter().flatten());
            Allocation {
                nodes: result.node_selector.as_ref().map(NodeTerms::of),
                classes: exclusive
                    .filter_map(|device| class_of(&claim.spec, &device.request))
                    .map(Arc::from)
                    .collect(),
                first_user: users.find(|user| user.resource == "pods").map(|user| user.uid.as_str().into()),
                has_binding_conditions: devices().any(|device| device.binding_conditions.is_some()),
            }
        };
        Self {
            requests: DeviceRequest::all_of(&claim.spec),
            allocation: status.and_then(|status| status.allocation.as_ref()).map(allocated),
            is_owned_by_a_pod: claim.owner_references().iter().any(|owner| owner.kind == "Pod"),
        }
    }
}

/// `path` is a request's name, or that and the name of one of its alternatives after a `/`.
fn class_of<'s>(spec: &'s dra::ResourceClaimSpec, path: &str) -> Option<&'s str> {
    let (name, alternative) = path.split_once('/').unwrap_or((path, ""));
    let request = requests(spec).find(|request| request.name == name)?;
    let chosen = request.first_available.iter().flatten().find(|each| each.name == alternative);
    chosen
        .map(|each| &*each.device_class_name)
        .or(request.exactly.as_ref().map(|exact| &*exact.device_class_name))
}
