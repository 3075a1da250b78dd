//! Recognises files that are not read, so as to say what they are and what to use.

use super::{lines, sacct};

const CONVERT: &str = "convert it to SWF or to thorq's JSON Lines";

/// Why `text` cannot be replayed, if it is in another format that is known.
pub fn objection(text: &str) -> Option<String> {
    let head = &text[..text.floor_char_boundary(1 << 16)];
    let (_, line) = lines(head).find(|(_, line)| !line.starts_with(['#', ';']))?;
    let first_key = head.trim_start().strip_prefix('{').and_then(|rest| rest.split('"').nth(1));
    let is_of_slurm = first_key.is_some()
        && (first_key == Some("meta") || head.contains("\"jobs\":"))
        && !line.contains("\"runtime\"");
    let (what, remedy) = if is_of_slurm {
        ("the output of sacct --json", sacct::ADVICE)
    } else if line.starts_with("%YAML") || line == "---" {
        ("YAML", "a cluster's manifests go in --manifests, and sacct needs -P in place of --yaml")
    } else if line == "{" {
        ("JSON over several lines", "write one object to a line, as jq -c does")
    } else if line.starts_with('[') {
        ("a JSON list", "write one object to a line, as jq -c '.[]' does")
    } else if line.starts_with('{') {
        return None;
    } else if is_of_pbs(line) {
        ("a PBS or Torque accounting log", CONVERT)
    } else if line.starts_with("\"JOB_") {
        ("an LSF accounting log", CONVERT)
    } else if !line.contains('|') && line.split(':').count() > 40 {
        ("a Grid Engine accounting log", CONVERT)
    } else {
        return None;
    };
    Some(format!("it is {what}, which thorq does not read; {remedy}"))
}

/// A record begins with a time and its type: `01/02/2025 10:00:00;E;`.
fn is_of_pbs(line: &str) -> bool {
    line.split_once(';').is_some_and(|(time, _)| jiff::civil::DateTime::strptime("%m/%d/%Y %T", time).is_ok())
}
