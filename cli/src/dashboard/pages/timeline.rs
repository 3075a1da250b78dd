//! The timeline's page: its controls, its charts, and in words what is reserved or closed.

use std::ops::RangeInclusive;

use maud::{Markup, html};
use thorq_crds::api::{Plan, Pool, SpanKind};
use thorq_crds::walltime;
use thorq_policy::Seconds;

use super::parts::{self, Paging, job_link, legend, scrolling, step, when};
use super::{Page, absence, forms, jobs};
use crate::dashboard::query::{BadQuery, Query};
use crate::dashboard::sources::Sources;
use crate::dashboard::tasks::TaskIndex;
use crate::dashboard::timeline::{
    Axis, Chart, Grouping, LEGEND, Lane, Selection, ZOOM_STEPS, main_resources, unit,
};
use crate::output::count;

const LANES_ON_A_PAGE: usize = 64;
const LANES_AT_A_GLANCE: usize = 12;
const MOST_LISTED: usize = 20;
const ALL_NODES: RangeInclusive<usize> = 1..=usize::MAX;
const TOO_OLD: &str = "The cluster's thorq is older than this command. Upgrade it to see the timeline.";

pub async fn page(sources: &Sources, query: &Query) -> Result<Page, BadQuery> {
    let plan = sources.plan().await;
    let tasks = sources.tasks.read();
    let view = match plan.value.as_deref().map(|plan| (plan, chosen_pool(plan, query))) {
        None => absence(&plan.freshness, "the plan"),
        Some((_, Ok(None))) => html! { p { "There is no WorkerPool." } },
        Some((plan, Ok(Some(pool)))) => View::new(plan, &tasks, pool, query)?.show(),
        Some((_, Err(bad_query))) => return Err(bad_query),
    };
    let body = html! { h1 { "Timeline" } (view) };
    Ok(Page { title: "Timeline".into(), body, freshness: plan.freshness.and(&tasks.freshness()) })
}

/// The one that `query` names, or else the largest.
fn chosen_pool<'a>(plan: &'a Plan, query: &Query) -> Result<Option<&'a Pool>, BadQuery> {
    let find = |name: &str| plan.pools.iter().find(|pool| pool.name == name).ok_or("there is no such pool");
    Ok(query.read("pool", find)?.or(plan.pools.iter().max_by_key(|pool| pool.nodes.len())))
}

/// The charts of a whole pool, with few lanes.
pub fn at_a_glance(pool: &Pool, plan: &Plan, tasks: &TaskIndex) -> Markup {
    let view = View::whole(plan, tasks, pool, &Query::default());
    html! {
        @if pool.resources.is_empty() { p.trouble { (TOO_OLD) } }
        @for &resource in &view.resources { (view.chart(resource, &view.lanes(resource, LANES_AT_A_GLANCE))) }
    }
}

/// What the user has chosen to see.
struct View<'a> {
    plan: &'a Plan,
    tasks: &'a TaskIndex,
    pool: &'a Pool,
    query: Query,
    /// Places in the pool's resources. Each has a chart.
    resources: Vec<usize>,
    axis: Axis,
    /// None for the finest that fits on a page.
    grouping: Option<Grouping>,
    node_numbers: RangeInclusive<usize>,
    page: usize,
}

impl<'a> View<'a> {
    fn whole(plan: &'a Plan, tasks: &'a TaskIndex, pool: &'a Pool, query: &Query) -> Self {
        let axis = Axis { now: plan.now, ahead: 0, length: Axis::fitting_length(plan, &pool.name) };
        let (query, resources) = (query.with("pool", &pool.name), main_resources(pool));
        Self { plan, tasks, pool, query, resources, axis, grouping: None, node_numbers: ALL_NODES, page: 1 }
    }

    fn new(plan: &'a Plan, tasks: &'a TaskIndex, pool: &'a Pool, query: &Query) -> Result<Self, BadQuery> {
        let whole = Self::whole(plan, tasks, pool, query);
        let resource = |name: &str| {
            pool.resources.iter().position(|own| own == name).ok_or("the pool's nodes offer no such resource")
        };
        let grouping = |name: &str| match pool.topology.iter().position(|label| label == name) {
            Some(level) => Ok(Grouping::Domain(level)),
            None if name == "nodes" => Ok(Grouping::Node),
            None => Err("expected nodes, or a label of the pool's topology"),
        };
        let numbers = |text: &str| -> Option<RangeInclusive<usize>> {
            let (first, last) = text.split_once('-')?;
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let length =
            query.read("length", walltime::parse)?.map_or(whole.axis.length, |Seconds(length)| length);
        let axis = Axis {
            ahead: query.read("from", walltime::parse_from_zero)?.map_or(0, |Seconds(ahead)| ahead),
            length: length.clamp(ZOOM_STEPS[0], ZOOM_STEPS[ZOOM_STEPS.len() - 1]),
            ..whole.axis
        };
        Ok(Self {
            resources: query.read("resource", resource)?.map_or(whole.resources, |chosen| vec![chosen]),
            axis,
            grouping: query.read("lanes", grouping)?,
            node_numbers: query
                .read("nodes", |text| numbers(text).ok_or("expected numbers such as 1-64"))?
                .unwrap_or(ALL_NODES),
            page: query.page()?,
            ..whole
        })
    }

    fn lanes(&self, resource: usize, most: usize) -> Vec<Lane> {
        let selection =
            Selection::new(self.pool, resource, self.query.get("domain"), self.node_numbers.clone());
        selection.lanes(self.grouping.unwrap_or_else(|| selection.finest_grouping(most)), &self.query)
    }

    fn chart(&self, resource: usize, lanes: &[Lane]) -> Markup {
        let Self { plan, tasks, pool, axis, .. } = *self;
        let name = &pool.resources[resource];
        let end = format!("after-{}-{resource}", pool.name);
        html! {
            div data-key=(name) {
                h3 { (unit(name)) @if unit(name) == "GPUs" { " " small { (name) } } }
                a.skip href={ "#" (end) } { "Skip this timeline" }
                (scrolling(&format!("{name} of pool {}", pool.name), Chart { plan, tasks, pool, resource, axis, lanes }.draw()))
                span id=(end) tabindex="-1" {}
            }
        }
    }

    fn show(&self) -> Markup {
        let lanes: Vec<_> =
            self.resources.iter().map(|&resource| self.lanes(resource, LANES_ON_A_PAGE)).collect();
        let paging = Paging::new(self.page, LANES_ON_A_PAGE, lanes.iter().map(Vec::len).max().unwrap_or(0));
        let shown = paging.range();
        let charts = html! {
            @for (&resource, lanes) in self.resources.iter().zip(&lanes) {
                @if shown.start < lanes.len() {
                    (self.chart(resource, &lanes[shown.start..shown.end.min(lanes.len())]))
                }
            }
        };
        html! {
            (self.pools())
            (self.form())
            (self.zoom())
            (jobs::warnings(self.plan))
            (self.narrowing())
            (legend(&LEGEND))
            @if self.pool.nodes.is_empty() {
                p { "The pool has no nodes." }
            } @else if self.pool.resources.is_empty() {
                p.trouble { (TOO_OLD) }
            } @else if shown.is_empty() {
                p { "No node here offers that resource." }
            }
            (paging.around(charts, "lanes", "timeline", &self.query))
            p.note { "The future assumes that each job takes its walltime, and that no other arrives." }
            (self.reservations())
            (self.windows())
            (self.unusable_nodes())
        }
    }

    /// Links, and not a field of the form, since the other choices mean nothing in another pool.
    fn pools(&self) -> Markup {
        html! {
            nav.steps #pools aria-label="Pools" { @for pool in &self.plan.pools {
                a.button data-key=(pool.name) aria-current=[(pool.name == self.pool.name).then_some("true")]
                    href=(self.query.only(&["length", "from"]).with("pool", &pool.name).link("timeline")) { "Pool " (pool.name) }
            } }
        }
    }

    fn form(&self) -> Markup {
        let groupings = self.pool.topology.iter().map(String::as_str).chain(["nodes"]);
        let fields = html! {
            (forms::choice("Resource", "resource", &self.query, "GPUs, CPUs", &self.pool.resources))
            (forms::choice("Lanes", "lanes", &self.query, "automatic", groupings))
        };
        forms::form("timeline", &self.query, &["pool", "length", "from", "domain", "nodes"], fields)
    }

    fn zoom(&self) -> Markup {
        let Axis { ahead, length, .. } = self.axis;
        let time = |seconds| if seconds > 0 { walltime::format(Seconds(seconds)) } else { String::new() };
        let to = |ahead, length| {
            self.query.with("from", time(ahead)).with("length", time(length)).link("timeline")
        };
        let closer = ZOOM_STEPS.into_iter().rfind(|&step| step < length);
        let wider = ZOOM_STEPS.into_iter().find(|&step| step > length);
        html! {
            nav.steps #zoom aria-label="Time" {
                (step("Zoom in", closer.map(|length| to(ahead, length))))
                (step("Zoom out", wider.map(|length| to(ahead, length))))
                (step("Now", (ahead > 0).then(|| to(0, length))))
                (step("Earlier", (ahead > 0).then(|| to(ahead - length / 2, length))))
                (step("Later", Some(to(ahead + length / 2, length))))
                span { (time(length)) ", from " @if ahead > 0 { "+" (time(ahead)) } @else { "now" } }
            }
        }
    }

    fn narrowing(&self) -> Markup {
        let (domain, numbers) = (self.query.get("domain"), self.query.get("nodes"));
        html! {
            @if domain.is_some() || numbers.is_some() {
                p #narrowing {
                    "Only the nodes" @if let Some(numbers) = numbers { " " (numbers) } @if let Some(domain) = domain { " of " (domain) } ". "
                    a href=(self.query.with("domain", "").with("nodes", "").with("page", "").link("timeline")) { "Show the whole pool" }
                }
            }
        }
    }

    fn reservations(&self) -> Markup {
        let now = self.plan.now;
        let mut all: Vec<_> =
            self.plan.spans_in(&self.pool.name).filter(|(_, span)| span.kind == SpanKind::Reserved).collect();
        all.sort_by_key(|(_, span)| span.start);
        let rows = all.iter().map(|(job, span)| {
            html! {
                tr data-key=[job.tasks.first()] {
                    td { (job_link(job, self.tasks)) } td { (when(span.start, now)) } td { (when(span.end, now)) }
                    td.words { (self.node_names(span.nodes.iter().map(|&(node, _)| node))) }
                }
            }
        });
        listed("Reservations", &["Job", "From", "Until", "Nodes"], rows)
    }

    fn windows(&self) -> Markup {
        let rows = self.pool.windows.iter().map(|window| {
            let (start, end) = window.openings.first().copied().unzip();
            html! {
                tr {
                    td { (window.name) } td { (when(start, self.plan.now)) } td { (when(end, self.plan.now)) }
                    td { @if window.projects.is_empty() { "nobody" } @else { (window.projects.join(", ")) } }
                    td.words { (self.node_names(window.nodes.iter().copied())) }
                }
            }
        });
        listed("NodeWindows", &["Name", "Opens", "Closes", "Who may run in it", "Nodes"], rows)
    }

    fn unusable_nodes(&self) -> Markup {
        let unusable =
            self.pool.nodes.iter().filter_map(|node| Some(vec![node.name.clone(), node.unusable.clone()?]));
        let rows: Vec<_> = unusable.collect();
        listed("Nodes that take no pods", &["Node", "State"], rows.into_iter().map(parts::row))
    }

    /// The first few, and how many more there are.
    fn node_names(&self, nodes: impl ExactSizeIterator<Item = u32>) -> String {
        const NAMED: usize = 4;
        let more = nodes.len().saturating_sub(NAMED);
        let names: Vec<_> =
            nodes.take(NAMED).map(|node| self.pool.nodes[node as usize].name.as_str()).collect();
        if more > 0 {
            format!("{} and {}", names.join(", "), count(more, "more node"))
        } else {
            names.join(", ")
        }
    }
}

/// A section with the first of `rows`, unless there are none.
fn listed(title: &str, header: &[&str], rows: impl ExactSizeIterator<Item = Markup>) -> Markup {
    let all = rows.len();
    html! {
        @if all > 0 {
            section data-key=(title) {
                h2 { (title) }
                (parts::table(title, header, rows.take(MOST_LISTED)))
                @if all > MOST_LISTED { p.note { "And " (all - MOST_LISTED) " more." } }
            }
        }
    }
}
