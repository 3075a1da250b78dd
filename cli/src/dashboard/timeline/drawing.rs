//! Draws lanes as SVG: a box for each job as far as there is room, and from there on the sum of all jobs.

use std::collections::BTreeMap;

use maud::{Markup, html};
use thorq_crds::api::{Job, Node, Plan, Pool, Span, SpanKind};

use super::axis::{Axis, LEFT, RIGHT};
use super::{Lane, amount, unit};
use crate::dashboard::job_details::JobName;
use crate::dashboard::tasks::TaskIndex;
use crate::output::count;
use crate::plan::relative;

/// In one chart. Each lane has an equal part of them.
const MOST_BOXES: usize = 1600;
/// A sum is drawn in so many steps.
const COLUMNS: usize = 120;
const COLUMN_WIDTH: f64 = (RIGHT - LEFT) / COLUMNS as f64;
/// With room for the last tick's label. `page.css` divides the width as this and [`LEFT`] do.
const WIDTH: f64 = RIGHT + 25.0;
const TOP: f64 = 24.0;
const GAP: f64 = 4.0;
const HEADING_HEIGHT: f64 = 20.0;
/// The width of a character of a label, at most.
const CHARACTER: f64 = 6.6;

/// Each class, and its meaning. The first five are the layers of a sum, from the bottom up.
pub const LEGEND: [(&str, &str); 7] = [
    ("other", "not thorq's"),
    ("running", "running"),
    ("backfilled", "backfilled"),
    ("reserved", "reserved"),
    ("expected", "expected"),
    ("window", "NodeWindow"),
    ("unusable", "cordoned or not ready"),
];
const LAYERS: usize = 5;

fn layer(kind: SpanKind) -> usize {
    kind as usize + 1
}

pub struct Chart<'a> {
    pub plan: &'a Plan,
    pub tasks: &'a TaskIndex,
    pub pool: &'a Pool,
    /// A place in the pool's resources.
    pub resource: usize,
    pub axis: Axis,
    pub lanes: &'a [Lane],
}

/// What a span takes of one lane.
struct Part<'a> {
    job: &'a Job,
    span: &'a Span,
    edges: (f64, f64),
    amount: i64,
}

/// A lane in its place.
struct Strip<'a> {
    chart: &'a Chart<'a>,
    lane: &'a Lane,
    /// By their starts.
    parts: Vec<Part<'a>>,
    capacity: i64,
    bottom: f64,
    height: f64,
}

impl Chart<'_> {
    /// The names and the plot are two drawings of one height, so that the names can stay while the plot scrolls.
    pub fn draw(&self) -> Markup {
        let height = (320.0 / self.lanes.len() as f64).clamp(26.0, 64.0).floor();
        let (mut bottom, mut heading, mut names, mut plots) = (TOP - GAP, None, Vec::new(), Vec::new());
        let lane_of_node = self.lane_of_each_node();
        let windows = self.windows_by_lane(&lane_of_node);
        for ((lane, parts), windows) in self.lanes.iter().zip(self.parts_by_lane(&lane_of_node)).zip(windows)
        {
            if let Some(new) = lane.heading.as_ref().filter(|&new| heading != Some(new)) {
                (bottom, heading) = (bottom + HEADING_HEIGHT, Some(new));
                names.push(html! {
                    a href=[&new.link] data-key=(new.name) {
                        text.end.heading x=(LEFT - 8.0) y=(bottom - 2.0) { (shorten(&new.name, LEFT - 30.0, Keep::End)) }
                    }
                });
            }
            bottom += GAP + height;
            let capacity = self.sum(lane, |node| node.capacity[self.resource]);
            let strip = Strip { chart: self, lane, parts, capacity, bottom, height };
            names.push(strip.name());
            plots.push(strip.plot(&windows));
        }
        let label = format!("{} of pool {} over time", self.resource_name(), self.pool.name);
        html! {
            div.timeline role="group" aria-label=(label) {
                svg.names viewBox={ "0 0 " (LEFT) " " (bottom + GAP) } { @for each in names { (each) } }
                svg.plot viewBox={ (LEFT) " 0 " (WIDTH - LEFT) " " (bottom + GAP) } {
                    g { @for each in plots { (each) } }
                    (self.unknown_future(bottom))
                    g.ticks { (self.axis.ticks(TOP, bottom)) }
                }
            }
        }
    }

    /// Where the plan ends before the queue does, empty lanes must not look like idle nodes.
    fn unknown_future(&self, bottom: f64) -> Markup {
        let end_of_plan = self.plan.known_until.into_iter().chain(self.plan.spans_until).min();
        html! {
            @if let Some((left, right)) = end_of_plan.and_then(|time| self.axis.edges(time, None)) {
                g.unknown {
                    rect x=(figure(left)) y=(TOP) width=(figure(right - left)) height=(bottom - TOP) {}
                    text x=(figure(left + 6.0)) y=(TOP + 16.0) {
                        (shorten("Not known: more jobs will start from here on", right - left - 8.0, Keep::Start))
                    }
                }
            }
        }
    }

    fn resource_name(&self) -> &str {
        &self.pool.resources[self.resource]
    }

    /// Such as `8 GPUs`.
    fn in_words(&self, of_resource: i64) -> String {
        format!("{} {}", amount(self.resource_name(), of_resource), unit(self.resource_name()))
    }

    fn sum(&self, lane: &Lane, of_node: impl Fn(&Node) -> i64) -> i64 {
        lane.nodes.iter().map(|&node| of_node(&self.pool.nodes[node as usize])).fold(0, i64::saturating_add)
    }

    fn lane_of_each_node(&self) -> Vec<Option<usize>> {
        let mut lane_of_node = vec![None; self.pool.nodes.len()];
        for (place, lane) in self.lanes.iter().enumerate() {
            lane.nodes.iter().for_each(|&node| lane_of_node[node as usize] = Some(place));
        }
        lane_of_node
    }

    fn parts_by_lane(&self, lane_of_node: &[Option<usize>]) -> Vec<Vec<Part<'_>>> {
        let mut by_lane: Vec<Vec<Part>> = self.lanes.iter().map(|_| Vec::new()).collect();
        for (job, span) in self.plan.spans_in(&self.pool.name) {
            let Some(edges) = self.axis.edges(span.start, span.end) else { continue };
            let mut amounts = BTreeMap::<usize, i64>::new();
            for &(node, shape, pods) in &span.pods {
                let request = self.pool.shapes[shape as usize].get(self.resource).copied().unwrap_or(0);
                if let (Some(lane), 1..) = (lane_of_node[node as usize], request) {
                    let sum = amounts.entry(lane).or_default();
                    *sum = sum.saturating_add(request.saturating_mul(pods.into()));
                }
            }
            amounts
                .into_iter()
                .for_each(|(lane, amount)| by_lane[lane].push(Part { job, span, edges, amount }));
        }
        by_lane.iter_mut().for_each(|parts| parts.sort_by_key(|part| (part.span.start, part.span.kind)));
        by_lane
    }

    /// For each lane, how much of it each of the pool's windows covers.
    fn windows_by_lane(&self, lane_of_node: &[Option<usize>]) -> Vec<Vec<i64>> {
        let mut by_lane = vec![vec![0i64; self.pool.windows.len()]; self.lanes.len()];
        for (place, window) in self.pool.windows.iter().enumerate() {
            for node in window.nodes.iter().map(|&node| node as usize) {
                if let Some(covered) = lane_of_node[node].map(|lane| &mut by_lane[lane][place]) {
                    *covered = covered.saturating_add(self.pool.nodes[node].capacity[self.resource]);
                }
            }
        }
        by_lane
    }
}

/// The part of a long name that says most.
enum Keep {
    Start,
    End,
}

/// At most `width` wide.
fn shorten(text: &str, width: f64, keep: Keep) -> String {
    let (room, length) = ((width / CHARACTER) as usize, text.chars().count());
    match (room, keep) {
        _ if length <= room => text.into(),
        (0..3, _) => String::new(),
        (_, Keep::End) => "…".chars().chain(text.chars().skip(length + 1 - room)).collect(),
        (_, Keep::Start) => text.chars().take(room - 1).chain(['…']).collect(),
    }
}

fn figure(value: f64) -> String {
    format!("{value:.1}")
}

impl Strip<'_> {
    fn name(&self) -> Markup {
        let (Lane { name, nodes, link, .. }, middle) = (self.lane, self.bottom - self.height / 2.0);
        let capacity = self.chart.in_words(self.capacity);
        let size =
            if nodes.len() > 1 { format!("{}, {capacity}", count(nodes.len(), "node")) } else { capacity };
        html! {
            a.lane-name href=(link) data-key=(name) {
                title { (name) ": " (size) }
                rect x="1" y=(self.bottom - self.height) width=(LEFT - 4.0) height=(self.height) {}
                text.end x=(LEFT - 8.0) y=(middle - 2.0) { (shorten(name, LEFT - 10.0, Keep::End)) }
                text.end.size x=(LEFT - 8.0) y=(middle + 10.0) { (shorten(&size, LEFT - 10.0, Keep::Start)) }
            }
        }
    }

    fn plot(&self, windows: &[i64]) -> Markup {
        let (Lane { name, link, .. }, first_summed_column) = (self.lane, self.first_summed_column());
        html! {
            g data-key=(name) {
                rect.lane x=(LEFT) y=(self.bottom - self.height) width=(RIGHT - LEFT) height=(self.height) {}
                (self.cordons_and_windows(windows))
                @if first_summed_column > 0 { (self.boxes(LEFT + first_summed_column as f64 * COLUMN_WIDTH)) }
                @if first_summed_column < COLUMNS {
                    a href=(link) tabindex="-1" { title { "Too many jobs to draw each. Click to look closer." } (self.sums(first_summed_column)) }
                }
            }
        }
    }

    /// The first column in which there are too many jobs for a box each. [`COLUMNS`] if there is none.
    fn first_summed_column(&self) -> usize {
        match self.parts.get(MOST_BOXES / self.chart.lanes.len()) {
            None => COLUMNS,
            Some(first_left_out) if first_left_out.span.kind <= SpanKind::Backfilled => 0,
            Some(first_left_out) => ((first_left_out.edges.0 - LEFT) / COLUMN_WIDTH) as usize,
        }
    }

    fn y(&self, amount: f64) -> f64 {
        self.bottom - (amount / self.capacity as f64).clamp(0.0, 1.0) * self.height
    }

    fn others(&self) -> i64 {
        self.chart.sum(self.lane, |node| node.others[self.chart.resource].max(0))
    }

    /// A box from the amount `low` to the amount `high`.
    fn rect(&self, class: &str, (left, right): (f64, f64), (low, high): (i64, i64), label: &str) -> Markup {
        let (top, width) = (self.y(high as f64), (right - left).max(1.5));
        let height = (self.y(low as f64) - top).max(1.0);
        // The line of the present would strike through a label that began left of it.
        let label_left = left.max(self.chart.axis.start()) + 4.0;
        let room = if height >= 11.0 { right - label_left - 2.0 } else { 0.0 };
        let label = shorten(label, room, Keep::Start);
        html! {
            rect class=(class) x=(figure(left)) y=(figure(top)) width=(figure(width)) height=(figure(height)) {}
            @if !label.is_empty() {
                text class={ "on-" (class) } x=(figure(label_left)) y=(figure(top + height / 2.0 + 4.0)) { (label) }
            }
        }
    }

    /// The cordons, and below them the windows. They hang from the top of the lane, each as deep as the part of
    /// the lane that it closes. Jobs are drawn over them.
    fn cordons_and_windows(&self, windows: &[i64]) -> Markup {
        let Chart { pool, resource, axis, .. } = self.chart;
        let nodes = self.lane.nodes.iter().map(|&node| &pool.nodes[node as usize]);
        let unusable: Vec<_> = nodes.filter_map(|node| Some((node, node.unusable.as_deref()?))).collect();
        let closed = unusable.iter().map(|(node, _)| node.capacity[*resource]).fold(0, i64::saturating_add);
        let cause = match unusable[..] {
            [(_, cause)] if self.lane.nodes.len() == 1 => cause.into(),
            [(node, cause)] => format!("{} is {cause}", node.name),
            _ => format!("{} are cordoned or not ready", count(unusable.len(), "node")),
        };
        html! {
            @if closed > 0 {
                g { title { (cause) } (self.rect("unusable", (LEFT, RIGHT), (self.capacity - closed, self.capacity), &cause)) }
            }
            @for (window, &covered) in pool.windows.iter().zip(windows).filter(|(_, covered)| **covered > 0) {
                @let top = (self.capacity - closed).max(covered);
                @for &(start, end) in &window.openings { @if let Some(edges) = axis.edges(start, Some(end)) {
                    g {
                        title { "NodeWindow " (window.name) ": from " (start) " until " (end) }
                        (self.rect("window", edges, (top - covered, top), &window.name))
                    }
                } }
            }
        }
    }

    /// Those that begin left of `limit`. Each takes the lowest room that is free at its start, in several pieces if
    /// need be.
    fn boxes(&self, limit: f64) -> Markup {
        let mut taken = vec![((0, self.others()), None)];
        let mut drawn = Vec::new();
        for part in self.parts.iter().take_while(|part| part.edges.0 < limit) {
            taken.retain(|(_, end)| end.is_none_or(|end| end > part.span.start));
            taken.sort_unstable();
            let pieces = lowest_free(taken.iter().map(|(range, _)| *range), part.amount);
            taken.extend(pieces.iter().map(|&piece| (piece, part.span.end)));
            drawn.push(self.job_box(part, (part.edges.0, part.edges.1.min(limit)), &pieces));
        }
        html! {
            @if self.others() > 0 {
                g { title { "Pods that are not thorq's" } (self.rect(LEGEND[0].0, (LEFT, limit), (0, self.others()), "")) }
            }
            @for each in drawn { (each) }
        }
    }

    /// It names the job, and leads to it, only if the user may see it.
    fn job_box(
        &self,
        &Part { job, span, amount, .. }: &Part,
        edges: (f64, f64),
        pieces: &[(i64, i64)],
    ) -> Markup {
        let (task, now) = (self.chart.tasks.of_job(job).next(), self.chart.plan.now);
        let name = task.map_or_else(|| format!("(project {})", job.project), |task| task.title.clone());
        let (class, meaning) = LEGEND[layer(span.kind)];
        let end = span.end.map_or("unknown".into(), |end| relative(end, now));
        let inside = html! {
            title { (name) ": " (meaning) ", " (self.chart.in_words(amount)) " here; start " (relative(span.start, now)) ", end " (end) }
            @for &piece in pieces { (self.rect(class, edges, piece, &name)) }
        };
        match task {
            Some(task) => {
                html! { a href=(JobName::of(&task.target).link()) data-key=(task.target.uid) { (inside) } }
            }
            None => html! { g { (inside) } },
        }
    }

    /// The mean amount of each layer in each column from `first` on, stacked.
    fn sums(&self, first: usize) -> Markup {
        let mut layers = [[0.0; COLUMNS]; LAYERS];
        layers[0].fill(self.others() as f64);
        for Part { span, edges: (left, right), amount, .. } in &self.parts {
            let (from, to) = ((left - LEFT) / COLUMN_WIDTH, (right - LEFT) / COLUMN_WIDTH);
            let columns = layers[layer(span.kind)].iter_mut().enumerate();
            for (column, sum) in columns.take(to.ceil() as usize).skip(from as usize) {
                *sum += *amount as f64 * (to.min(column as f64 + 1.0) - from.max(column as f64));
            }
        }
        let (mut paths, mut tops) = (Vec::new(), [0.0; COLUMNS]);
        for (sums, (class, _)) in
            layers.iter().zip(LEGEND).filter(|(sums, _)| sums.iter().any(|&sum| sum > 0.0))
        {
            tops.iter_mut().zip(sums).for_each(|(top, sum)| *top += sum);
            let steps: String =
                tops[first..].iter().map(|&top| format!("V{:.1}h{COLUMN_WIDTH}", self.y(top))).collect();
            let (left, bottom) = (LEFT + first as f64 * COLUMN_WIDTH, self.bottom);
            paths.push((class, format!("M{left} {bottom}{steps}V{bottom}z")));
        }
        html! { @for (class, path) in paths.iter().rev() { path class=(class) d=(path) {} } }
    }
}

/// The lowest `amount` outside the ranges that are `taken`, which come in order.
fn lowest_free(taken: impl Iterator<Item = (i64, i64)>, mut amount: i64) -> Vec<(i64, i64)> {
    let (mut pieces, mut floor) = (Vec::new(), 0);
    for (low, high) in taken.chain([(i64::MAX, i64::MAX)]) {
        let size = amount.min(low - floor);
        pieces.extend((size > 0).then(|| (floor, floor + size)));
        (amount, floor) = (amount - size.max(0), floor.max(high));
    }
    pieces
}

#[cfg(test)]
mod tests {
    use jiff::{SignedDuration, Timestamp};

    use super::*;
    use crate::dashboard::query::Query;
    use crate::dashboard::timeline::{Grouping, Selection};

    #[test]
    fn a_box_is_split_around_those_that_are_there() {
        assert_eq!(lowest_free([(0, 0), (2, 4), (5, 6)].into_iter(), 5), [(0, 2), (4, 5), (6, 8)]);
    }

    #[test]
    fn behind_a_deep_queue_the_present_keeps_its_scale_and_its_boxes() {
        let at = |seconds| Timestamp::UNIX_EPOCH + SignedDuration::from_secs(seconds);
        let job = |kind, start, end| {
            let span = Span {
                kind,
                start: at(start),
                end: Some(at(end)),
                pool: None,
                nodes: Vec::new(),
                pods: vec![(0, 0, 1)],
            };
            Job { spans: vec![span], ..Job::default() }
        };
        let waiting = (0..50_000).map(|nth| job(SpanKind::Expected, 2000 + nth / 8 * 5, 2005 + nth / 8 * 5));
        let node = Node { capacity: vec![8000], others: vec![0], ..Node::default() };
        let pool = Pool {
            nodes: vec![node],
            resources: vec!["cpu".into()],
            shapes: vec![vec![1000]],
            ..Pool::default()
        };
        let plan = Plan {
            jobs: waiting.chain([job(SpanKind::Running, -60, 2000)]).collect(),
            spans_until: Some(at(2300)),
            ..Plan::default()
        };

        let axis = Axis { now: plan.now, ahead: 0, length: Axis::fitting_length(&plan, "") };
        assert_eq!(axis.length, 3600);
        let lanes = &Selection::new(&pool, 0, None, 1..=1).lanes(Grouping::Node, &Query::default());
        let chart =
            Chart { plan: &plan, tasks: &TaskIndex::default(), pool: &pool, resource: 0, axis, lanes };
        let svg = chart.draw().into_string();
        let drawn =
            [r#"<rect class="running""#, r#"<path class="expected""#].map(|tag| svg.matches(tag).count());
        assert_eq!(drawn, [1, 1]);
        assert!(svg.contains("Not known"));
        assert!((1000..=MOST_BOXES).contains(&svg.matches(r#"<rect class="expected""#).count()));
    }
}
