//! Compute units that add up exactly.

use std::iter::Sum;
use std::ops::{Add, Mul};

const MILLION: f64 = 1e6;

/// Millionths of a compute unit. Sums of floats differ with their order, and then two drivers could
/// rank the same projects differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Units(pub u64);

impl Units {
    /// So many whole units.
    pub fn from_f64(units: f64) -> Self {
        Self((units * MILLION + 0.5) as u64)
    }

    /// As whole units.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / MILLION
    }

    /// As a project's limit counts them.
    pub fn thousandths(self) -> u64 {
        self.0.saturating_add(500) / 1000
    }
}

impl Add for Units {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Mul<u32> for Units {
    type Output = Self;
    fn mul(self, pods: u32) -> Self {
        Self(self.0.saturating_mul(pods.into()))
    }
}

impl Sum for Units {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self(0), Add::add)
    }
}
