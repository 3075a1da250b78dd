//! Tables, JSON and notes. Whatever users wrote is shown as text, and cannot steer the terminal.

use std::io::{ErrorKind, IsTerminal, Write};
use std::time::Duration;

use clap::ValueEnum;
use comfy_table::{Table, presets};
use rustix::event::{PollFd, PollFlags, poll};

/// How a command reports.
#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// A message that is longer than this is cut in the middle. It probably quotes a broken input.
const LONGEST_MESSAGE: usize = 600;

/// Whether a terminal would act on `character`, or let it reorder the text around it.
fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes what is unprintable as JSON would, so that valid JSON stays valid.
pub fn escape(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for character in line.chars() {
        if is_unprintable(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn escape_lines(text: &str) -> String {
    text.split('\n').map(escape).collect::<Vec<_>>().join("\n")
}

/// `message` as one line, of a length that can be read.
pub fn brief(message: &str) -> String {
    if message.len() <= LONGEST_MESSAGE {
        return escape(message);
    }
    let head = &message[..message.floor_char_boundary(LONGEST_MESSAGE / 2)];
    let tail = &message[message.ceil_char_boundary(message.len() - LONGEST_MESSAGE / 2)..];
    escape(&format!("{head}…{tail}"))
}

/// Tells the user something on standard error.
pub fn note(message: &str) {
    eprintln!("thorq: {}", brief(&message.replace('\n', " ")));
}

/// `text` as a cell of a CSV file. A spreadsheet would run some texts as formulas.
pub fn spreadsheet_cell(text: &str) -> String {
    let marked = |part: &str| {
        let mark = if part.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        format!("{mark}{}", escape(part))
    };
    // In many locales a spreadsheet splits a row at semicolons.
    text.split(';').map(marked).collect::<Vec<_>>().join(";")
}

/// Prints lines of plain text.
pub fn print(text: &str) -> anyhow::Result<()> {
    print_coloured(&escape_lines(text))
}

/// Prints `text` as it is, so what users wrote in it must have been escaped. A reader that has seen
/// enough, such as `head`, is no failure.
pub fn print_coloured(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Waits for `time`, or until nobody reads standard output any more, and says whether that is so.
pub fn is_closed_within(time: Duration) -> bool {
    let stdout = std::io::stdout();
    poll(&mut [PollFd::new(&stdout, PollFlags::empty())], time.try_into().ok().as_ref()) == Ok(1)
}

/// The numbers are ANSI's.
#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Green = 32,
    Yellow = 33,
}

/// Only a terminal gets colour, and not under `NO_COLOR`.
pub fn paint(colour: Colour, text: &str) -> String {
    let is_set = |name, to: fn(&str) -> bool| std::env::var(name).is_ok_and(|value| to(&value));
    let is_unwanted =
        is_set("NO_COLOR", |value| !value.is_empty()) || is_set("TERM", |value| value == "dumb");
    if is_unwanted || !std::io::stdout().is_terminal() {
        text.into()
    } else {
        format!("\x1b[{}m{text}\x1b[0m", colour as u8)
    }
}

/// `1 job`, `2 jobs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<String> {
    Ok(escape_lines(&serde_json::to_string_pretty(value)?) + "\n")
}

/// Aligned columns, as kubectl prints them.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    let escaped = |row: Vec<String>| row.iter().map(|cell| escape(cell)).collect::<Vec<_>>();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows.into_iter().map(escaped));
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 3));
    });
    table.trim_fmt() + "\n"
}

/// As [`table`], with a colour for each row.
pub fn coloured_table(header: &[&str], rows: impl Iterator<Item = (Option<Colour>, Vec<String>)>) -> String {
    let (colours, rows): (Vec<_>, Vec<_>) = rows.unzip();
    let line = |(line, colour): (&str, Option<Colour>)| {
        colour.map_or(line.into(), |colour| paint(colour, line)) + "\n"
    };
    table(header, rows).lines().zip([Some(Colour::Bold)].into_iter().chain(colours)).map(line).collect()
}

/// Compute units, or `-` for none.
pub fn units(units: impl Into<Option<f64>>) -> String {
    units.into().map_or("-".into(), |units| thorq_crds::weights::significant(units).to_string())
}

/// `value`, or `-` for none.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// `part` as a percentage of `whole`.
pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.1}%", 100.0 * part / whole) } else { "-".into() }
}
