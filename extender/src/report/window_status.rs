//! The status of a NodeWindow.

use jiff::Timestamp;
use serde_json::{Value, json};
use thorq_crds::{JobInTheWay, NodeWindow, Readiness};
use thorq_engine::state::State;
use thorq_engine::window::WindowId;
use thorq_runtime::write::Target;

use crate::index::{Index, instant, time};
use crate::metrics::METRICS;

const MOST_LISTED: usize = 100;

/// Its condition `Ready`, and its other fields. None until the engine has been told of it.
pub fn of(declared: &NodeWindow, index: &Index, state: &State, now: Timestamp) -> Option<(Readiness, Value)> {
    let place =
        state.windows().iter().position(|window| Some(&window.name) == declared.metadata.name.as_ref())?;
    let (window, now) = (&state.windows()[place], instant(now));
    let describe = |id| {
        let Target { kind, key, .. } = &index.details(id)?.tasks[0];
        let preemptible = state.job(id)?.observed.terms.preemptible.is_some();
        Some(JobInTheWay {
            namespace: key.namespace.to_string(),
            kind: kind.to_string(),
            name: key.name.to_string(),
            preemptible,
        })
    };
    let mut jobs: Vec<_> =
        state.jobs_in_the_way(WindowId(place as u32), now).into_iter().filter_map(describe).collect();
    jobs.sort_unstable();
    METRICS.in_the_way.get_or_create(&[("window", window.name.clone())]).set(jobs.len() as f64);

    let (opens, closes) = window.times.after(now).next().unzip();
    let phase = opens.map_or("Over", |opens| if opens <= now { "Open" } else { "Upcoming" });
    let nodes: usize = window.nodes.iter().map(|nodes| nodes.iter().count()).sum();
    let readiness =
        match declared.spec.projects.iter().find(|name| index.layout.projects.named(name).is_none()) {
            Some(name) => Readiness::not_ready(
                "ProjectMissing",
                format!("there is no ProjectShare {name}; it holds for the rest"),
            ),
            None if nodes == 0 => {
                Readiness::not_ready("NoNodes", "its nodeSelector matches no node of any pool")
            }
            None => Readiness::ready(
                "Active",
                "its nodes take only jobs that end before it opens, or that are of its projects",
            ),
        };
    let fields = json!({
        "phase": phase, "opens": opens.and_then(time), "closes": closes.and_then(time), "nodes": nodes,
        "jobsInTheWay": jobs.len(), "inTheWay": jobs[..jobs.len().min(MOST_LISTED)],
    });
    Some((readiness, fields))
}

/// When the phase of some window next changes.
pub fn next_change(state: &State, now: Timestamp) -> Option<Timestamp> {
    let next = state.windows().iter().filter_map(|window| window.times.after(instant(now)).next());
    next.flat_map(|(opens, closes)| [opens, closes]).filter_map(time).filter(|&at| at > now).min()
}
