//! The pools, as the plan describes them.

use thorq_crds::api::{Node, Pool, Window};
use thorq_engine::{state, window};
use thorq_policy::NodeId;

use crate::index::{Lacking, instant, time};
use crate::state_copy::StateCopy;

/// Of a window that recurs. A month of daily ones fits.
const MOST_OPENINGS: usize = 32;

pub(super) fn describe_pools(copy: &StateCopy) -> Vec<Pool> {
    let describe = |(place, pool): (usize, &state::Pool)| {
        let snapshot = &pool.snapshot;
        let policy = if pool.failure.is_some() { Default::default() } else { pool.policy.clone() };
        Pool {
            name: pool.name.clone(),
            policy: policy.id(),
            nodes: describe_nodes(pool, &copy.lacking[place]),
            resources: snapshot.resources.iter().map(|kind| kind.name.clone()).collect(),
            shapes: snapshot.shapes.iter().map(|shape| shape.requests.clone()).collect(),
            topology: snapshot.topology.iter().map(|level| level.label().into()).collect(),
            windows: copy
                .state
                .windows()
                .iter()
                .filter_map(|each| describe_window(each, place, copy))
                .collect(),
        }
    };
    copy.state.pools().iter().enumerate().map(describe).collect()
}

fn describe_nodes(pool: &state::Pool, lacking: &Lacking) -> Vec<Node> {
    let snapshot = &pool.snapshot;
    let mut nodes = Vec::new();
    for (node, id) in snapshot.nodes.iter().zip((0..).map(NodeId)) {
        let taken = node.capacity.iter().zip(&node.free).map(|(all, free)| all.saturating_sub(*free));
        let domains =
            snapshot.topology.iter().map_while(|level| level.domain(level.domain_of(id)).name.clone());
        nodes.push(Node {
            name: node.name.clone(),
            milli_cpus: node.capacity[0],
            capacity: node.capacity.clone(),
            others: taken.collect(),
            domains: domains.collect(),
            unusable: lacking.unusable_nodes.get(&id).map(|&cause| cause.into()),
            ..Node::default()
        });
    }
    for each in snapshot.running_jobs.iter().flat_map(|job| &job.placements) {
        let others = &mut nodes[each.node.0 as usize].others;
        for (taken, request) in others.iter_mut().zip(&snapshot.shape(each.shape).requests) {
            *taken -= request * i64::from(each.count);
        }
    }
    nodes.iter_mut().for_each(|node| node.other_milli_cpus = node.others[0]);
    nodes
}

/// None if it has no node in the pool at `place`, or is over.
fn describe_window(window: &window::Window, place: usize, copy: &StateCopy) -> Option<Window> {
    let nodes: Vec<_> = window.nodes[place].iter().map(|node| node.0).collect();
    let openings = window.times.after(instant(copy.now)).take(MOST_OPENINGS);
    let openings: Vec<_> = openings.map_while(|(start, end)| time(start).zip(time(end))).collect();
    if nodes.is_empty() || openings.is_empty() {
        return None;
    }
    let projects = window.projects.iter().map(|project| copy.projects[project.0 as usize].clone()).collect();
    Some(Window { name: window.name.clone(), nodes, openings, projects })
}
