//! Prints the log of a pod's work container as it is written.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use futures::AsyncBufReadExt;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::Api;
use kube::api::LogParams;
use thorq_crds::admission::Admission;

use crate::cluster::is_forbidden;
use crate::output;

const RECONNECT_AFTER: Duration = Duration::from_secs(1);
/// How often the log of a container that has ended is asked for, if its node does not answer.
const LAST_TRIES: u32 = 3;

/// The name of the container that does the pod's work, and its state, once the kubelet has said.
pub fn work_container(pod: &Pod) -> Option<(&str, &ContainerState)> {
    let name = Admission::of(&pod.metadata)?.container;
    let status =
        pod.status.as_ref()?.container_statuses.iter().flatten().find(|status| status.name == name)?;
    Some((&status.name, status.state.as_ref()?))
}

/// Returns when the container has ended, or its pod is gone. Each line begins with `prefix`.
pub async fn follow(pods: Api<Pod>, name: String, container: String, prefix: String) {
    let params =
        LogParams { container: Some(container), follow: true, timestamps: true, ..LogParams::default() };
    let (mut printed, mut tries_left) = (Printed::default(), LAST_TRIES);
    loop {
        // It is asked first, so that a log which is read after the end is known to be whole.
        let has_ended = match pods.get_opt(&name).await {
            Ok(None) => return,
            Ok(Some(pod)) => has_ended(&pod),
            Err(_) => false,
        };
        match print_new_lines(&pods, &name, &params, &prefix, &mut printed).await {
            Ok(()) if has_ended => return,
            Err(error) if has_ended && tries_left == 0 || error.downcast_ref().is_some_and(is_forbidden) => {
                return output::note(&format!("cannot read the log of pod {name}: {error}"));
            }
            _ => tries_left -= u32::from(has_ended),
        }
        // A proxy may cut a stream that has long been silent.
        tokio::time::sleep(RECONNECT_AFTER).await;
    }
}

fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
        || work_container(pod).is_some_and(|(_, state)| state.terminated.is_some())
}

/// Leaves out what earlier calls have `printed`. A line is known by its time, since the kubelet
/// drops the oldest lines of a long log.
async fn print_new_lines(
    pods: &Api<Pod>,
    name: &str,
    params: &LogParams,
    prefix: &str,
    printed: &mut Printed,
) -> anyhow::Result<()> {
    let mut log = std::pin::pin!(pods.log_stream(name, params).await?);
    let (mut line, mut to_skip) = (Vec::new(), *printed);
    while log.read_until(b'\n', &mut line).await? > 0 {
        let text = String::from_utf8_lossy(&line);
        let (time, words) = text.split_once(' ').unwrap_or(("", &text));
        let time = time.parse().unwrap_or(printed.time);
        if !to_skip.covers(time) {
            printed.add(time);
            print_line(prefix, words.trim_end_matches(['\n', '\r']));
        }
        line.clear();
    }
    Ok(())
}

/// The time of the latest line that has been printed, and how many have had that time.
#[derive(Clone, Copy, Default)]
struct Printed {
    time: jiff::Timestamp,
    lines: u32,
}

impl Printed {
    fn add(&mut self, time: jiff::Timestamp) {
        if time > self.time {
            *self = Self { time, lines: 0 };
        }
        self.lines += u32::from(time == self.time);
    }

    /// Whether the next line of a log that is read again, which has this time, is among those.
    fn covers(&mut self, time: jiff::Timestamp) -> bool {
        let is_covered = time <= self.time && self.lines > 0;
        self.lines -= u32::from(is_covered && time == self.time);
        is_covered
    }
}

/// A file or a CI system gets the job's own colours. A terminal gets no control characters.
fn print_line(prefix: &str, line: &str) {
    let mut out = std::io::stdout().lock();
    let line = if out.is_terminal() { output::escape(&line.replace('\t', "    ")) } else { line.into() };
    // The exit code is wanted even if nobody reads the log any more.
    let _ = writeln!(out, "{prefix}{line}");
}
