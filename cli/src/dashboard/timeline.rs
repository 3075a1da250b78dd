//! A pool's CPUs over time: job by job on a few nodes, and as a load on many.

use maud::{Markup, html};
use thorq_advisor::units::format_cpus;
use thorq_crds::api::{Job, Node, Plan, Pool, Span, SpanKind};

use super::axis::{Axis, LEFT, RIGHT};
use crate::plan::{Names, relative};

/// With more nodes than this, or more boxes, neighbouring nodes share a lane and jobs are summed.
const MOST_LANES: usize = 20;
const MOST_BOXES: usize = 600;
const COLUMNS: usize = 125;
const GAP: f64 = 4.0;
/// The width of a character of a label, at most.
const CHARACTER: f64 = 6.6;

/// From the bottom of a lane up: each one's class, and its meaning.
pub const KINDS: [(&str, &str); 5] = [
    ("other", "not thorq's"),
    ("running", "running"),
    ("backfilled", "backfilled"),
    ("reserved", "reserved"),
    ("expected", "expected"),
];

fn layer(kind: SpanKind) -> usize {
    kind as usize + 1
}

/// A span's part on one node, in millicores.
type Part<'a> = (&'a Job, &'a Span, i64);

struct Lane<'a> {
    nodes: &'a [Node],
    /// By their starts.
    parts: Vec<Part<'a>>,
    bottom: f64,
    height: f64,
}

pub fn draw(pool: &Pool, plan: &Plan, names: &Names) -> Markup {
    let mut spans: Vec<_> = plan.spans_in(&pool.name).collect();
    spans.sort_by_key(|(_, span)| (span.start, span.kind));
    let axis = Axis::new(&spans.iter().map(|(_, span)| *span).collect::<Vec<_>>(), plan.now);
    spans.retain(|(_, span)| axis.edges(span).0 < RIGHT);

    let per_lane = pool.nodes.len().div_ceil(MOST_LANES).max(1);
    let height = (260.0 / pool.nodes.len().div_ceil(per_lane) as f64).clamp(20.0, 64.0).floor();
    let lane = |(nodes, nth): (_, u32)| Lane {
        nodes,
        parts: Vec::new(),
        bottom: f64::from(nth) * (height + GAP) - GAP,
        height,
    };
    let mut lanes: Vec<_> = pool.nodes.chunks(per_lane).zip(1..).map(lane).collect();
    for (job, span) in spans {
        for &(node, cpus) in &span.nodes {
            lanes
                .get_mut(node as usize / per_lane)
                .into_iter()
                .for_each(|lane| lane.parts.push((job, span, cpus)));
        }
    }
    let is_detailed = per_lane == 1 && lanes.iter().map(|lane| lane.parts.len()).sum::<usize>() <= MOST_BOXES;
    let bottom = lanes.last().map_or(0.0, |lane| lane.bottom);
    html! {
        svg.timeline viewBox={ "0 0 1215 " (bottom + 22.0) } role="img" aria-label={ "The CPUs of pool " (pool.name) " over time" } {
            @for lane in &lanes {
                (lane.frame())
                @if is_detailed { (lane.boxes(&axis, plan, names)) } @else { (lane.load(&axis)) }
            }
            (axis.ticks(bottom))
        }
        @if per_lane > 1 { p { "Each lane sums up to " (per_lane) " nodes." } }
    }
}

/// At most `width` wide. A node's name tells most at its end, and a job's at its start.
fn shorten(text: &str, width: f64, keep_end: bool) -> String {
    let (room, length) = ((width / CHARACTER) as usize, text.chars().count());
    match room {
        _ if length <= room => text.into(),
        0..3 => String::new(),
        _ if keep_end => "…".chars().chain(text.chars().skip(length + 1 - room)).collect(),
        _ => text.chars().take(room - 1).chain(['…']).collect(),
    }
}

impl Lane<'_> {
    fn sum(&self, part: fn(&Node) -> i64) -> f64 {
        self.nodes.iter().map(|node| part(node) as f64).sum()
    }

    /// The height of a millicore.
    fn scale(&self) -> f64 {
        self.height / self.sum(|node| node.milli_cpus).max(1.0)
    }

    fn frame(&self) -> Markup {
        let more = if self.nodes.len() > 1 { format!(" +{}", self.nodes.len() - 1) } else { String::new() };
        let (name, cpus) = (format!("{}{more}", self.nodes[0].name), self.sum(|node| node.milli_cpus));
        html! {
            rect.lane x=(LEFT) y=(self.bottom - self.height) width=(RIGHT - LEFT) height=(self.height) {}
            text.end x=(LEFT - 8.0) y=(self.bottom - self.height / 2.0 + 4.0) {
                title { (name) ": " (format_cpus(cpus as i64)) " CPUs" }
                (shorten(&name, LEFT - 10.0, true))
            }
        }
    }

    /// A box from `low` to `high` millicores.
    fn rect(
        &self,
        class: &str,
        (left, right): (f64, f64),
        (low, high): (i64, i64),
        title: &str,
        label: &str,
    ) -> Markup {
        let y = |cpus: i64| self.bottom - (cpus as f64 * self.scale()).min(self.height);
        let (top, height, width) = (y(high), y(low) - y(high), (right - left).max(1.5));
        let figure = |value: f64| format!("{value:.1}");
        html! {
            rect class=(class) x=(figure(left)) y=(figure(top)) width=(figure(width)) height=(figure(height)) { title { (title) } }
            @if height >= 11.0 {
                text.name x=(figure(left + 4.0)) y=(figure(top + height / 2.0 + 4.0)) { (shorten(label, width - 6.0, false)) }
            }
        }
    }

    /// Each part takes the lowest CPUs that are free at its start, in several pieces if need be.
    fn boxes(&self, axis: &Axis, plan: &Plan, names: &Names) -> Markup {
        let others = self.nodes[0].other_milli_cpus.max(0);
        let mut taken = vec![((0, others), None)];
        let mut drawn = Vec::from_iter(
            (others > 0)
                .then(|| self.rect(KINDS[0].0, (LEFT, RIGHT), (0, others), "Pods that are not thorq's", "")),
        );
        for &(job, span, cpus) in &self.parts {
            taken.retain(|(_, end)| end.is_none_or(|end| end > span.start));
            taken.sort_unstable();
            let name = names.title(job).map_or(format!("(project {})", job.project), |(_, name)| name);
            let end = span.end.map_or("unknown".into(), |end| relative(end, plan.now));
            let (class, meaning) = KINDS[layer(span.kind)];
            let title = format!(
                "{name}: {meaning}, {} CPUs here; start {}, end {end}",
                format_cpus(cpus),
                relative(span.start, plan.now)
            );
            for piece in lowest_free(taken.iter().map(|(range, _)| *range), cpus) {
                drawn.push(self.rect(class, axis.edges(span), piece, &title, &name));
                taken.push((piece, span.end));
            }
        }
        html! { @for each in drawn { (each) } }
    }

    /// The mean CPUs of each kind in each column, stacked.
    fn load(&self, axis: &Axis) -> Markup {
        let (mut loads, width) = ([[0.0; COLUMNS]; KINDS.len()], (RIGHT - LEFT) / COLUMNS as f64);
        loads[0].fill(self.sum(|node| node.other_milli_cpus));
        for &(_, span, cpus) in &self.parts {
            let (left, right) = axis.edges(span);
            let (from, to) = ((left - LEFT) / width, (right - LEFT) / width);
            for (column, load) in
                loads[layer(span.kind)].iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
            {
                *load += cpus as f64 * (to.min(column as f64 + 1.0) - from.max(column as f64));
            }
        }
        let mut paths = Vec::new();
        let mut tops = [0.0; COLUMNS];
        for (load, (class, _)) in
            loads.iter().zip(KINDS).filter(|(load, _)| load.iter().any(|&cpus| cpus > 0.0))
        {
            tops.iter_mut().zip(load).for_each(|(top, cpus)| *top += cpus * self.scale());
            let steps: String = tops
                .iter()
                .map(|top| format!("V{:.1}h{width}", self.bottom - top.min(self.height)))
                .collect();
            paths.push((class, format!("M{LEFT} {bottom}{steps}V{bottom}z", bottom = self.bottom)));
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
    use super::*;

    #[test]
    fn a_box_is_split_around_those_that_are_there() {
        assert_eq!(lowest_free([(0, 0), (2, 4), (5, 6)].into_iter(), 5), [(0, 2), (4, 5), (6, 8)]);
    }
}
