//! Dumps, which serve as backups and to move the records to another database.
//!
//! A dump is JSON Lines: a line with its version, a line for each fact, and a line that counts those. It is loaded
//! as any facts are recorded, so loading it twice, or into a database that is in use, loses and repeats nothing.

use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use thorq_records::Fact;

use crate::store::Store;

const VERSION: u32 = 1;
const LONGEST_LINE: u64 = 4 << 20;
const FACTS_AT_ONCE: usize = 2000;

/// The first and the last line.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Frame {
    ThorqRecords(u32),
    Facts(u64),
}

fn write_line(output: &mut impl Write, line: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *output, line)?;
    Ok(output.write_all(b"\n")?)
}

/// Writes all records as they are at one instant.
pub async fn write(store: &Store, mut output: impl Write) -> Result<()> {
    write_line(&mut output, &Frame::ThorqRecords(VERSION))?;
    let mut count = 0;
    let each = store.read_all(|whole| {
        // With the job last, it is worked out once when it is loaded, and not again for each pod.
        for fact in
            whole.pods.into_iter().map(|pod| Fact::Pod(pod.into())).chain([Fact::Job(whole.job.into())])
        {
            write_line(&mut output, &fact)?;
            count += 1;
        }
        Ok(())
    });
    each.await?;
    write_line(&mut output, &Frame::Facts(count))?;
    Ok(output.flush()?)
}

/// Adds the records in a dump to the store, and returns how many jobs it has.
pub async fn load(store: &Store, input: impl Read) -> Result<u64> {
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
    let mut lines = Lines { input: BufReader::new(text), number: 0 };
    let first = lines.next().ok().flatten().and_then(|line| serde_json::from_slice(&line).ok());
    match first {
        Some(Frame::ThorqRecords(VERSION)) => {}
        Some(Frame::ThorqRecords(version)) => {
            bail!("the dump has format {version}, which needs a later thorq")
        }
        _ => bail!("the input does not begin as a dump does; if it is compressed, unpack it first"),
    }
    let (mut facts, mut count, mut jobs) = (Vec::new(), 0, 0);
    let stated = loop {
        let line = lines.next()?.context("the dump is cut short: its last line is missing")?;
        let fact = match (serde_json::from_slice::<Fact>(&line), serde_json::from_slice(&line)) {
            (Ok(fact), _) => fact,
            (_, Ok(Frame::Facts(stated))) => break stated,
            (Err(error), _) => bail!("line {} of the dump is damaged or cut short: {error}", lines.number),
        };
        (count, jobs) = (count + 1, jobs + u64::from(matches!(fact, Fact::Job(_))));
        facts.push(fact);
        if facts.len() == FACTS_AT_ONCE {
            store.record(&std::mem::take(&mut facts)).await?;
        }
    };
    ensure!(count == stated, "the dump should have {stated} lines of records, and has {count}");
    ensure!(
        lines.next()?.is_none(),
        "line {} comes after the dump's end; load one dump at a time",
        lines.number
    );
    store.record(&facts).await?;
    store.update_statistics().await?;
    Ok(jobs)
}

struct Lines<R> {
    input: R,
    /// That of the last one read, from 1.
    number: u64,
}

impl<R: BufRead> Lines<R> {
    /// The next that is not blank.
    fn next(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            let mut line = Vec::new();
            let length = self.input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            self.number += 1;
            ensure!(length < LONGEST_LINE, "line {} of the dump is longer than 4 MiB", self.number);
            if length == 0 {
                return Ok(None);
            } else if !line.trim_ascii().is_empty() {
                return Ok(Some(line));
            }
        }
    }
}
