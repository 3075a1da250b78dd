//! A cluster's nodes and declarations as they are now.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use thorq_crds::admission::Admission;
use thorq_crds::catalog::Catalog;
use thorq_crds::requests;
use thorq_runtime::catalog::list;

use crate::cluster::{Cluster, Scope};

pub struct LiveSite {
    pub catalog: Catalog,
    /// By name. They lack the room of the pods that are not thorq's, which have no known end.
    pub nodes: Vec<Node>,
    /// thorq's unfinished pods.
    pub pods: Vec<(Pod, Admission)>,
}

impl LiveSite {
    pub async fn read(cluster: &Cluster) -> kube::Result<Self> {
        let client = &cluster.client;
        let windows = match list(client).await {
            // A role that was written for the first release does not cover them.
            Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => BTreeMap::new(),
            listed => listed?,
        };
        let catalog = Catalog {
            queues: list(client).await?,
            pools: list(client).await?,
            shares: list(client).await?,
            windows,
        };
        let nodes = Api::<Node>::all(client.clone()).list(&ListParams::default()).await?;
        let mut nodes: BTreeMap<_, _> = nodes.into_iter().map(|node| (node.name_any(), node)).collect();
        let (unfinished, mut pods) =
            (ListParams::default().fields("status.phase!=Succeeded,status.phase!=Failed"), Vec::new());
        for pod in cluster.list::<Pod>(&Scope::All, unfinished).await? {
            match (Admission::of(&pod.metadata), &pod.spec) {
                (Some(admission), _) => pods.push((pod, admission)),
                (None, Some(spec)) => {
                    let node = spec.node_name.as_ref().and_then(|name| nodes.get_mut(name)?.status.as_mut());
                    node.into_iter()
                        .for_each(|status| take(&mut status.allocatable, &requests::of_pod(spec)));
                }
                (None, None) => {}
            }
        }
        Ok(Self { catalog, nodes: nodes.into_values().collect(), pods })
    }
}

fn take(room: &mut Option<BTreeMap<String, Quantity>>, taken: &requests::Amounts) {
    for (name, had) in requests::amounts(room) {
        let left = (had - taken.get(&name).unwrap_or(&0)).max(0);
        let quantity = Quantity(requests::quantity(&name, left));
        room.get_or_insert_default().insert(name, quantity);
    }
}
