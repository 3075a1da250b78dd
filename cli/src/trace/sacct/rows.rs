//! From sacct's lines to rows of cells. It escapes nothing in the text of a cell.

use anyhow::{Context, Result, bail};

use super::values::{count, duration, time};
use crate::trace::check_length;

/// Columns whose text may itself have a `|`, which sacct does not escape.
const FREE_TEXT: [&str; 7] =
    ["submitline", "jobname", "comment", "admincomment", "systemcomment", "constraints", "workdir"];

/// A row's surplus bars are given to the free-text columns in the way that leaves the most other
/// cells well-formed.
pub fn split<'l>(line: &'l str, header: &[String]) -> Result<Vec<&'l str>> {
    check_length(line.len())?;
    let cells: Vec<_> = line.split('|').map(str::trim).collect();
    let is_free = |name: &String| FREE_TEXT.contains(&name.as_str());
    let surplus = match cells.len().checked_sub(header.len()) {
        Some(0) => return Ok(cells),
        Some(surplus) if header.iter().any(is_free) => surplus,
        _ => bail!("it has {} fields, and the header has {}", cells.len(), header.len()),
    };
    // By the bars used up so far: how many cells are well-formed, and the cells.
    let mut readings: Vec<Option<(usize, Vec<&str>)>> = vec![None; surplus + 1];
    readings[0] = Some(Default::default());
    for (column, name) in header.iter().enumerate() {
        for used in 0..=surplus {
            if is_free(name) && used > 0 && readings[used - 1] > readings[used] {
                readings[used] = readings[used - 1].clone();
            }
        }
        for ((sound, row), cell) in readings
            .iter_mut()
            .zip(&cells[column..])
            .filter_map(|(reading, cell)| Some((reading.as_mut()?, cell)))
        {
            *sound += usize::from(is_well_formed(name, cell));
            row.push(cell);
        }
    }
    Ok(readings.pop().flatten().unwrap_or_default().1)
}

fn is_well_formed(column: &str, text: &str) -> bool {
    match column {
        "submit" | "start" | "end" => time(text).is_some(),
        "elapsed" | "timelimit" => duration(text).is_some(),
        "alloccpus" | "ncpus" | "reqcpus" | "elapsedraw" | "timelimitraw" | "uid" => count(text).is_some(),
        "jobid" | "jobidraw" => text.starts_with(|first: char| first.is_ascii_digit()),
        _ => false,
    }
}

pub struct Row<'a> {
    pub header: &'a [String],
    pub cells: Vec<&'a str>,
}

impl<'a> Row<'a> {
    pub fn cell(&self, name: &str) -> Option<&'a str> {
        Some(self.cells[self.header.iter().position(|each| each == name)?])
    }

    pub fn known(&self, name: &str) -> Option<&'a str> {
        let blanks = ["", "Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID"];
        self.cell(name).filter(|text| !blanks.iter().any(|blank| blank.eq_ignore_ascii_case(text)))
    }

    pub fn value(&self, name: &str, read: fn(&str) -> Option<i64>) -> Result<Option<i64>> {
        self.known(name)
            .map(|text| read(text).with_context(|| format!("cannot read {text:?} in the column {name}")))
            .transpose()
    }
}
