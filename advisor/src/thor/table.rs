//! ECL Watch's Metrics as CSV or TSV, also after a spreadsheet has saved them. Times are seconds.

use csv::{ReaderBuilder, StringRecord};

use super::scopes::{Figures, Scopes, Statistic, is_subgraph};
use super::{Export, ExportError};

/// How many rows may stand above the header.
const MOST_TITLES: usize = 20;
const MOST_LINE_MIB: usize = 1;

pub fn read(text: &str) -> Result<Export, ExportError> {
    if let Some(place) = text.lines().position(|line| line.len() > MOST_LINE_MIB << 20) {
        let problem = format!("it is longer than {MOST_LINE_MIB} MiB, which is the limit for a row");
        return Err(ExportError::Broken(format!("line {}: {problem}", place + 1)));
    }
    let open = |delimiter| {
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut rows = reader.into_records();
        let header = rows.by_ref().take(MOST_TITLES).flatten().find_map(|row| Header::of(&row))?;
        Some((rows, header, delimiter))
    };
    let (rows, header, delimiter) =
        [b',', b'\t', b';', b'|'].into_iter().find_map(open).ok_or(ExportError::Unknown)?;
    let (mut scopes, mut numbers) = (Scopes::default(), Numbers { delimiter, marks: Default::default() });
    for row in rows {
        let row = row.map_err(|error| ExportError::Broken(error.to_string()))?;
        let on_line = |problem| {
            ExportError::Broken(format!("line {}: {problem}", row.position().map_or(0, |at| at.line())))
        };
        // A row that has shifted may have its scope in another column.
        let is_shifted =
            row.len() < header.width || row.iter().skip(header.width).any(|cell| !cell.trim().is_empty());
        if is_shifted
            && row.iter().any(|cell| is_subgraph(cell) || cell.starts_with('w') && cell.contains(':'))
        {
            return Err(on_line(format!("it has {} fields, and the header has {}", row.len(), header.width)));
        }
        let Some(name) = row.get(header.scope).filter(|name| is_subgraph(name)) else { continue };
        let mut figures = Figures::default();
        for &(column, statistic) in
            header.statistics.iter().filter(|(column, _)| !row[*column].trim().is_empty())
        {
            let value = numbers.read(statistic, row[column].trim());
            figures.set(
                statistic,
                value.map_err(|problem| on_line(format!("{}: {problem}", statistic.name())))?,
            );
        }
        scopes.add(name, figures);
    }
    match numbers.marks.into_iter().filter(|mark| mark.groups).find_map(|mark| mark.doubtful) {
        Some(cell) => Err(ExportError::Broken(ambiguous(&cell))),
        None => scopes.finish(),
    }
}

struct Header {
    width: usize,
    scope: usize,
    statistics: Vec<(usize, Statistic)>,
}

impl Header {
    fn of(row: &StringRecord) -> Option<Self> {
        let column = |name: &str| row.iter().position(|cell| cell.trim().eq_ignore_ascii_case(name));
        let statistics: Vec<_> =
            row.iter().enumerate().filter_map(|(at, cell)| Some((at, Statistic::named(cell)?))).collect();
        let width = row.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty()).last()?.0 + 1;
        let is_header = !statistics.is_empty() || column("id").and(column("type")).is_some();
        if !is_header {
            return None;
        }
        Some(Self { width, scope: column("name")?, statistics })
    }
}

/// Reads numbers as spreadsheets write them.
struct Numbers {
    delimiter: u8,
    /// The comma, and the point.
    marks: [Mark; 2],
}

#[derive(Default)]
struct Mark {
    /// It has grouped digits, or the other has been a decimal mark.
    groups: bool,
    /// A time such as 1.234, in which it was taken for a decimal mark.
    doubtful: Option<String>,
}

fn ambiguous(cell: &str) -> String {
    format!("{cell:?} may have a decimal mark or a thousands separator; save the file without digit grouping")
}

impl Numbers {
    /// In bytes or nanoseconds.
    fn read(&mut self, statistic: Statistic, cell: &str) -> Result<u64, String> {
        if cell.ends_with(char::is_alphabetic) {
            return statistic.formatted(&cell.replace(',', ".")).map_err(|problem| problem.to_string());
        }
        let number: f64 =
            self.plain(statistic, cell)?.parse().map_err(|_| format!("{cell:?} is not a number"))?;
        let value = if statistic.is_time() { (number * 1e9).round() } else { number.ceil() };
        if (0.0..u64::MAX as f64).contains(&value) {
            Ok(value as u64)
        } else {
            Err(format!("{cell:?} is out of range"))
        }
    }

    /// With a decimal point, and no grouping.
    fn plain(&mut self, statistic: Statistic, cell: &str) -> Result<String, String> {
        let text = cell.replace([' ', '\u{a0}', '\u{202f}', '\'', '’'], "");
        let Some(at) = text.rfind([',', '.']) else { return Ok(text) };
        let (whole, mark, fraction) = (&text[..at], text.as_bytes()[at] as char, &text[at + 1..]);
        let could_group = fraction.len() == 3 && !whole.starts_with('0') && (1..=3).contains(&whole.len());
        let (own, other) = (usize::from(mark == '.'), usize::from(mark == ','));
        // Sizes and counts are whole, so they have no decimal mark.
        if whole.contains(mark) || could_group && !statistic.is_time() {
            self.marks[own].groups = true;
            let is_grouped = text.split(mark).skip(1).all(|group| group.len() == 3);
            return Ok(if is_grouped { text.replace(mark, "") } else { text });
        } else if could_group && mark == ',' && self.delimiter != b';' && !self.marks[other].groups {
            return Err(ambiguous(cell));
        } else if could_group {
            self.marks[own].doubtful.get_or_insert_with(|| cell.into());
        }
        self.marks[other].groups = true;
        Ok(format!("{}.{fraction}", whole.replace([',', '.'], "")))
    }
}
