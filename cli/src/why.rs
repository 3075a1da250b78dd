//! `thorq why`.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use thorq_advisor::Advice;
use thorq_crds::admission::Admission;
use thorq_crds::api::{self, Why};
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::plan::{AttemptStamp, EndedStamp, RunsStamp};
use thorq_crds::preemption::PreemptedStamp;
use thorq_crds::task::Ending;
use thorq_crds::{failure, walltime};
use thorq_policy::Seconds;
use thorq_records::{Outcome, PastJob};
use thorq_runtime::write::{Kind, Target};

use crate::cluster::{Cluster, is_task};
use crate::named::{Named, Typed};
use crate::output::{self, Colour, Format, count};
use crate::plan::{Names, Planner, relative};
use crate::records::jobs::runs_table;
use crate::{queue, records, usage};

/// The planner's watch may be a moment behind a job that has just been made.
const TRIES: u32 = 20;
const MOST_ROWS: usize = 10;

/// Show what a job waits for, who is ahead of it, and what would start it sooner
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq why etl\n  thorq why pod/driver -o json")]
pub struct Args {
    /// NAME, job/NAME, pod/NAME, or a workload such as jobset/NAME
    job: Typed,
    /// As with kubectl, the kind and the name may be two words
    #[arg(hide = true)]
    name: Option<String>,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let in_two_words = args.name.as_ref().map(|name| format!("{}/{name}", args.job.name).parse());
    let typed = in_two_words.unwrap_or(Ok(args.job.clone())).map_err(usage)?;
    let job = &typed.resolve(cluster).await?;
    let planner = Planner::find(cluster).await?;
    for _ in 0..TRIES {
        let Some((meta, idle)) = look_up(job, cluster).await? else {
            let recorded = records::last_job_named(cluster, &typed, None).await?;
            return of_deleted(&recorded.with_context(|| job.absence(cluster))?, args.output);
        };
        let admission = meta.label(label::MANAGED).and(Admission::of(&meta)).with_context(|| {
            format!("{job} is not queued by thorq; a job opts in with the label {}", label::QUEUE)
        })?;
        if let Some(Idle { state, phase, runs, reason, .. }) = idle {
            let report = json!({
                "namespace": cluster.namespace, "name": job.name, "state": state, "phase": phase, "runs": runs, "reason": reason,
            });
            return if args.output == Format::Json {
                output::json(&report)
            } else {
                Ok(format!("{job}: {}.\n", output::escape(&reason)))
            };
        }
        let why = planner.why(&admission.job_uid.or(meta.uid).unwrap_or_default()).await?;
        if let Some(own) = &why.job {
            let named = why.ahead.iter().flat_map(|group| &group.first).chain(&why.delays).chain([own]);
            let named = named.chain(why.victims.iter().map(|victim| &victim.job)).chain(&why.preempted_by);
            let names = Names::of(cluster, &cluster.scope(true).await?, named).await?;
            let answer = Answer { name: job, namespace: &cluster.namespace, why: &why, own, names };
            return if args.output == Format::Json {
                output::json(&answer.json())
            } else {
                Ok(answer.text()?)
            };
        }
        if let Some(outage) = why.outage {
            bail!("the planner has not seen {job}, and no job starts, because {outage}");
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    bail!("{job} has no pod that runs or waits; kubectl describe may say why")
}

/// A job that neither runs nor waits, of which its own object says all.
pub struct Idle {
    pub state: &'static str,
    pub phase: &'static str,
    pub runs: u32,
    pub reason: String,
    pub ending: Option<Ending>,
}

/// Words that follow "it has".
pub fn how_it_finished(has_failed: bool, cause: Option<&str>) -> String {
    if has_failed { format!("finished: it {}", cause.unwrap_or("failed")) } else { "finished".into() }
}

/// What the records say of a job that no longer exists.
fn of_deleted(job: &PastJob, format: Format) -> Result<String> {
    let how = how_it_finished(job.outcome != Outcome::Succeeded, job.cause.as_deref());
    let reason = format!("It has {how}. That was at {}, and only its record is left", job.ended);
    if format == Format::Json {
        let mut report = json!(PastJob { advice: None, ..job.clone() });
        json_patch::merge(&mut report, &json!({"state": "finished", "phase": "Finished", "reason": reason}));
        return output::json(&report);
    }
    let runs =
        if job.each_run.is_empty() { String::new() } else { format!("\n{}", runs_table(&job.each_run)) };
    Ok(format!("{}: {}.\n{runs}", output::escape(&job.title()), output::escape(&reason)))
}

/// None if it does not exist.
pub async fn look_up(job: &Named, cluster: &Cluster) -> Result<Option<(ObjectMeta, Option<Idle>)>> {
    if job.kind == Kind::TaskGroup {
        return Err(usage("only a job or a pod waits; thorq queue shows a group's tasks"));
    }

    let Some(found) = job.find(cluster).await? else { return Ok(None) };
    let (meta, task) = (found.metadata.clone(), job.kind.task(&found)?);
    let (admission, stamped) =
        (Admission::of(&meta), meta.stamp(annotation::RUNS).map_or(0, |runs: RunsStamp| runs.begun));
    let (runs, own_failure) = match job.kind {
        Kind::Job => {
            // A Job that runs once and succeeds has no stamp.
            let has_succeeded = found.data["status"]["succeeded"].as_u64().is_some_and(|pods| pods > 0);
            let found: Job = found.clone().try_parse()?;
            (
                stamped.max(has_succeeded.into()),
                admission.as_ref().and_then(|admission| failure::of_job(&found, admission)),
            )
        }
        Kind::Pod => {
            let (attempt, found): (Option<AttemptStamp>, Pod) =
                (meta.stamp(annotation::ATTEMPT), found.clone().try_parse()?);
            let runs = attempt.as_ref().map_or(0, AttemptStamp::run_number);
            (runs, admission.as_ref().and_then(|admission| failure::of_pod(&found, admission)))
        }
        _ => (stamped, meta.stamp(annotation::ENDED).and_then(|ended: EndedStamp| ended.failure)),
    };
    // A part of a workload is suspended with it, and a job that thorq has suspended is in the queue.
    let is_held = is_task(&meta) && meta.annotation(annotation::SUSPENDED).is_none();
    let suspended_by =
        job.kind.suspend_field().filter(|field| is_held && field.get(&found.data) == Some(&json!(true)));
    let (state, phase, reason) = if task.ending.is_some() {
        let failure = meta.stamp::<Advice>(annotation::RECOMMENDATION).and_then(|advice| advice.failure);
        let how = how_it_finished(task.ending == Some(Ending::Failed), failure.or(own_failure).as_deref());
        ("finished", "Finished", format!("It has {how}; thorq advice shows its advice"))
    } else if let Some(field) = suspended_by {
        ("suspended", "Held", format!("It is suspended, and joins the queue again when {field} is false"))
    } else {
        return Ok(Some((meta, None)));
    };
    Ok(Some((meta, Some(Idle { state, phase, runs, reason, ending: task.ending }))))
}

struct Answer<'a> {
    name: &'a Named,
    namespace: &'a str,
    why: &'a Why,
    own: &'a api::Job,
    names: Names,
}

impl Answer<'_> {
    /// None if the user may not see it.
    fn name_of(&self, job: &api::Job) -> Option<String> {
        let (namespace, name) = self.names.title(job)?;
        Some(if namespace == self.namespace { name } else { format!("{name} in {namespace}") })
    }

    fn json(&self) -> Value {
        let key = |job: &api::Job| {
            let key = self.names.tasks(job).next().map(|task| &task.key);
            json!({"namespace": key.map(|key| &key.namespace), "name": key.map(|key| &key.name),
                "project": job.project, "priority": job.priority, "expectedStart": job.expected_start})
        };
        let group = |group: &api::Ahead| {
            json!({"project": group.project, "priority": group.priority, "jobs": group.jobs, "because": group.because,
                "first": group.first.iter().map(key).collect::<Vec<_>>()})
        };
        let victim = |victim: &api::Victim| json!({"job": key(&victim.job), "at": victim.at, "reason": victim.reason, "lostSeconds": victim.lost_seconds});
        let preempted = |stamp: &PreemptedStamp| {
            json!({"times": stamp.times, "at": stamp.at, "reason": stamp.reason, "lostSeconds": stamp.lost_seconds,
                "project": stamp.project, "by": self.why.preempted_by.as_ref().map(key)})
        };
        let hint = |hint: &api::Hint| json!({"change": hint.change, "to": hint.to, "start": hint.start, "text": hint.text, "commands": self.commands(hint)});
        let own = self.own;
        json!({
            "namespace": self.namespace, "name": self.name.name, "queue": own.queue, "pool": own.pool, "project": own.project,
            "priority": own.priority, "state": queue::state(own), "phase": own.phase, "runs": own.runs,
            "position": own.position, "reason": own.reason,
            "expectedStart": own.expected_start, "started": own.started, "expectedEnd": own.expected_end,
            "wouldDelay": self.why.delays.as_ref().map(key),
            "ahead": self.why.ahead.iter().map(group).collect::<Vec<_>>(),
            "hints": self.why.hints.iter().map(hint).collect::<Vec<_>>(),
            "victims": self.why.victims.iter().map(victim).collect::<Vec<_>>(),
            "preempted": self.why.preempted.as_ref().map(preempted),
        })
    }

    fn text(&self) -> Result<String, std::fmt::Error> {
        let (api::Job { queue, pool, project, priority, .. }, mut text) = (self.own, String::new());
        let when = |time: Option<_>| {
            time.map_or("unknown".into(), |time| format!("{} ({time})", relative(time, self.why.now)))
        };
        let heading = |words: &str| output::paint(Colour::Bold, &format!("{words:<16}"));
        let state =
            self.own.position.map_or("is running".into(), |place| format!("is waiting, at position {place}"));
        writeln!(
            text,
            "{} {state} in pool {pool}: queue {queue}, project {project}, priority {priority}.\n",
            self.name
        )?;
        if let Some(reason) = &self.own.reason {
            let pods = if self.own.position.is_some() { "Reason" } else { "Its next pod" };
            writeln!(text, "{}{}.", heading(pods), output::escape(reason))?;
        }
        if let Some(other) = &self.why.delays {
            let name = self.name_of(other).unwrap_or_else(|| format!("a job of project {}", other.project));
            writeln!(text, "{}{name}, with {}", heading("Would delay"), count(other.pods as usize, "pod"))?;
        }
        match self.own.position {
            Some(_) => writeln!(text, "{}{}", heading("Expected start"), when(self.own.expected_start))?,
            None => writeln!(text, "{}{}", heading("Started"), when(self.own.started))?,
        }
        if self.own.runs > u32::from(self.own.position.is_none()) {
            writeln!(text, "{}{} so far", heading("Runs"), self.own.runs)?;
        }
        if self.own.position.is_none() || self.own.expected_end.is_some() {
            writeln!(text, "{}{}", heading("Expected end"), when(self.own.expected_end))?;
        }
        if let Some(stamp) = &self.why.preempted {
            let asker = self.why.preempted_by.as_ref().and_then(|job| self.name_of(job));
            let times = if stamp.times > 1 { format!("{} times, last ", stamp.times) } else { String::new() };
            let words = output::escape(&stamp.in_words(asker.as_deref()));
            writeln!(text, "{}{times}{}, {words}.", heading("Preempted"), when(Some(stamp.at)))?;
        }
        if !self.why.victims.is_empty() {
            write!(text, "\nStopped for it:\n{}", self.victims())?;
        }
        if !self.why.ahead.is_empty() {
            write!(text, "\nAhead of it:\n{}", self.ahead())?;
        }
        if !self.why.hints.is_empty() {
            writeln!(text, "\nTo start it sooner:")?;
        }
        for hint in &self.why.hints {
            writeln!(text, "  {}", hint.text)?;
            let needs = if hint.change == "priority" { "   # needs the verb raise-priority" } else { "" };
            self.commands(hint).iter().try_for_each(|command| writeln!(text, "    {command}{needs}"))?;
        }
        Ok(text)
    }

    /// A gang has its lowest member's level, and its longest member's walltime, so each member needs one.
    fn commands(&self, hint: &api::Hint) -> Vec<String> {
        self.names.tasks(self.own).filter_map(|task| command_for(hint, task)).collect()
    }

    fn victims(&self) -> String {
        let cells = |api::Victim { job, at, reason, lost_seconds }: &api::Victim| {
            vec![
                self.name_of(job).unwrap_or("-".into()),
                job.project.clone(),
                job.priority.clone(),
                relative(*at, self.why.now),
                reason.map(|reason| format!("{reason:?}")).unwrap_or_default(),
                walltime::format(Seconds(*lost_seconds)),
            ]
        };
        let (first, rest) = self.why.victims.split_at(self.why.victims.len().min(MOST_ROWS));
        let table = output::table(
            &["JOB", "PROJECT", "PRIORITY", "WHEN", "REASON", "WORK LOST"],
            first.iter().map(cells),
        );
        indented(&table, rest.len())
    }

    fn ahead(&self) -> String {
        let cells = |group: &api::Ahead| {
            let mut names: Vec<_> = group.first.iter().filter_map(|job| self.name_of(job)).collect();
            if (1..group.jobs as usize).contains(&names.len()) {
                names.push("...".into());
            }
            let names = if names.is_empty() { "-".into() } else { names.join(", ") };
            vec![
                group.jobs.to_string(),
                group.project.clone(),
                group.priority.clone(),
                group.because.clone(),
                names,
            ]
        };
        let (first, rest) = self.why.ahead.split_at(self.why.ahead.len().min(MOST_ROWS));
        let table =
            output::table(&["JOBS", "PROJECT", "PRIORITY", "BECAUSE", "SUCH AS"], first.iter().map(cells));
        indented(&table, rest.iter().map(|group| group.jobs as usize).sum())
    }
}

/// The command that makes the change of `hint` to one task, if it can be made in place.
pub fn command_for(hint: &api::Hint, Target { kind, key, .. }: &Target) -> Option<String> {
    let (task, namespace) = (Named { kind: *kind, name: key.name.to_string() }, &key.namespace);
    match hint.change.as_str() {
        "priority" => Some(format!("thorq priority -n {namespace} {task} {}", hint.to)),
        "walltime" => Some(format!("thorq edit -n {namespace} {task} --walltime {}", hint.to)),
        _ => None,
    }
}

/// A table, and a line for the jobs that it leaves out.
fn indented(table: &str, more_jobs: usize) -> String {
    let more = (more_jobs > 0).then(|| format!("and {}", count(more_jobs, "more job")));
    table.lines().chain(more.as_deref()).map(|line| format!("  {line}\n")).collect()
}
