//! How thorq talks to a policy that is compiled to WebAssembly. [`export_policy!`](crate::export_policy)
//! does all of this for a plugin written in Rust.
//!
//! A plugin imports nothing, and exports `memory` and these functions:
//!
//! | function | does |
//! |---|---|
//! | `thorq_wire_version() -> i32` | returns [`VERSION`] |
//! | `thorq_info() -> i64` | returns its [`PolicyInfo`](crate::PolicyInfo) |
//! | `thorq_input(length: i32) -> i32` | returns where thorq is to write the [`Snapshot`] |
//! | `thorq_decide() -> i64` | returns its [`Decision`](crate::Decision) |
//!
//! Values are the types of [`v1`], in the [postcard](https://docs.rs/postcard) format. An `i64` result
//! has the address of the bytes in its upper half, and their length in its lower.

pub mod v1;

use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Policy, Snapshot};

/// The version that a plugin built with this crate speaks. To carry more, add a module beside [`v1`]:
/// thorq goes on speaking the older versions.
pub const VERSION: u32 = 1;

/// A value in the postcard format.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the contract's types are plain data")
}

/// The value, if `bytes` hold one.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

static BUFFER: Mutex<Vec<u8>> = Mutex::new(Vec::new());

fn lend(bytes: Vec<u8>) -> u64 {
    let mut buffer = BUFFER.lock().expect("a plugin has one thread");
    *buffer = bytes;
    (buffer.as_mut_ptr().expose_provenance() as u64) << 32 | buffer.len() as u64
}

#[doc(hidden)]
pub fn info(policy: &dyn Policy) -> u64 {
    lend(v1::encode(&policy.info()))
}

#[doc(hidden)]
pub fn input(length: u32) -> u32 {
    (lend(vec![0; length as usize]) >> 32) as u32
}

#[doc(hidden)]
pub fn decide(policy: &dyn Policy) -> u64 {
    let input = std::mem::take(&mut *BUFFER.lock().expect("a plugin has one thread"));
    let snapshot: Snapshot = v1::decode(&input).expect("thorq writes a snapshot");
    let answer = lend(v1::encode(&policy.decide(&snapshot)));
    // The instance is thrown away after this call, so freeing would only burn fuel.
    std::mem::forget(snapshot);
    answer
}

/// Makes a crate a plugin: `export_policy!(MyPolicy);`. It has no effect on other targets than
/// WebAssembly, so the same crate can be tested natively.
#[macro_export]
macro_rules! export_policy {
    ($policy:expr) => {
        #[cfg(not(target_family = "wasm"))]
        const _: fn() = || {
            let _: &dyn $crate::Policy = &$policy;
        };

        #[cfg(target_family = "wasm")]
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn thorq_wire_version() -> u32 {
                $crate::wire::VERSION
            }

            #[unsafe(no_mangle)]
            extern "C" fn thorq_info() -> u64 {
                $crate::wire::info(&$policy)
            }

            #[unsafe(no_mangle)]
            extern "C" fn thorq_input(length: u32) -> u32 {
                $crate::wire::input(length)
            }

            #[unsafe(no_mangle)]
            extern "C" fn thorq_decide() -> u64 {
                $crate::wire::decide(&$policy)
            }
        };
    };
}
