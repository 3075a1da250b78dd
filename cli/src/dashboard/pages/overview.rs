//! The first page: each pool's load, timeline and next jobs, the projects, and the savings.

use maud::{Markup, html};
use thorq_crds::api::{Plan, Pool, SpanKind};
use thorq_crds::requests::{self, CPU, MEMORY};

use super::parts::{command, legend, meter};
use super::{Page, cost, jobs, projects, timeline, when_read};
use crate::dashboard::job_list::{self, Row};
use crate::dashboard::query::link;
use crate::dashboard::sources::Sources;
use crate::dashboard::tasks::TaskIndex;
use crate::dashboard::timeline::{LEGEND, amount, unit};
use crate::output::count;

const MOST_RUNNING: usize = 5;
const MOST_WAITING: usize = 10;
const MOST_PROJECTS: usize = 12;
const MOST_WORKLOADS: usize = 5;

pub async fn page(sources: &Sources) -> Page {
    let (plan, queues, shares, savings) =
        tokio::join!(sources.plan(), sources.queues(), sources.projects(), sources.savings());
    let tasks = sources.tasks.read();
    let body = html! {
        h1.unseen { "Overview" }
        (when_read(&plan, "the pools", |plan| html! {
            (next_step(plan, queues.value.as_deref(), sources))
            (pools(plan, &tasks))
        }))
        section #projects {
            h2 { a href="projects" { "Projects" } }
            (when_read(&shares, "the projects", |shares| projects::usage(shares, MOST_PROJECTS)))
        }
        section #savings {
            h2 { a href="cost" { "Savings" } }
            (when_read(&savings, "the savings", |savings| cost::savings(savings, MOST_WORKLOADS)))
        }
    };
    let freshness = plan.freshness.and(&tasks.freshness()).and(&shares.freshness).and(&savings.freshness);
    Page { title: "Overview".into(), body, freshness }
}

/// What to do on a cluster where nothing runs or waits.
fn next_step(plan: &Plan, queues: Option<&Vec<String>>, sources: &Sources) -> Markup {
    let flags = &sources.cluster.flags;
    if !plan.jobs.is_empty() {
        return html! {};
    }
    html! {
        section #next-step .card {
            h2 { "No job is running or waiting" }
            @if plan.pools.is_empty() {
                p { "There is no WorkerPool. An administrator creates one, to say which nodes thorq may use." }
                (command(&format!("kubectl explain workerpool.spec{flags}")))
            } @else if plan.pools.iter().all(|pool| pool.nodes.is_empty()) {
                p { "No pool has a node. Add nodes, or compare each pool's nodeSelector with the nodes' labels." }
                (command(&format!("kubectl get workerpools,nodes --show-labels{flags}")))
            } @else if let Some(queue) = queues.and_then(|queues| queues.first()) {
                p { "Submit a first job, and it will show here." }
                @let namespace = sources.only_namespace().map(|name| format!(" -n {name}")).unwrap_or_default();
                (command(&format!("thorq submit{flags}{namespace} --queue {queue} --image busybox -- sleep 60")))
            } @else if queues.is_some() {
                p { "There is no ThorQueue, and every job needs one. An administrator creates it." }
                (command(&format!("kubectl explain thorqueue.spec{flags}")))
            }
        }
    }
}

fn pools(plan: &Plan, tasks: &TaskIndex) -> Markup {
    let visible = job_list::visible(plan, tasks);
    let has_no_pool = |row: &&Row| plan.pools.iter().all(|pool| pool.name != row.job.pool);
    let strays: Vec<_> = visible.iter().filter(has_no_pool).take(MOST_WAITING).copied().collect();
    html! {
        (jobs::warnings(plan))
        (jobs::whose_jobs(plan, visible.len(), tasks))
        @for pool in &plan.pools {
            section data-key=(pool.name) {
                h2 { a href=(link("timeline", "pool", &pool.name)) { "Pool " (pool.name) } " " small { (summary(pool, plan)) } }
                @if pool.nodes.is_empty() { p.note { "It has no nodes." } } @else {
                    (load(pool, plan))
                    (timeline::at_a_glance(pool, plan, tasks))
                    (legend(&LEGEND))
                }
                (next_jobs(pool, &visible, plan, tasks))
            }
        }
        @if !strays.is_empty() {
            section #strays { h2 { "Jobs whose pool is missing" } (jobs::plain_table("Jobs with no pool", &strays, plan, tasks)) }
        }
    }
}

fn summary(pool: &Pool, plan: &Plan) -> String {
    let jobs = || plan.jobs.iter().filter(|job| job.pool == pool.name);
    let waiting = jobs().filter(|job| job.position.is_some()).count();
    let nodes = count(pool.nodes.len(), "node");
    format!("{} · {nodes} · {} running, {waiting} waiting", pool.policy, jobs().count() - waiting)
}

/// How much is taken now of the CPUs, the memory and each kind of device.
fn load(pool: &Pool, plan: &Plan) -> Markup {
    let (mut taken, mut offered) = (vec![0i64; pool.resources.len()], vec![0i64; pool.resources.len()]);
    let add = |sums: &mut [i64], amounts: &[i64], times: u32| {
        let pairs = sums.iter_mut().zip(amounts);
        pairs.for_each(|(sum, amount)| *sum = sum.saturating_add(amount.saturating_mul(times.into())));
    };
    for node in &pool.nodes {
        add(&mut offered, &node.capacity, 1);
        add(&mut taken, &node.others, 1);
    }
    for (_, span) in plan.spans_in(&pool.name).filter(|(_, span)| span.kind <= SpanKind::Backfilled) {
        span.pods.iter().for_each(|&(_, shape, pods)| add(&mut taken, &pool.shapes[shape as usize], pods));
    }
    let is_shown = |name: &str| [CPU, MEMORY].contains(&name) || requests::is_device(name);
    html! {
        p.loads { @for (place, name) in pool.resources.iter().enumerate() { @if is_shown(name) && offered[place] > 0 {
            span title=(name) {
                (meter(name, taken[place] as f64, offered[place] as f64))
                (amount(name, taken[place])) " of " (amount(name, offered[place])) " " (unit(name)) " taken"
            }
        } } }
    }
}

fn next_jobs(pool: &Pool, visible: &[Row], plan: &Plan, tasks: &TaskIndex) -> Markup {
    let own = || visible.iter().filter(|row| row.job.pool == pool.name).copied();
    let running = own().filter(|row| row.job.position.is_none()).take(MOST_RUNNING);
    let shown: Vec<_> =
        running.chain(own().filter(|row| row.job.position.is_some()).take(MOST_WAITING)).collect();
    let all = own().count();
    html! {
        @if !shown.is_empty() { (jobs::plain_table(&format!("Jobs of pool {}", pool.name), &shown, plan, tasks)) }
        @if all > shown.len() { p data-key="all" { a href=(link("jobs", "pool", &pool.name)) { "All " (count(all, "job")) } } }
    }
}
