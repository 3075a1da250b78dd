//! `thorq hold`, `unhold`, `requeue` and `cancel`: one change, made to each of some jobs.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use futures::{StreamExt, stream};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use serde::Serialize;
use serde_json::{Value, json};
use thorq_crds::api::{self, Plan, alias};
use thorq_crds::controls::{Hold, Switches};
use thorq_crds::names::annotation;
use thorq_runtime::write::{Kind, Target};

use crate::cluster::{AT_ONCE, Cluster, FIELD_MANAGER, Scope};
use crate::named::{Named, Typed};
use crate::output::{self, Format};
use crate::plan::Planner;
use crate::select::{Selection, Task, jobs_by_alias};
use crate::usage;

/// Keep jobs from starting. A running job runs on
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq hold etl\n  thorq hold --admin -A --user ana --state waiting")]
pub struct HoldArgs {
    /// So that the job's owner cannot lift it. It needs the verb hold on the job's queue
    #[arg(long)]
    admin: bool,
    #[command(flatten)]
    jobs: Jobs,
}

/// Lift the hold on jobs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq unhold etl\n  thorq unhold -A --project physics")]
pub struct UnholdArgs {
    #[command(flatten)]
    jobs: Jobs,
}

/// Stop running jobs, and queue them again
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq requeue etl\n  thorq requeue --hold --queue gpu -A")]
pub struct RequeueArgs {
    /// Put them on hold too
    #[arg(long)]
    hold: bool,
    #[command(flatten)]
    jobs: Jobs,
}

/// Delete jobs that wait or run
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq cancel etl rayjob/tune\n  thorq cancel -A --user ana --dry-run")]
pub struct CancelArgs {
    #[command(flatten)]
    jobs: Jobs,
}

#[derive(clap::Args)]
struct Jobs {
    /// NAME, job/NAME, pod/NAME, a workload such as jobset/NAME, or taskgroup/NAME for all its tasks
    #[arg(value_name = "JOB")]
    names: Vec<Typed>,
    /// Every job in the namespace
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// In all namespaces in which you may list Jobs
    #[arg(short = 'A', long, conflicts_with = "names")]
    all_namespaces: bool,
    /// Change nothing, and say what would be changed or refused
    #[arg(long)]
    dry_run: bool,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Control {
    Hold(Hold),
    Unhold,
    Requeue { and_hold: bool },
    Cancel,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    changed: Vec<Row>,
    /// They were as asked already.
    unchanged: Vec<Row>,
    failed: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    object: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub async fn hold(args: &HoldArgs, cluster: &Cluster) -> Result<()> {
    run(Control::Hold(if args.admin { Hold::Admin } else { Hold::User }), &args.jobs, cluster).await
}

pub async fn unhold(args: &UnholdArgs, cluster: &Cluster) -> Result<()> {
    run(Control::Unhold, &args.jobs, cluster).await
}

pub async fn requeue(args: &RequeueArgs, cluster: &Cluster) -> Result<()> {
    run(Control::Requeue { and_hold: args.hold }, &args.jobs, cluster).await
}

pub async fn cancel(args: &CancelArgs, cluster: &Cluster) -> Result<()> {
    run(Control::Cancel, &args.jobs, cluster).await
}

async fn run(control: Control, args: &Jobs, cluster: &Cluster) -> Result<()> {
    if args.names.is_empty() && args.selection.is_empty() && !args.all {
        return Err(usage(
            "name a job, select some with --user, --queue, --project, --state or -l, or give --all",
        ));
    }
    let needs_plan = args.selection.needs_plan() || matches!(control, Control::Requeue { .. });
    let plan = if needs_plan { Some(Planner::find(cluster).await?.plan().await?) } else { None };
    let mut report = Report { dry_run: args.dry_run, ..Report::default() };
    let tasks = find_tasks(args, cluster, plan.as_ref(), &mut report).await?;
    if tasks.is_empty() && report.failed.is_empty() {
        output::note("no job that waits or runs matches; thorq queue -A lists them all");
    }
    let change =
        Change { control, dry_run: args.dry_run, jobs: plan.as_ref().map(jobs_by_alias).unwrap_or_default() };
    let outcomes = stream::iter(&tasks).map(|(task, is_named)| change.make(task, *is_named, cluster));
    for ((task, _), outcome) in tasks.iter().zip(outcomes.buffered(AT_ONCE).collect::<Vec<_>>().await) {
        let Target { kind, key, .. } = &task.target;
        let object = Named { kind: *kind, name: key.name.to_string() }.to_string();
        let row = Row { namespace: key.namespace.to_string(), object, error: None };
        match outcome {
            Ok(true) => report.changed.push(row),
            Ok(false) => report.unchanged.push(row),
            Err(error) => {
                report.failed.push(Row { error: Some(format!("{:#}", cluster.in_plain_words(error))), ..row })
            }
        }
    }
    output::print(&match args.output {
        Format::Json => output::json(&report)?,
        Format::Table => report.in_words(control),
    })?;
    ensure!(report.failed.is_empty(), "could not change {}", output::count(report.failed.len(), "job"));
    Ok(())
}

/// Each task, and whether the user has named it. A name that is no task's is a failure in `report`.
async fn find_tasks(
    args: &Jobs,
    cluster: &Cluster,
    plan: Option<&Plan>,
    report: &mut Report,
) -> Result<Vec<(Task, bool)>> {
    let selected = |tasks: Vec<Task>| tasks.into_iter().map(|task| (task, false));
    if args.names.is_empty() {
        let scope = cluster.scope(args.all_namespaces).await?;
        return Ok(selected(args.selection.tasks(cluster, &scope, plan).await?).collect());
    }
    let mut tasks = Vec::new();
    for typed in &args.names {
        let named = typed.resolve(cluster).await?;
        if named.kind == Kind::TaskGroup {
            tasks.extend(selected(
                args.selection.in_group(&named.name).tasks(cluster, &Scope::One, plan).await?,
            ));
            continue;
        } else if !args.selection.is_empty() {
            return Err(usage("name jobs or select them, and not both"));
        }
        match named.task(cluster).await {
            Ok(task) => tasks.push((task, true)),
            Err(error) => {
                let error = Some(format!("{:#}", cluster.in_plain_words(error)));
                report.failed.push(Row {
                    namespace: cluster.namespace.clone(),
                    object: named.to_string(),
                    error,
                });
            }
        }
    }
    tasks.sort_by(|(a, _), (b, _)| a.target.cmp(&b.target));
    tasks.dedup_by(|(a, _), (b, _)| a.target == b.target);
    Ok(tasks)
}

struct Change<'a> {
    control: Control,
    dry_run: bool,
    /// By their tasks' aliases, if the plan has been read.
    jobs: HashMap<&'a str, &'a api::Job>,
}

impl Change<'_> {
    /// Says whether that was a change.
    async fn make(&self, task: &Task, is_named: bool, cluster: &Cluster) -> Result<bool> {
        ensure!(!task.has_ended, "it has finished");
        let held = Switches::of(&task.meta).hold;
        let hold = match self.control {
            Control::Cancel => return delete(&task.target, self.dry_run, cluster).await,
            Control::Requeue { and_hold } => {
                return self.requeue(task, and_hold && held.is_none(), is_named, cluster).await;
            }
            Control::Hold(hold) => held.max(Some(hold)),
            Control::Unhold => None,
        };
        if hold != held {
            self.annotate(task, json!({annotation::HOLD: hold.map(Hold::as_str)}), cluster).await?;
        }
        Ok(hold != held)
    }

    /// A job that does not run is a failure if it was named, and is passed over if it was selected.
    async fn requeue(&self, task: &Task, and_hold: bool, is_named: bool, cluster: &Cluster) -> Result<bool> {
        let Some(job) = self.jobs.get(&*alias(&task.target.uid)).filter(|job| job.phase == "Running") else {
            return if is_named { bail!("it is not running") } else { Ok(false) };
        };
        let mut annotations = json!({annotation::REQUEUE: job.runs.to_string()});
        if and_hold {
            annotations[annotation::HOLD] = json!(Hold::User.as_str());
        }
        let is_accepted = self.annotate(task, annotations, cluster).await?.requeue == Some(job.runs);
        // The requeue of another member of its gang may just have ended the run.
        ensure!(is_accepted || job.tasks.len() > 1, "its run {} is over", job.runs);
        Ok(true)
    }

    async fn annotate(&self, task: &Task, annotations: Value, cluster: &Cluster) -> Result<Switches> {
        let Target { kind, key, uid } = &task.target;
        let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": annotations}}));
        let params = PatchParams {
            dry_run: self.dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let patched =
            kind.api(&cluster.client, &key.namespace).patch_metadata(&key.name, &params, &patch).await?;
        Ok(Switches::of(&patched.metadata))
    }
}

/// Says whether the job was still there.
pub async fn delete(Target { kind, key, uid }: &Target, dry_run: bool, cluster: &Cluster) -> Result<bool> {
    let only_this = Preconditions { uid: Some(uid.to_string()), resource_version: None };
    // By default the API server would leave a Job's pods running.
    let params = DeleteParams { dry_run, ..DeleteParams::background().preconditions(only_this) };
    match kind.api(&cluster.client, &key.namespace).delete(&key.name, &params).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
        deleted => Ok(deleted.map(|_| true)?),
    }
}

impl Report {
    fn in_words(&self, control: Control) -> String {
        let (done, as_asked) = match control {
            Control::Hold(_) => ("put on hold", "on hold already"),
            Control::Unhold => ("taken off hold", "not on hold"),
            Control::Requeue { .. } => ("requeued", "not running"),
            Control::Cancel => ("cancelled", "gone already"),
        };
        let would = if self.dry_run { "would be " } else { "" };
        let mut text = String::new();
        if self.dry_run {
            text.extend(self.changed.iter().map(|row| format!("{} in {}\n", row.object, row.namespace)));
        }
        text += &format!("{} {would}{done}", output::count(self.changed.len(), "job"));
        if !self.unchanged.is_empty() {
            text += &format!("; {} {as_asked}", self.unchanged.len());
        }
        text += ".\n";
        for Row { namespace, object, error } in &self.failed {
            text += &format!(
                "Failed for {object} in {namespace}: {}\n",
                output::brief(error.as_deref().unwrap_or_default())
            );
        }
        text
    }
}
