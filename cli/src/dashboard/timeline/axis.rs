//! A timeline's scale of time.

use jiff::Timestamp;
use maud::{Markup, html};
use thorq_advisor::units::format_time;
use thorq_crds::api::{Plan, SpanKind};

/// Where the plot begins and ends, in the drawing's units. The lanes' names are to its left.
pub const LEFT: f64 = 230.0;
pub const RIGHT: f64 = 1190.0;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// The seconds that a timeline can show, from the closest view to the widest.
pub const ZOOM_STEPS: [i64; 13] = [
    5 * MINUTE,
    15 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    4 * HOUR,
    8 * HOUR,
    12 * HOUR,
    DAY,
    2 * DAY,
    7 * DAY,
    14 * DAY,
    30 * DAY,
];
const TICK_STEPS: [i64; 12] = [
    MINUTE,
    2 * MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    2 * HOUR,
    6 * HOUR,
    12 * HOUR,
    DAY,
    2 * DAY,
    7 * DAY,
];

/// It shows `length` seconds, from `ahead` seconds after `now`, and a little before that.
#[derive(Clone, Copy)]
pub struct Axis {
    pub now: Timestamp,
    pub ahead: i64,
    pub length: i64,
}

impl Axis {
    /// The length that shows the first reservation begin, and most running jobs end. The jobs further back in the
    /// queue do not count, and it is a day at most, so that the present stays readable.
    pub fn fitting_length(plan: &Plan, pool: &str) -> i64 {
        let ahead = |time: Timestamp| time.as_second() - plan.now.as_second();
        let spans = || plan.spans_in(pool).map(|(_, span)| span);
        let running = spans().filter(|span| span.kind <= SpanKind::Backfilled);
        let mut ends: Vec<_> = running.filter_map(|span| span.end.map(ahead)).collect();
        ends.sort_unstable();
        let most_ends = ends.get(ends.len().saturating_sub(1) * 4 / 5).copied().unwrap_or(HOUR / 2);
        let reserved =
            spans().filter(|span| span.kind == SpanKind::Reserved).map(|span| ahead(span.start)).min();
        let wanted = most_ends.max(reserved.unwrap_or(0)).saturating_mul(3) / 2;
        ZOOM_STEPS.into_iter().find(|&step| step >= wanted).unwrap_or(DAY).min(DAY)
    }

    /// Its first and last seconds, from now.
    fn bounds(&self) -> (i64, i64) {
        (self.ahead - self.length / 12, self.ahead + self.length)
    }

    fn x(&self, ahead: i64) -> f64 {
        let (first, last) = self.bounds();
        LEFT + (ahead.clamp(first, last) - first) as f64 / (last - first) as f64 * (RIGHT - LEFT)
    }

    /// Where the time that it was asked to show begins. That is the present, unless it looks further ahead.
    pub fn start(&self) -> f64 {
        self.x(self.ahead)
    }

    /// The left and right edges of a time that may have no known end. None if it is not in view.
    pub fn edges(&self, start: Timestamp, end: Option<Timestamp>) -> Option<(f64, f64)> {
        let x = |time: Timestamp| self.x(time.as_second() - self.now.as_second());
        let (left, right) = (x(start), end.map_or(RIGHT, x));
        (left < RIGHT && right > LEFT).then_some((left, right))
    }

    /// The ticks above a plot that reaches from `top` to `bottom`, and the line of the present across it.
    pub fn ticks(&self, top: f64, bottom: f64) -> Markup {
        let (first, last) = self.bounds();
        let step = TICK_STEPS.into_iter().find(|step| self.length / step <= 8).unwrap_or(7 * DAY);
        let first_tick = first.max(0).unsigned_abs().div_ceil(step as u64) as i64;
        html! {
            @for ahead in (first_tick..=last / step).map(|nth| nth * step) {
                @let x = format!("{:.1}", self.x(ahead));
                line class=(if ahead == 0 { "now" } else { "tick" }) x1=(x) x2=(x) y1=(top - 4.0) y2=(bottom) {}
                text.middle x=(x) y=(top - 8.0) { @if ahead == 0 { "now" } @else { "+" (format_time(ahead as u64)) } }
            }
        }
    }
}
