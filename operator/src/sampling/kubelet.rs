//! Reads one kubelet's `/stats/summary`. It is asked directly, as metrics-server does: the API
//! server's proxy would need a right that also runs commands in any pod.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, Config};
use serde::Deserialize;

use super::Wanted;
use super::samples::Reading;

pub struct Kubelet(Client);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    pods: Option<Vec<PodStats>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStats {
    pod_ref: PodRef,
    /// CRI-O gives null for a pod that has none yet.
    containers: Option<Vec<ContainerStats>>,
    #[serde(rename = "ephemeral-storage")]
    disk: Figures,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodRef {
    uid: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStats {
    name: String,
    start_time: Option<Timestamp>,
    cpu: Figures,
    memory: Figures,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Figures {
    time: Option<Timestamp>,
    usage_core_nano_seconds: Option<u64>,
    working_set_bytes: Option<u64>,
    used_bytes: Option<u64>,
}

impl Kubelet {
    pub async fn find(client: &Client, config: &Config, node: &str) -> Result<Self> {
        let status = Api::<Node>::all(client.clone()).get(node).await?.status.unwrap_or_default();
        let of_type = |type_| status.addresses.iter().flatten().find(|each| each.type_ == type_);
        let host = &["InternalIP", "Hostname"]
            .into_iter()
            .find_map(of_type)
            .context("the node has no address")?
            .address;
        let host = if matches!(host.parse(), Ok(IpAddr::V6(_))) { format!("[{host}]") } else { host.clone() };
        let port = status
            .daemon_endpoints
            .as_ref()
            .and_then(|all| all.kubelet_endpoint.as_ref())
            .map(|each| each.port);
        let mut config = config.clone();
        config.cluster_url =
            format!("https://{host}:{}", port.filter(|&port| port > 0).unwrap_or(10250)).parse()?;
        (config.tls_server_name, config.proxy_url) = (None, None);
        Ok(Self(Client::try_from(config)?))
    }

    /// A container that has no memory figure yet has no reading.
    pub async fn readings(&self, wanted: &Wanted) -> Result<Vec<(Arc<str>, Reading)>> {
        let summary: Summary = self.0.request(http::Request::get("/stats/summary").body(Vec::new())?).await?;
        Ok(summary.readings(wanted))
    }
}

impl Summary {
    fn readings(self, wanted: &Wanted) -> Vec<(Arc<str>, Reading)> {
        let reading = |pod: PodStats| {
            let (uid, work) = wanted.get_key_value(&*pod.pod_ref.uid)?;
            let ContainerStats { start_time, cpu, memory, .. } =
                pod.containers?.into_iter().find(|each| each.name == *work)?;
            let so_far = cpu.time.zip(start_time).map(|(now, start)| now.duration_since(start).as_secs_f64());
            let cpus = cpu.usage_core_nano_seconds.zip(so_far.filter(|&seconds| seconds > 0.0));
            let reading = Reading {
                taken: memory.time,
                working_set: memory.working_set_bytes.filter(|&bytes| bytes > 0)?,
                disk: pod.disk.used_bytes.unwrap_or(0),
                mean_cpus: cpus.map(|(nanos, seconds)| nanos as f64 / 1e9 / seconds),
            };
            Some((uid.clone(), reading))
        };
        self.pods.into_iter().flatten().filter_map(reading).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_whose_containers_are_null_does_not_hide_the_others() {
        let running = json!({"podRef": {"uid": "b"}, "containers": [{"name": "main", "memory": {"workingSetBytes": 7}}]});
        let summary = json!({"pods": [{"podRef": {"uid": "a"}, "containers": null}, running]});
        let wanted = ["a", "b"].map(|uid| (uid.into(), "main".into())).into();
        let readings = serde_json::from_value::<Summary>(summary).unwrap().readings(&wanted);
        assert_eq!(
            readings.iter().map(|(uid, each)| (&**uid, each.working_set)).collect::<Vec<_>>(),
            [("b", 7)]
        );
    }
}
