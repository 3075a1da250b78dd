//! What a job's pods cost, at the prices that they were admitted with.

use thorq_crds::admission::Admission;
use thorq_engine::shares::{Price, Prices};

use super::ids::Ids;
use super::member::Member;
use super::rosters::Roster;

impl Member<'_> {
    pub fn price(&self) -> Price {
        let set = || self.job?.pod_sets.as_ref()?.get(self.membership()?.set? as usize);
        let is_minor = set().is_some_and(|set| set.is_minor);
        Price::hourly(self.admission().queue.pod_hour(&self.pod.needs.requests, is_minor))
    }
}

/// Those of the job that has `members`, and whose earliest task has the terms `earliest`.
pub fn prices_of(roster: &Roster, members: &[Member], earliest: &Admission, ids: &mut Ids) -> Prices {
    let mut of_pods: Vec<_> = members.iter().map(|member| (ids.shape(member.pod), member.price())).collect();
    for job in &roster.jobs {
        for set in job.pod_sets.iter().flatten() {
            let queue = set.queue.as_deref().unwrap_or(&job.admission.queue);
            let price = Price::hourly(queue.pod_hour(&set.template.needs.requests, set.is_minor));
            of_pods.push((ids.shape(&set.template), price));
        }
    }
    of_pods.sort_unstable();
    of_pods.dedup();
    Prices { of_job: Price::hourly(earliest.queue.job_hour), of_pods }
}
