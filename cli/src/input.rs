//! Reads the files that users name.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use thorq_advisor::thor;
use thorq_advisor::units::Bytes;
use thorq_crds::yaml;

/// How much of one kind of file is read. `docs/reference/commands.md` lists the limits.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Once it is unpacked.
    bytes: u64,
    line: u64,
}

/// The one line that holds a cluster's nodes may be long.
pub const TRACE: Limits = Limits { bytes: 1_000_000_000, line: 64 << 20 };
pub const YAML: Limits = Limits { bytes: yaml::MOST_BYTES, line: yaml::MOST_BYTES };
pub const EXPORT: Limits = Limits { bytes: thor::MOST_BYTES, line: thor::MOST_BYTES };
/// Decoding can make a text three times as large.
const MOST_BYTES_TO_DECODE: u64 = 256 << 20;
pub const MOST_PLUGIN_BYTES: u64 = 64 << 20;

/// What a message calls the file.
pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

fn too_large(most: u64) -> String {
    format!("it is larger than {}B, which is the limit", Bytes(most))
}

/// The contents of a file, or of standard input for `-`; unpacked if they are gzip.
pub fn bytes(path: &Path, most: u64) -> Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).with_context(|| format!("cannot open {}", name(path)))?;
        ensure!(file.metadata()?.len() <= most, "{}: {}", name(path), too_large(most));
        Box::new(file)
    };
    let (mut source, mut bytes) = (BufReader::with_capacity(1 << 16, source), Vec::new());
    let unreadable = || format!("cannot read {}", name(path));
    if source.fill_buf().with_context(unreadable)?.starts_with(b"\x1f\x8b") {
        let unpacked = MultiGzDecoder::new(source).take(most + 1).read_to_end(&mut bytes);
        unpacked.with_context(|| format!("{} is a truncated or damaged gzip file", name(path)))?;
    } else {
        source.take(most + 1).read_to_end(&mut bytes).with_context(unreadable)?;
    }
    ensure!(bytes.len() as u64 <= most, "{}: {}", name(path), too_large(most));
    Ok(bytes)
}

/// The whole text of a file.
pub fn text(path: &Path, limits: Limits) -> Result<String> {
    let bytes = bytes(path, limits.bytes)?;
    let is_utf8 = || str::from_utf8(&bytes).is_ok() && !bytes[..2].contains(&0);
    ensure!(
        bytes.len() as u64 <= MOST_BYTES_TO_DECODE || is_utf8(),
        "{}: {} for a file that is not UTF-8",
        name(path),
        too_large(MOST_BYTES_TO_DECODE)
    );
    let mut rest = &bytes[..];
    while let Some(stretch) = rest.get(..=limits.line as usize) {
        let too_long =
            || format!("{}: a line is longer than {}B, which is the limit", name(path), Bytes(limits.line));
        rest = &rest[memchr::memrchr2(b'\n', b'\r', stretch).with_context(too_long)? + 1..];
    }
    Ok(thorq_advisor::text::decode(bytes))
}
