//! Finds the jobs that wait for each other, and so for ever.

use std::sync::Arc;

use foldhash::HashMap;

use crate::job::{JobId, Milestone, TaskName};
use crate::state::State;

/// For each job that is on a cycle of dependencies, or waits for one that is: such a cycle. Each job in it waits for
/// the next, and the last for the first. It takes time in proportion to the jobs and their dependencies.
pub fn dependency_cycles(state: &State) -> HashMap<JobId, Arc<[JobId]>> {
    let awaited = awaited_among_held_jobs(state);
    let mut cycles: HashMap<JobId, Option<Arc<[JobId]>>> = HashMap::default();
    let mut roots: Vec<_> = awaited.keys().copied().collect();
    roots.sort_unstable();
    for root in roots {
        // A search in depth. `path` has each job on the way, and how many of those that it awaits have been tried.
        let (mut path, mut places) = (vec![(root, 0)], HashMap::from_iter([(root, 0)]));
        let mut found = cycles.get(&root).cloned().flatten();
        while let (Some((job, tried)), None) = (path.last_mut(), &found) {
            let Some(&next) = awaited[job].get(*tried) else {
                places.remove(job);
                cycles.insert(*job, None);
                path.pop();
                continue;
            };
            *tried += 1;
            if let Some(&place) = places.get(&next) {
                found = Some(path[place..].iter().map(|&(job, _)| job).collect());
            } else if let Some(known) = cycles.get(&next) {
                found.clone_from(known);
            } else {
                places.insert(next, path.len());
                path.push((next, 0));
            }
        }
        cycles.extend(path.into_iter().map(|(job, _)| (job, found.clone())));
    }
    cycles.into_iter().filter_map(|(job, cycle)| Some((job, cycle?))).collect()
}

/// For each job that has dependencies, those of the jobs that it awaits which have some too.
fn awaited_among_held_jobs(state: &State) -> HashMap<JobId, Vec<JobId>> {
    let held: Vec<_> = state.jobs().filter_map(|(id, job)| Some((id, job, job.prerequisites()?))).collect();
    let mut named: HashMap<TaskName, Vec<JobId>> = HashMap::default();
    for (id, job, _) in &held {
        job.observed.terms.names.iter().for_each(|&name| named.entry(name).or_default().push(*id));
    }
    let mut awaited = HashMap::default();
    for (id, _, needs) in held {
        let mut others = Vec::new();
        for (name, milestone) in &needs.after {
            let jobs = named.get(name).map_or(&[][..], Vec::as_slice);
            // Any other job of a group may be the one that starts.
            if *milestone != Milestone::Start || jobs.iter().all(|&job| is_own_name(state, job, *name)) {
                others.extend(jobs);
            }
        }
        awaited.insert(id, others);
    }
    awaited
}

fn is_own_name(state: &State, job: JobId, name: TaskName) -> bool {
    state.job(job).is_some_and(|job| job.observed.terms.names.first() == Some(&name))
}
