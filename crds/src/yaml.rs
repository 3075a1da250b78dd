//! YAML, read within limits.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error, ExternalMessageSource, NonFiniteFloatPolicy, UserMessageFormatter};

/// The largest file that is read.
pub const MOST_BYTES: u64 = 128 << 20;
const MOST_DEPTH: usize = 64;
/// Keys count too. `kubectl get nodes -o yaml` has about 600 for each node.
const MOST_VALUES: usize = 4_000_000;
/// How many values all aliases together may stand for.
const MOST_REPEATED: usize = 1_000_000;

/// Why a text cannot be read as YAML.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum YamlError {
    #[error("it is nested more than {MOST_DEPTH} deep, which is the limit")]
    TooDeep,
    #[error("it has more than {MOST_VALUES} values, which is the limit")]
    TooManyValues,
    #[error("its aliases repeat more than {MOST_REPEATED} values or {} MiB, which is the limit", MOST_BYTES >> 20)]
    TooMuchRepeated,
    #[error("it is not valid YAML: {0}")]
    Invalid(String),
}

impl From<Error> for YamlError {
    fn from(error: Error) -> Self {
        match (error.budget_breach(), error.original_error()) {
            (Some(BudgetBreach::Depth { .. }), _) => Self::TooDeep,
            (Some(BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }), _) => Self::TooManyValues,
            (Some(_), _) | (_, Error::AliasReplayLimitExceeded { .. }) => Self::TooMuchRepeated,
            (_, Error::ExternalMessage { source, .. }) if is_too_deep(source) => Self::TooDeep,
            _ => Self::Invalid(error.render_with_formatter(&UserMessageFormatter)),
        }
    }
}

/// The scanner reads ahead, and may meet a limit of its own first.
fn is_too_deep(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if *error.kind() == ErrorKind::RecursionLimitExceeded)
}

/// The documents in `text`, less the empty ones. JSON is YAML too.
pub fn documents(text: &str) -> Result<Vec<Value>, YamlError> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MOST_DEPTH,
            max_nodes: MOST_VALUES,
            max_events: 2 * MOST_VALUES,
            max_documents: usize::MAX,
            max_aliases: MOST_REPEATED,
            max_anchors: MOST_REPEATED,
            max_merge_keys: MOST_REPEATED,
            max_total_scalar_bytes: MOST_BYTES as usize,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPEATED },
        // A node that is named y, or a label's value 007, is a string.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    Ok(serde_saphyr::from_multiple_with_options(text, options)?)
}

/// `value` as one YAML document.
pub fn to_string(value: &Value) -> String {
    serde_saphyr::to_string(value).expect("every JSON value is YAML")
}
