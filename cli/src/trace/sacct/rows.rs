//! From sacct's lines to rows of cells. It escapes nothing in the text of a cell.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};

use super::values::{count, duration, time, tres};
use crate::trace::check_length;

/// Columns whose text may itself have a `|` or a line break.
const FREE_TEXT: [&str; 8] =
    ["extra", "submitline", "jobname", "comment", "admincomment", "systemcomment", "constraints", "workdir"];

/// In the free text of one row.
const MOST_BARS: usize = 2000;
const BLANKS: [&str; 6] = ["", "Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID"];

/// Calls `take` with each row. A row may go on over several of the numbered `lines`.
pub fn for_each<'t>(
    lines: impl Iterator<Item = (usize, &'t str)>,
    header: &[String],
    mut take: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    let mut finish = |row: OpenRow| {
        let taken = split(&row.text, header).and_then(|cells| take(&Row { header, cells }));
        taken.with_context(|| format!("line {}", row.first_line))
    };
    let mut open: Option<OpenRow> = None;
    for (number, line) in lines {
        let fields = line.bytes().filter(|&byte| byte == b'|').count() + 1;
        if let Some(row) = &mut open
            && row.goes_on_with(line, fields, header)
        {
            check_length(row.text.len() + line.len()).with_context(|| format!("line {}", row.first_line))?;
            row.text.to_mut().extend([" ", line]);
            row.fields += fields - 1;
        } else if !is_comment(line, fields, header) {
            let next = OpenRow { first_line: number, text: line.into(), fields };
            open.replace(next).map_or(Ok(()), &mut finish)?;
        }
    }
    open.map_or(Ok(()), finish)
}

/// A row to which the next line may still belong.
struct OpenRow<'t> {
    first_line: usize,
    text: Cow<'t, str>,
    fields: usize,
}

impl OpenRow<'_> {
    /// Whether `line`, which has so many `fields`, is more of this row's free text.
    fn goes_on_with(&self, line: &str, fields: usize, header: &[String]) -> bool {
        if !header.iter().any(|name| is_free(name)) {
            return false;
        }
        let (beginning, is_full) = (Beginning::of(line, header), fields >= header.len());
        if self.fields < header.len() {
            return !is_full || beginning != Beginning::OfARow;
        }
        if beginning == Beginning::OfARow || beginning == Beginning::Unclear && is_full {
            return false;
        }
        // This row has enough fields, but some of its bars may be in its free text.
        let ends_in_free_text = header.last().is_some_and(|name| is_free(name));
        if ends_in_free_text { fields < header.len() } else { !self.is_sound(header) }
    }

    fn is_sound(&self, header: &[String]) -> bool {
        let is_sound = |(name, cell): (&String, &str)| is_well_formed(name, cell) != Some(false);
        split(&self.text, header).map_or(true, |cells| header.iter().zip(cells).all(is_sound))
    }
}

/// What the cells of a line say that stand before the first column of free text.
#[derive(PartialEq, Eq)]
enum Beginning {
    OfARow,
    OfNoRow,
    /// Those columns may have any text.
    Unclear,
}

impl Beginning {
    fn of(line: &str, header: &[String]) -> Self {
        let leading = header.iter().take_while(|name| !is_free(name));
        let telling = leading.clone().filter(|name| is_well_formed(name, "").is_some()).count();
        let verdicts: Vec<_> = leading
            .zip(line.split('|'))
            .filter_map(|(name, cell)| is_well_formed(name, cell.trim()))
            .collect();
        if telling == 0 {
            Self::Unclear
        // Two sound cells are enough, so that a row which was cut short is not taken for text.
        } else if !verdicts.contains(&false) && verdicts.len() >= telling.min(2) && line.contains('|') {
            Self::OfARow
        } else {
            Self::OfNoRow
        }
    }
}

fn is_free(column: &str) -> bool {
    FREE_TEXT.contains(&column)
}

fn is_blank(cell: &str) -> bool {
    BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell))
}

/// A job's name may begin with `#` too.
fn is_comment(line: &str, fields: usize, header: &[String]) -> bool {
    line.starts_with('#') && (fields == 1 || !is_free(&header[0]))
}

/// A row's surplus bars are given to the free-text columns in the way that leaves the most other
/// cells well-formed.
fn split<'l>(line: &'l str, header: &[String]) -> Result<Vec<&'l str>> {
    check_length(line.len())?;
    let cells: Vec<_> = line.split('|').map(str::trim).collect();
    let surplus = match cells.len().checked_sub(header.len()) {
        Some(0) => return Ok(cells),
        Some(surplus) if header.iter().any(|name| is_free(name)) => surplus,
        _ => bail!("it has {} fields, and the header has {}", cells.len(), header.len()),
    };
    ensure!(surplus <= MOST_BARS, "its text has more than {MOST_BARS} | characters, which is the limit");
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
            *sound += usize::from(!cell.is_empty() && is_well_formed(name, cell) == Some(true));
            row.push(cell);
        }
    }
    Ok(readings.pop().flatten().unwrap_or_default().1)
}

/// None for a column that may have any text.
fn is_well_formed(column: &str, text: &str) -> Option<bool> {
    let is_readable = match column {
        "submit" | "eligible" | "start" | "end" => time(text).is_some(),
        "elapsed" | "timelimit" => duration(text).is_some(),
        "alloccpus" | "ncpus" | "reqcpus" | "elapsedraw" | "timelimitraw" | "uid" => count(text).is_some(),
        "allocnodes" | "nnodes" => count(text).is_some(),
        "alloctres" | "reqtres" => tres(text).is_some(),
        "jobid" | "jobidraw" => text.starts_with(|first: char| first.is_ascii_digit()),
        _ => return None,
    };
    Some(is_readable || is_blank(text))
}

pub struct Row<'a> {
    header: &'a [String],
    cells: Vec<&'a str>,
}

impl<'a> Row<'a> {
    pub fn cell(&self, name: &str) -> Option<&'a str> {
        Some(self.cells[self.header.iter().position(|each| each == name)?])
    }

    pub fn known(&self, name: &str) -> Option<&'a str> {
        self.cell(name).filter(|text| !is_blank(text))
    }

    pub fn value<T>(&self, name: &str, read: fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.known(name)
            .map(|text| read(text).with_context(|| format!("cannot read {text:?} in the column {name}")))
            .transpose()
    }
}
