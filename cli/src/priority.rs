//! `thorq priority`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kube::api::Patch;
use serde::Serialize;
use serde_json::json;
use thorq_crds::TaskGroup;
use thorq_crds::admission::Admission;
use thorq_crds::names::label;
use thorq_policy::Priority;
use thorq_runtime::group::tasks_of_group;
use thorq_runtime::write::Kind;

use crate::cluster::Cluster;
use crate::named::{Named, Typed};
use crate::output::{self, Format};

const PATIENCE: Duration = Duration::from_secs(30);

/// Change the priority of a task, or of all the tasks of a group
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  thorq priority job/etl high\n  thorq priority taskgroup/release-42 highest -n ci"
)]
pub struct Args {
    /// job/NAME, pod/NAME, taskgroup/NAME, or a workload such as jobset/NAME
    object: Typed,
    /// highest, very-high, high, medium, low, very-low or lowest
    level: Priority,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
struct Change {
    object: String,
    namespace: String,
    from: Option<Priority>,
    to: Priority,
    /// None if the user may not list the group's tasks.
    #[serde(flatten)]
    tasks: Option<Tasks>,
}

#[derive(Default, Serialize)]
struct Tasks {
    changed: usize,
    /// Finished, or past their deadline.
    skipped: usize,
    unchanged: usize,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let (object, to) = (args.object.resolve(cluster).await?, args.level);
    let (from, tasks) = match object.kind {
        Kind::TaskGroup => change_group(args, cluster).await?,
        _ => change_task(&object, args, cluster).await?,
    };
    let object = object.to_string();
    if args.output == Format::Json {
        return output::json(&Change { object, namespace: cluster.namespace.clone(), from, to, tasks });
    }
    let what = match from {
        Some(from) if from == to => format!("is {to} already"),
        Some(from) => format!("changed from {from} to {to}"),
        None => format!("set to {to}"),
    };
    let Some(Tasks { changed, skipped, unchanged }) = tasks else {
        return Ok(format!("{object} {what}; you may not list its tasks, so they were not counted\n"));
    };
    let why = if skipped > 0 { " (finished or past the deadline)" } else { "" };
    let rest = if unchanged > 0 { format!(", {unchanged} unchanged") } else { String::new() };
    let plural = if changed == 1 { "" } else { "s" };
    Ok(format!("{object} {what}: {changed} task{plural} changed, {skipped} skipped{why}{rest}\n"))
}

async fn change_task(
    named: &Named,
    args: &Args,
    cluster: &Cluster,
) -> Result<(Option<Priority>, Option<Tasks>)> {
    let (api, name) = (named.api(cluster), &named.name);
    let deadline = Instant::now() + PATIENCE;
    let (object, from) = loop {
        let object = api.get(name).await?;
        Admission::of(&object.metadata)
            .with_context(|| format!("{named} is not queued by thorq, so it has no priority"))?;
        let task = named.kind.task(&object)?;
        let group = match &task.group {
            Some(group) => cluster.api::<TaskGroup>().get(group).await.ok(),
            None => None,
        };
        // Setting a label that is behind its group's edit to what it says already would be no edit.
        let from = task.priority(group.as_ref(), Timestamp::now());
        if task.labelled != args.level || from == args.level {
            break (object, from);
        }
        ensure!(
            Instant::now() < deadline,
            "{named} has yet to be given its group's {from}; is the operator running?"
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    };
    let changed = usize::from(from != args.level);
    if changed > 0 {
        let patch =
            json!({"metadata": {"uid": object.metadata.uid, "labels": {label::PRIORITY: args.level}}});
        api.patch_metadata(name, &Default::default(), &Patch::Merge(patch)).await?;
    }
    Ok((Some(from), Some(Tasks { changed, skipped: 0, unchanged: 1 - changed })))
}

async fn change_group(args: &Args, cluster: &Cluster) -> Result<(Option<Priority>, Option<Tasks>)> {
    let (api, name) = (cluster.api::<TaskGroup>(), &args.object.name);
    let group = api.get(name).await?;
    let members = match tasks_of_group(&cluster.client, cluster.kinds().await?, &cluster.key(name)).await {
        Err(kube::Error::Api(status)) if status.code == 403 => None,
        members => Some(members?),
    };
    let (is_new, now) = (group.spec.priority != Some(args.level), Timestamp::now());
    if is_new {
        let patch = json!({"metadata": {"uid": group.metadata.uid}, "spec": {"priority": args.level}});
        api.patch(name, &Default::default(), &Patch::Merge(patch)).await?;
    }
    let mut tasks = Tasks::default();
    for (_, task) in members.iter().flatten() {
        *if is_new && task.is_settled(Some(&group), now) {
            &mut tasks.skipped
        } else if is_new && task.priority(Some(&group), now) != args.level {
            &mut tasks.changed
        } else {
            &mut tasks.unchanged
        } += 1;
    }
    Ok((group.spec.priority, members.map(|_| tasks)))
}
