//! The flags that try preemption on a trace.

use thorq_crds::PreemptionReason;
use thorq_crds::preemption::Volunteer;

use crate::simulate::Site;
use crate::trace::Trace;

#[derive(clap::Args)]
pub struct PreemptionArgs {
    /// Let every pool preempt for these reasons: Priority, Ownership, ShortJobs [default: each pool's own]
    #[arg(long, value_name = "REASON,...", value_delimiter = ',', value_parser = reason)]
    preempt: Vec<PreemptionReason>,
    /// Let all jobs volunteer to be preempted, or this fraction of them
    #[arg(long, value_name = "restart|checkpoint[:FRACTION]", value_parser = volunteers)]
    preemptible: Option<(Volunteer, f64)>,
}

impl PreemptionArgs {
    pub fn apply(&self, trace: &mut Trace, site: &mut Site) {
        let pools = site.catalog.pools.values_mut().filter_map(|entry| entry.object.as_mut());
        for pool in pools.filter(|_| !self.preempt.is_empty()) {
            pool.spec.preemption.get_or_insert_default().reasons.clone_from(&self.preempt);
        }
        let Some((volunteer, fraction)) = self.preemptible else { return };
        // They are spread evenly, so that every replay marks the same jobs.
        let among_first = |jobs: usize| (jobs as f64 * fraction) as usize;
        for (nth, job) in trace.jobs.iter_mut().enumerate() {
            if among_first(nth + 1) > among_first(nth) {
                job.preemptible.get_or_insert(volunteer.into());
            }
        }
    }
}

fn reason(text: &str) -> Result<PreemptionReason, &'static str> {
    let is_named = |reason: &PreemptionReason| format!("{reason:?}").eq_ignore_ascii_case(text.trim());
    PreemptionReason::ALL.into_iter().find(is_named).ok_or("use Priority, Ownership or ShortJobs")
}

fn volunteers(text: &str) -> Result<(Volunteer, f64), String> {
    let (word, fraction) = text.split_once(':').unwrap_or((text, "1"));
    let volunteer = Volunteer::named(word).ok_or(format!("use {}", Volunteer::WORDS))?;
    let fraction = fraction.trim().parse().ok().filter(|fraction| (0.0..=1.0).contains(fraction));
    Ok((volunteer, fraction.ok_or("the fraction is a number from 0 to 1, as in restart:0.3")?))
}
