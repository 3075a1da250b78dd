//! The tasks that share a gang label are one job to a budget, and so pay a job's hourly price once between them.
//!
//! Each has a record of its own, which may be complete long before the others'. So each pod pays an equal part for
//! its own time, and the last to end makes up the difference if their times were unequal.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thorq_crds::admission::Admission;

use crate::RecordedPod;
use crate::period::Coverage;

/// One pod's part in that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GangShare {
    /// The same for all pods of one run of the gang.
    pub id: String,
    /// The hourly price of the whole job.
    pub job_hour: f64,
    /// How many pods the gang has.
    pub size: u32,
    /// What this pod pays at its end besides. It is negative if the gang has had more pods than its size.
    pub balance: f64,
}

impl GangShare {
    /// None unless the task has a gang label, and its queue a price for jobs.
    pub(crate) fn of(namespace: &str, admission: &Admission, run_id: Timestamp) -> Option<Self> {
        let (label, job_hour) = (admission.gang.as_ref()?, admission.queue.job_hour);
        let id = format!("{namespace} {label} {run_id}");
        (job_hour > 0.0).then_some(Self { id, job_hour, size: admission.gang_size.max(1), balance: 0.0 })
    }

    /// What the pod pays for an hour.
    pub fn hourly(&self) -> f64 {
        self.job_hour / f64::from(self.size)
    }
}

/// Takes those of a gang's pods that have `changed`, and all that are `stored`. If the whole gang has ended, the last of the
/// changed ones gets the balance that makes the gang pay its job's price for as long as any of its pods ran.
pub fn balance(changed: &mut [&mut RecordedPod], stored: Vec<RecordedPod>) {
    let uids: HashSet<_> = changed.iter().map(|pod| &pod.uid).collect();
    let all = changed.iter().map(|pod| &**pod).chain(stored.iter().filter(|pod| !uids.contains(&pod.uid)));
    let with_times = all.map(|pod| Some((pod.charged(pod.end?.at), pod.gang.as_ref()?)));
    let Some(mut members) = with_times.collect::<Option<Vec<_>>>() else { return };
    if members.iter().any(|(_, share)| share.size as usize > members.len()) {
        return;
    }
    members.sort_by_key(|(time, _)| *time);
    let (mut owed, mut covered) = (0.0, Coverage::default());
    for (time, share) in members {
        let time_alone = covered.add(time);
        owed += share.job_hour * time_alone.hours() - share.hourly() * time.hours() - share.balance;
    }
    let last = changed.iter_mut().max_by_key(|pod| pod.end.map(|end| end.at));
    if let Some(share) = last.and_then(|pod| pod.gang.as_mut()) {
        share.balance += crate::totals::rounded(owed);
    }
}
