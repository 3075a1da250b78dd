//! The commands that act on a job. The dashboard itself changes nothing.

use maud::{Markup, html};
use serde_json::json;
use thorq_crds::controls::Switches;
use thorq_crds::names::{Meta, label};
use thorq_crds::{api, walltime};
use thorq_runtime::write::Kind;

use crate::dashboard::job_details::ExistingJob;
use crate::dashboard::pages::parts::command;
use crate::named::Named;

/// Those that make sense in its state. `planned` is there while it waits or runs, and `flags` choose the cluster.
pub fn show(
    ExistingJob { target, meta, admission, idle, .. }: &ExistingJob,
    planned: Option<&api::Job>,
    flags: &str,
) -> Markup {
    let (task, namespace) =
        (Named { kind: target.kind, name: target.key.name.to_string() }, &target.key.namespace);
    let thorq = |verb: &str, more: &str| format!("thorq {verb} -n {namespace} {task}{more}{flags}");
    let pods = match meta.label(label::PART_OF) {
        Some(part_of) if target.kind != Kind::Pod => format!("-l {}={part_of}", label::PART_OF),
        _ => task.to_string(),
    };
    let logs = ("Read its output", format!("kubectl logs -n {namespace} {pods}{flags}"));
    // A gang starts and stops whole, so these name all its members.
    let gang = meta.label(label::GANG).map(|gang| format!("-l {}={gang}", label::GANG));
    let whole = |verb: &str| {
        format!("thorq {verb} -n {namespace} {}{flags}", gang.clone().unwrap_or(task.to_string()))
    };
    let suspend_field = target.kind.suspend_field();
    let mut commands = Vec::new();
    if idle.as_ref().is_some_and(|idle| idle.ending.is_some()) {
        commands.extend([logs, ("Get its advice", thorq("advice", ""))]);
        commands.push(("Delete it", format!("kubectl delete -n {namespace} {task}{flags}")));
    } else {
        if let (Some(_), Some(field)) = (idle, &suspend_field) {
            let mut patch = json!({});
            field.set(&mut patch, false);
            commands.push((
                "Resume it",
                format!("kubectl patch -n {namespace} {task} --type merge -p '{patch}'{flags}"),
            ));
        } else if planned.is_some_and(|job| job.position.is_none()) {
            commands.push(logs);
            if suspend_field.is_some() {
                commands.push(("Stop it, and queue it again", whole("requeue")));
            }
        } else if suspend_field.is_some() {
            commands.push(("Move it to another queue", thorq("edit", " --queue QUEUE")));
        }
        commands.push(match Switches::of(meta).hold {
            Some(_) => ("Lift its hold", whole("unhold")),
            None => ("Hold it", whole("hold")),
        });
        let walltime = walltime::format(admission.walltime_sec);
        commands.push(("Change its priority", thorq("priority", " LEVEL")));
        commands.push(("Change its walltime", thorq("edit", &format!(" --walltime {walltime}"))));
        commands.push(("Cancel it", whole("cancel")));
    }
    html! {
        dl #commands { @for (purpose, text) in commands { div data-key=(purpose) { dt { (purpose) } dd { (command(&text)) } } } }
    }
}
