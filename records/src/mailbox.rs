//! How facts get from the operator to the accounting service: as RecordBatches, which the operator creates and the
//! service deletes once they are in the database. They outlast an outage of either, and of the database.

use std::io::{BufWriter, Read};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use thorq_crds::names::Meta;

use crate::Fact;

/// The annotation with the size of a batch's facts in base64, for those who watch only its metadata.
pub const BYTES: &str = "thorq.dev/bytes";
/// With its base64, a batch then stays well under the 1.5 MiB that etcd takes.
const MOST_BYTES: usize = 700_000;
/// The most facts in a batch.
pub const MOST_FACTS: usize = 2000;

/// The chart's `accounting.yaml` has its CRD.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "thorq.dev", version = "v1alpha1", kind = "RecordBatch", schema = "disabled")]
#[kube(doc = "Facts that wait to be stored.")]
pub struct RecordBatchSpec {
    /// A JSON list of [`Fact`], gzipped.
    pub facts: ByteString,
}

impl RecordBatch {
    /// A batch of as many of the first `facts` as fit, and how many those are. Batches' names sort by time.
    pub fn of(facts: &[Fact], now: Timestamp) -> Result<(Self, usize)> {
        let mut count = facts.len().min(MOST_FACTS);
        let mut packed = pack(&facts[..count])?;
        while packed.len() > MOST_BYTES && count > 1 {
            count /= 2;
            packed = pack(&facts[..count])?;
        }
        let size = (packed.len().div_ceil(3) * 4).to_string();
        let mut batch = Self::new("", RecordBatchSpec { facts: ByteString(packed) });
        batch.metadata.name = None;
        batch.metadata.generate_name = Some(format!("{}-", now.as_microsecond()));
        batch.metadata.set_annotation(BYTES, size);
        Ok((batch, count))
    }

    /// What it holds.
    pub fn facts(&self) -> Result<Vec<Fact>> {
        let mut json = Vec::new();
        GzDecoder::new(&self.spec.facts.0[..]).read_to_end(&mut json).context("it is not gzipped")?;
        Ok(serde_json::from_slice(&json)?)
    }
}

fn pack(facts: &[Fact]) -> Result<Vec<u8>> {
    let mut packer = BufWriter::new(GzEncoder::new(Vec::new(), flate2::Compression::default()));
    serde_json::to_writer(&mut packer, facts)?;
    Ok(packer.into_inner()?.finish()?)
}
