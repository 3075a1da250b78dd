//! Version 1 of the wire format, which built plugins speak. Nothing here may ever change.
//!
//! postcard goes by position, so these types repeat the fields and variants of the contract's types
//! in the order that they had in version 1. The contract can then grow without changing the bytes.
//! A field that is added there does not compile until [`Frozen::thaw`] gives it a value.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{JobId, LimitId, MilliCpus, NodeId, ProjectId, Seconds, ShapeId, Timestamp, UserId};

/// A type of the contract that version 1 carries.
pub trait Frozen: Sized {
    /// Its form in version 1.
    type Wire: Serialize + DeserializeOwned;

    /// Leaves out what version 1 does not have.
    fn freeze(&self) -> Self::Wire;

    /// Fills in what version 1 does not have.
    fn thaw(wire: Self::Wire) -> Self;
}

/// `value` in the bytes of version 1.
pub fn encode(value: &impl Frozen) -> Vec<u8> {
    super::encode(&value.freeze())
}

/// The value, if `bytes` hold one in version 1.
pub fn decode<T: Frozen>(bytes: &[u8]) -> Option<T> {
    super::decode(bytes).map(T::thaw)
}

/// Plain values, and numbers under another name, which cannot change without breaking the crate's API.
macro_rules! unchanging {
    ($($type:ty),*) => {$(
        impl Frozen for $type {
            type Wire = Self;
            fn freeze(&self) -> Self {
                self.clone()
            }
            fn thaw(wire: Self) -> Self {
                wire
            }
        }
    )*};
}

unchanging!(bool, u32, u64, i64, f64, String, Cow<'static, str>);
unchanging!(JobId, LimitId, MilliCpus, NodeId, ProjectId, Seconds, ShapeId, Timestamp, UserId);

impl<T: Frozen> Frozen for Vec<T> {
    type Wire = Vec<T::Wire>;
    fn freeze(&self) -> Self::Wire {
        self.iter().map(T::freeze).collect()
    }
    fn thaw(wire: Self::Wire) -> Self {
        wire.into_iter().map(T::thaw).collect()
    }
}

impl<T: Frozen> Frozen for Option<T> {
    type Wire = Option<T::Wire>;
    fn freeze(&self) -> Self::Wire {
        self.as_ref().map(T::freeze)
    }
    fn thaw(wire: Self::Wire) -> Self {
        wire.map(T::thaw)
    }
}

/// Node n is bit n % 64 of word n / 64.
impl Frozen for crate::NodeSet {
    type Wire = Vec<u64>;
    fn freeze(&self) -> Vec<u64> {
        self.0.clone()
    }
    fn thaw(words: Vec<u64>) -> Self {
        Self(words)
    }
}

macro_rules! frozen_structs {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? } $([lacks $($newer:ident),*])?)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[doc = concat!("[`", stringify!($name), "`](crate::", stringify!($name), ") in version 1.")]
        pub struct $name {
            $($field: <$type as Frozen>::Wire),*
        }

        impl Frozen for crate::$name {
            type Wire = $name;
            fn freeze(&self) -> $name {
                $name { $($field: self.$field.freeze()),* }
            }
            fn thaw(wire: $name) -> Self {
                Self { $($field: Frozen::thaw(wire.$field),)* $($($newer: Default::default(),)*)? }
            }
        }
    )*};
}

macro_rules! frozen_enums {
    ($($name:ident { $($variant:ident),* })*) => {$(
        #[derive(Serialize, Deserialize)]
        #[doc = concat!("[`", stringify!($name), "`](crate::", stringify!($name), ") in version 1.")]
        pub enum $name {
            $(#[doc = "As in the contract."] $variant),*
        }

        impl Frozen for crate::$name {
            type Wire = $name;
            fn freeze(&self) -> $name {
                match self {
                    $(Self::$variant => $name::$variant),*
                }
            }
            fn thaw(wire: $name) -> Self {
                match wire {
                    $($name::$variant => Self::$variant),*
                }
            }
        }
    )*};
}

frozen_enums! {
    Priority { Lowest, VeryLow, Low, Medium, High, VeryHigh, Highest }
    EstimateSource { Stated, Predicted, Default, Runtime }
    StartReason { InOrder, Backfilled }
}

frozen_structs! {
    PolicyInfo { id: String, version: String, author: String, description: String }

    Snapshot {
        clock_ts: Timestamp,
        capacity_cpus: MilliCpus,
        free_cpus: MilliCpus,
        resources: Vec<crate::ResourceKind>,
        nodes: Vec<crate::Node>,
        shapes: Vec<crate::Shape>,
        queued_jobs: Vec<crate::QueuedJob>,
        running_jobs: Vec<crate::RunningJob>,
        limits: Vec<crate::Limit>,
    } [lacks closures, topology]
    ResourceKind { name: String, scarce: bool }
    Node { name: String, capacity: Vec<i64>, free: Vec<i64>, exclusions: Vec<crate::Exclusion> }
    Exclusion { key: u32, carries: bool, repels: bool }
    Shape { requests: Vec<i64>, eligible: crate::NodeSet, exclusions: Vec<crate::Exclusion> } [lacks domain_terms]
    QueuedJob {
        job_id: JobId,
        submit_ts: Timestamp,
        requested_cpus: MilliCpus,
        pods: Vec<crate::PodSet>,
        priority: crate::Priority,
        completes_gang: bool,
        project: ProjectId,
        user: UserId,
        runtime_estimate_sec: Seconds,
        estimate_source: crate::EstimateSource,
        prediction: Option<crate::Prediction>,
        priority_score: Option<f64>,
        charges: Vec<crate::Charge>,
    } [lacks stated_walltime_sec, pass, within, beside]
    PodSet { shape: ShapeId, count: u32 }
    Prediction {
        runtime_p10_sec: Seconds,
        runtime_median_sec: Seconds,
        runtime_p90_sec: Seconds,
        runtime_guard_sec: Seconds,
    }
    Charge { limit: LimitId, amount: u64 }
    RunningJob {
        job_id: JobId,
        end_ts: Timestamp,
        allocated_cpus: MilliCpus,
        placements: Vec<crate::Placement>,
        start_ts: Timestamp,
        prediction: Option<crate::Prediction>,
    }
    Placement { node: NodeId, shape: ShapeId, count: u32 }
    Limit { name: String, left: u64, left_eventually: u64 }

    Decision {
        policy_id: Cow<'static, str>,
        reservation_ts: Option<Timestamp>,
        dispatches: Vec<crate::Dispatch>,
        reservations: Vec<crate::Reservation>,
        cut_short: bool,
    }
    Dispatch {
        job_id: JobId,
        requested_cpus: MilliCpus,
        runtime_estimate_sec: Seconds,
        estimated_completion_ts: Timestamp,
        reason: crate::StartReason,
        placements: Vec<crate::Placement>,
    }
    Reservation { job_id: JobId, start_ts: Timestamp, end_ts: Timestamp, placements: Vec<crate::Placement> }
}
