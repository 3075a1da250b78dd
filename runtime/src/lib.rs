//! What thorq's programs need to work with the API server: watches, events,
//! writes and process set-up.
//!
//! Internal to thorq: only `thorq-policy` is a public API.

pub mod catalog;
pub mod event;
pub mod group;
pub mod lease;
pub mod observe;
pub mod process;
pub mod shared;
pub mod suspend;
pub mod tls;
pub mod watch;
pub mod write;
