//! A project's average usage.

use thorq_policy::Seconds;

use super::{Claim, Units};

/// An exponential average whose time constant is the window. Unlike a sliding one it is one number,
/// and a burst does not echo a window later. Times are seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ledger {
    /// The average at `at`.
    pub average: f64,
    /// What the project has been using since.
    pub usage: f64,
    /// When it was last brought up to date.
    pub at: f64,
}

impl Ledger {
    /// Brings it up to `now`. A clock that has gone back adds nothing.
    pub fn advance(&mut self, now: f64, window: Seconds) {
        if now > self.at {
            self.average += (self.usage - self.average) * weight(now - self.at, window);
            self.at = now;
        }
    }

    /// Enters `units` that were in use from `from` to `to`, which is no later than `at`.
    pub fn enter(&mut self, units: f64, from: f64, to: f64, window: Seconds) {
        if to > from {
            self.average += units * (weight(self.at - from, window) - weight(self.at - to, window));
        }
    }
}

/// The part of the average that the last so many seconds make up.
fn weight(seconds: f64, window: Seconds) -> f64 {
    -(-seconds.max(0.0) / window.0 as f64).exp_m1()
}

/// A project's running jobs. The sums are whole numbers, so their order does not matter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Running {
    units: Units,
    charges: Units,
    is_any: bool,
}

impl Running {
    /// One job that is expected to run for `left`.
    pub fn one(units: f64, left: Seconds, window: Seconds) -> Self {
        Self {
            units: Units::from_f64(units),
            charges: Units::from_f64(charge(units, left, window)),
            is_any: true,
        }
    }

    /// Takes in more jobs.
    pub fn add(&mut self, more: Self) {
        self.units = self.units + more.units;
        self.charges = self.charges + more.charges;
        self.is_any |= more.is_any;
    }

    /// `claim`, with the average of `ledger` and their charges.
    pub fn claim(&self, claim: Claim, ledger: &Ledger) -> Claim {
        Claim { average: self.charged_on(ledger.average), is_running: self.is_any, ..claim }
    }

    /// `average` with their charges. Usage that only keeps the average where it is will add nothing
    /// to it, so only the part above that is charged. Charging all of it would cost a project with
    /// long jobs several points of the pool, for good.
    pub fn charged_on(&self, average: f64) -> f64 {
        let (units, charges) = (self.units.as_f64(), self.charges.as_f64());
        if units > average { average + charges * (1.0 - average / units) } else { average }
    }
}

/// What a job that will run for `left` adds to its project's average in advance. No job can add more
/// to an average than its own size.
pub fn charge(units: f64, left: Seconds, window: Seconds) -> f64 {
    units * left.0.clamp(0, window.0) as f64 / window.0 as f64
}
