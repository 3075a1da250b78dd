//! What resources count for, in compute units.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::requests::{Amounts, CPU, is_device, is_extended};

/// Stands for every extended resource that has no weight of its own.
const ACCELERATOR: &str = "accelerator";

/// The compute units in a CPU (1 unless given) and in an accelerator (10 unless given).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights(BTreeMap<String, f64>);

impl Weights {
    /// The units in one of `resource`, as [`Amounts`] count it.
    pub fn of(&self, resource: &str) -> f64 {
        match resource {
            CPU => self.0.get(CPU).unwrap_or(&1.0) / 1000.0,
            _ if is_extended(resource) => *self.0.get(resource).or(self.0.get(ACCELERATOR)).unwrap_or(&10.0),
            _ => self.0.get(resource).copied().unwrap_or(0.0),
        }
    }

    /// The units in `requests`, of which `claimed` are claimed through DRA. Those count only if they are named.
    pub fn units_with_claims(&self, requests: &Amounts, claimed: &Amounts) -> f64 {
        let free =
            |resource| if self.0.contains_key(resource) { 0 } else { *claimed.get(resource).unwrap_or(&0) };
        requests.iter().map(|(resource, amount)| (amount - free(resource)) as f64 * self.of(resource)).sum()
    }

    /// The units in `amounts`.
    pub fn units(&self, amounts: &Amounts) -> f64 {
        self.units_with_claims(amounts, &Amounts::new())
    }
}

/// Units as the whole thousandths in which limits and guarantees are counted.
pub fn thousandths(units: f64) -> u64 {
    (units * 1000.0).round() as u64
}

/// Units to four significant digits, so that a little does not look like none.
pub fn significant(units: f64) -> f64 {
    format!("{units:.3e}").parse().unwrap_or(units)
}

impl FromStr for Weights {
    type Err = String;

    /// Reads `cpu=1,accelerator=10,nvidia.com/gpu=40`.
    fn from_str(text: &str) -> Result<Self, String> {
        let read = |pair: &str| {
            let (name, weight) = pair.trim().split_once('=')?;
            let weight = weight.parse().ok().filter(|weight| (0.0..=1e6).contains(weight))?;
            ([CPU, ACCELERATOR].contains(&name) || is_device(name)).then(|| (name.to_owned(), weight))
        };
        let wrong = |pair| {
            format!("{pair:?} is not cpu, {ACCELERATOR} or an extended resource, then = and a number from 0")
        };
        let pairs = text.split(',').filter(|pair| !pair.is_empty());
        pairs.map(|pair| read(pair).ok_or_else(|| wrong(pair))).collect::<Result<_, _>>().map(Self)
    }
}

impl std::fmt::Display for Weights {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            &self.0.iter().map(|(name, weight)| format!("{name}={weight}")).collect::<Vec<_>>().join(","),
        )
    }
}
