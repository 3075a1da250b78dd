//! What pods cost as they run. The sums are whole numbers, so that they come out the same in any order.

use std::ops::{Add, AddAssign};

use thorq_policy::{NEVER_TS, Seconds, ShapeId, Timestamp};

use crate::overrun::Timing;

const MILLION: f64 = 1e6;
const HOUR: u128 = 3600;

/// Millionths of a cost unit for each hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Price(u64);

/// A price times seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost(u128);

impl Price {
    /// So many cost units for each hour.
    pub fn hourly(cost: f64) -> Self {
        Self((cost * MILLION).round() as u64)
    }

    /// In cost units for each hour.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / MILLION
    }

    /// With so many more `pods` at `each`.
    pub fn plus(self, each: Self, pods: u32) -> Self {
        Self(self.0.saturating_add(each.0.saturating_mul(pods.into())))
    }

    /// What it comes to in this time.
    pub fn over(self, time: Seconds) -> Cost {
        Cost(u128::from(self.0) * time.0.max(0) as u128)
    }

    /// How long it takes to come to `cost`, unless it is nothing.
    pub fn time_to_spend(self, cost: Cost) -> Option<Seconds> {
        (self.0 > 0).then(|| Seconds(cost.0.div_ceil(self.0.into()).min(u32::MAX.into()) as i64))
    }
}

impl Cost {
    /// So many cost units.
    pub fn from_f64(cost: f64) -> Self {
        Self((cost * MILLION * HOUR as f64).round() as u128)
    }

    /// In cost units, to a millionth.
    pub fn as_f64(self) -> f64 {
        self.millionths() as f64 / MILLION
    }

    /// As a limit counts it.
    pub fn millionths(self) -> u64 {
        u64::try_from(self.0 / HOUR).unwrap_or(u64::MAX)
    }

    /// What is left of it after `other`, or nothing.
    pub fn less(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// What one job pays.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prices {
    /// For the job, while any of its pods runs.
    pub of_job: Price,
    /// For one pod of each of its shapes.
    pub of_pods: Vec<(ShapeId, Price)>,
}

impl Prices {
    /// For these pods, each given as a shape and a count. A shape that is not listed costs as the dearest does.
    pub fn of(&self, pods: impl IntoIterator<Item = (ShapeId, u32)>) -> Price {
        pods.into_iter().fold(Price::default(), |sum, (shape, count)| {
            let own = self.of_pods.iter().filter(|(known, _)| *known == shape).map(|&(_, price)| price).max();
            let dearest = || self.of_pods.iter().map(|&(_, price)| price).max();
            sum.plus(own.or_else(dearest).unwrap_or_default(), count)
        })
    }
}

/// What some pods are charged over time.
///
/// A pod that keeps to its walltime still holds its node for a moment longer, as it is started and as its
/// end is reported. That moment is free, or a budget that fits a job's walltime would be overrun by it.
/// Once a pod has overrun its walltime in earnest, all its time is charged.
#[derive(Clone, Copy, Debug)]
pub struct Meter {
    /// Of all the pods.
    pub price: Price,
    /// When the walltime that they were given is used up.
    paid_until: Timestamp,
    /// From then on they have overrun it.
    overrun_from: Timestamp,
    /// When they have ended, or should have.
    stops_at: Timestamp,
}

impl Meter {
    /// For pods whose room was booked at `booked`.
    pub fn new(price: Price, booked: Timestamp, timing: Timing) -> Self {
        Self {
            price,
            paid_until: booked.min(timing.started) + timing.walltime,
            overrun_from: timing.started + timing.walltime + timing.leeway().min(timing.walltime),
            stops_at: timing.deleted_by.unwrap_or(NEVER_TS),
        }
    }

    /// A meter with this one's price, which runs for as long as either does.
    pub fn outlasting(self, other: &Self) -> Self {
        Self {
            price: self.price,
            paid_until: self.paid_until.max(other.paid_until),
            overrun_from: self.overrun_from.max(other.overrun_from),
            stops_at: self.stops_at.max(other.stops_at),
        }
    }

    /// The same times at another price.
    pub fn at_price(self, price: Price) -> Self {
        Self { price, ..self }
    }

    /// What pods that run all the while are charged between two times.
    pub fn cost_between(&self, from: Timestamp, to: Timestamp) -> Cost {
        self.price.over(self.charged_until(to) - self.charged_until(from))
    }

    /// Until when pods that run until `time` are charged.
    pub fn charged_until(&self, time: Timestamp) -> Timestamp {
        let time = time.min(self.stops_at);
        if time < self.overrun_from { time.min(self.paid_until) } else { time }
    }

    /// The cost of the rest of their walltime.
    pub fn cost_to_come(&self, now: Timestamp) -> Cost {
        self.price.over(self.paid_until.min(self.stops_at) - now)
    }

    /// From when they have overrun their walltime, unless they are being deleted.
    pub fn overrun_from(&self) -> Option<Timestamp> {
        (self.stops_at == NEVER_TS).then_some(self.overrun_from)
    }
}
