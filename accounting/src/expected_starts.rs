//! Notes the first expected start of each waiting job, for the report to compare with the real one.
//!
//! The planner works expected starts out only when it is asked, so this asks as `thorq queue` does.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use thorq_crds::api;

use crate::database::Database;

/// A plan costs the planner time for each of its jobs, so the pause is at least this long for each.
const PAUSE_PER_JOB: Duration = Duration::from_millis(4);
/// The proxy picks a replica at random, and only the one that plans answers.
const TRIES: usize = 8;
const PATIENCE: Duration = Duration::from_secs(30);

/// The little that is needed of an [`api::Plan`], which can be large.
#[derive(Deserialize)]
struct Plan {
    now: Timestamp,
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    tasks: Vec<String>,
    runs: u32,
    expected_start: Option<Timestamp>,
}

pub async fn follow(client: Client, namespace: String, database: Arc<Database>, interval: Duration) {
    let (mut noted, mut pause) = (HashSet::new(), interval);
    loop {
        tokio::time::sleep(pause).await;
        let round = async {
            let plan = tokio::time::timeout(PATIENCE, read_plan(&client, &namespace)).await??;
            pause = interval.max(PAUSE_PER_JOB * plan.jobs.len() as u32);
            note(plan, &mut noted, &database).await
        };
        // The planner and the database each have an alert of their own.
        if let Err(error) = round.await {
            tracing::debug!(%error, "cannot note the expected starts");
        }
    }
}

async fn read_plan(client: &Client, namespace: &str) -> Result<Plan> {
    let request = http::Request::get(api::path(namespace, "plan")).body(Vec::new())?;
    for _ in 1..TRIES {
        match client.request(request.clone()).await {
            Err(kube::Error::Api(status)) if status.code == api::STANDING_BY => {}
            answer => return Ok(answer?),
        }
    }
    Ok(client.request(request).await?)
}

/// `noted` has the aliases of the waiting jobs that the store knows already.
async fn note(plan: Plan, noted: &mut HashSet<String>, database: &Database) -> Result<()> {
    let mut waiting = Vec::new();
    for job in plan.jobs.into_iter().filter(|job| job.runs == 0) {
        // To expect a start that is already under way takes no skill.
        if let Some(start) = job.expected_start.filter(|&start| start > plan.now) {
            waiting.extend(job.tasks.into_iter().map(|alias| (alias, start)));
        }
    }
    let new: Vec<_> = waiting.iter().filter(|(alias, _)| !noted.contains(alias)).cloned().collect();
    if !new.is_empty() {
        database.store().await?.note_expected_starts(&new, plan.now).await?;
    }
    *noted = waiting.into_iter().map(|(alias, _)| alias).collect();
    Ok(())
}
