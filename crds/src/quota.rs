//! What a ResourceQuota allows a namespace's pods.

use k8s_openapi::api::core::v1::ResourceQuota;

use crate::requests::{self, Amounts, CPU, EPHEMERAL_STORAGE, MEMORY, PODS};

/// A ResourceQuota that limits pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quota {
    /// One for each resource. There are none if it has scopes, since it may then not count a job's pods.
    pub bounds: Vec<HardLimit>,
}

/// The most of one resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HardLimit {
    /// As the quota names it, such as `requests.cpu`.
    pub name: String,
    /// The most that the namespace's pods may have.
    pub hard: i64,
    /// What they have now, waiting pods too.
    pub used: i64,
}

impl Quota {
    /// None if it limits only other things than pods.
    pub fn of(quota: ResourceQuota) -> Option<Self> {
        let spec = quota.spec?;
        let used = quota.status.and_then(|status| status.used).unwrap_or_default();
        let mut bounds = Vec::new();
        for (name, hard) in spec.hard.unwrap_or_default() {
            let Some((_, resource)) = counted(&name) else { continue };
            let used = used.get(&name).map_or(0, |used| requests::amount(resource, used));
            bounds.push(HardLimit { hard: requests::amount(resource, &hard), used, name });
        }
        if bounds.is_empty() {
            return None;
        }
        if spec.scopes.is_some_and(|scopes| !scopes.is_empty()) || spec.scope_selector.is_some() {
            bounds.clear();
        }
        Some(Self { bounds })
    }
}

impl HardLimit {
    /// How much of it one pod takes.
    pub fn taken_by(&self, requests: &Amounts, limits: &Amounts) -> i64 {
        let of_pod = |(side, resource)| if side == Side::Limits { limits } else { requests }.get(resource);
        counted(&self.name).and_then(of_pod).copied().unwrap_or(0)
    }

    /// [`HardLimit::hard`] as a manifest would give it.
    pub fn written(&self) -> String {
        requests::quantity(counted(&self.name).map_or(PODS, |(_, resource)| resource), self.hard)
    }
}

#[derive(PartialEq)]
enum Side {
    Requests,
    Limits,
}

/// What of a pod a quota counts under `name`, if anything.
fn counted(name: &str) -> Option<(Side, &str)> {
    match name {
        "count/pods" => Some((Side::Requests, PODS)),
        CPU | MEMORY | EPHEMERAL_STORAGE | PODS => Some((Side::Requests, name)),
        _ if name.starts_with("hugepages-") => Some((Side::Requests, name)),
        "requests.storage" => None,
        _ => match name.split_once('.')? {
            ("requests", resource) => Some((Side::Requests, resource)),
            ("limits", resource) => Some((Side::Limits, resource)),
            _ => None,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(spec: &str) -> Option<Quota> {
        let manifest = crate::yaml::documents(&format!("spec: {{{spec}}}")).unwrap().remove(0);
        Quota::of(serde_json::from_value(manifest).unwrap())
    }

    #[test]
    fn a_bound_counts_a_pods_requests_or_its_limits_as_its_name_says() {
        let requests = Amounts::from([(CPU.into(), 500), (PODS.into(), 1), ("a.io/gpu".into(), 2)]);
        let limits = Amounts::from([(CPU.into(), 2000)]);
        for (name, taken) in [
            ("cpu", 500),
            ("requests.cpu", 500),
            ("limits.cpu", 2000),
            ("requests.a.io/gpu", 2),
            ("count/pods", 1),
            ("memory", 0),
        ] {
            let bound = quota(&format!("hard: {{{name}: '8'}}")).unwrap().bounds.remove(0);
            assert_eq!((bound.taken_by(&requests, &limits), bound.written()), (taken, "8".into()), "{name}");
        }
    }

    #[test]
    fn a_quota_on_other_things_or_with_scopes_bounds_nothing() {
        assert_eq!(quota("hard: {requests.storage: 1Ti, count/jobs.batch: '5', services: '1'}"), None);
        assert_eq!(quota("hard: {pods: '5'}, scopes: [BestEffort]").unwrap().bounds, []);
    }
}
