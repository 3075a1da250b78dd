//! Facts to record. Times are hours after the midnight that begins 31 January 2027.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use thorq_policy::Seconds;
use thorq_records::{
    Account, Advised, Evidence, Fact, JobEnd, Outcome, Period, PodEnd, PodOutcome, Queueing, RecordedJob,
    RecordedPod,
};

pub fn at(hours: f64) -> Timestamp {
    "2027-01-31T00:00Z".parse::<Timestamp>().unwrap()
        + SignedDuration::from_secs((hours * 3600.0).round() as i64)
}

pub fn hours(since: f64, until: f64) -> Period {
    Period::between(at(since), at(until))
}

pub fn account(namespace: &str) -> Account {
    Account {
        namespace: namespace.into(),
        namespace_uid: format!("uid-of-{namespace}"),
        user: "ann".into(),
        project: namespace.into(),
        queue: "small".into(),
        workload: String::new(),
    }
}

/// A job that was submitted at hour 0, and whose pods cost 1 for an hour and have 2 CPUs and a GPU.
pub struct Example {
    pub job: RecordedJob,
    pub pods: Vec<RecordedPod>,
}

impl Example {
    pub fn new(name: &str) -> Self {
        let (uid, kind) = (format!("uid-of-{name}"), "Job".into());
        let job = RecordedJob {
            uid,
            kind,
            name: name.into(),
            account: account("vision"),
            submitted: at(0.0),
            ..Default::default()
        };
        Self { job, pods: Vec::new() }
    }

    /// One that has run one pod, and has succeeded.
    pub fn done(name: &str, from: f64, to: f64) -> Self {
        Self::new(name).pod(1, from, Some((to, PodOutcome::Succeeded))).ended(to, Outcome::Succeeded)
    }

    pub fn pod(mut self, run: u8, from: f64, end: Option<(f64, PodOutcome)>) -> Self {
        let (submitted, start_id) = (self.job.submitted, format!("{} {run} {from}", self.job.uid));
        let queued = if run == 1 { submitted } else { at(from) };
        self.pods.push(RecordedPod {
            uid: format!("{}-pod-{}", self.job.uid, self.pods.len()),
            job_uid: self.job.uid.clone(),
            owner_name: self.job.name.clone(),
            account: self.job.account.clone(),
            run_id: at(run.into()),
            started: at(from),
            has_start_time: true,
            end: end.map(|(to, outcome)| PodEnd { at: at(to), outcome, evidence: Evidence::Reported }),
            pod_hour: 1.0,
            requests: [("cpu".into(), 2000), ("nvidia.com/gpu".into(), 1)].into(),
            queueing: Queueing {
                submitted,
                queued,
                start_id,
                walltime: Seconds(1 << 30),
                ..Queueing::default()
            },
            ..RecordedPod::default()
        });
        self
    }

    pub fn ended(mut self, hour: f64, outcome: Outcome) -> Self {
        self.job.end = Some(JobEnd { at: at(hour), outcome, cause: None, runs: 0, is_presumed: false });
        self
    }

    /// Changes its account, and that of the pods that it has so far.
    pub fn charged_to(mut self, change: impl Fn(&mut Account)) -> Self {
        change(&mut self.job.account);
        self.pods.iter_mut().for_each(|pod| change(&mut pod.account));
        self
    }

    /// Gives it advice at `hour`. Each estimate is a queue, seconds and a cost; the first is recommended.
    pub fn advised(mut self, hour: f64, estimates: &[(&str, u32, f64)]) -> Self {
        let estimate = |(queue, seconds, cost): &(&str, u32, f64)| json!({"queue": queue, "workers": 1, "feasible": true, "spills": false, "seconds": seconds, "cost": cost});
        let advice = json!({
            "ranOn": self.job.account.queue, "recommended": estimates[0].0, "source": "annotation", "reason": "", "note": "",
            "estimates": estimates.iter().map(estimate).collect::<Vec<_>>(),
        });
        self.job.advised = Some(Advised { at: at(hour), advice: serde_json::from_value(advice).unwrap() });
        self
    }

    pub fn facts(&self) -> Vec<Fact> {
        let pods = self.pods.iter().map(|pod| Fact::Pod(pod.clone().into()));
        pods.chain([Fact::Job(self.job.clone().into())]).collect()
    }
}

pub fn facts_of(examples: impl IntoIterator<Item = Example>) -> Vec<Fact> {
    examples.into_iter().flat_map(|example| example.facts()).collect()
}
