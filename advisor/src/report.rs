//! thorq's usage report: what a run used, phase by phase.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Peak;
use crate::units::{Bytes, UnitError, parse_time};

/// What a run used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub struct Report {
    /// The queue that it ran on, where that is not the queue of the job that carries the report.
    pub ran_on: Option<String>,
    /// How many workers it had, if the report says.
    pub workers: Option<u32>,
    /// False for an ordinary container, which is killed where Thor would spill.
    pub can_spill: bool,
    /// Its phases, in order.
    pub subgraphs: Vec<Subgraph>,
}

/// One phase, on its busiest worker. `None` is "not measured", which is not zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subgraph {
    /// Its name.
    pub name: String,
    /// `SizePeakRowMemory`; for an ordinary container, its peak working set.
    pub memory: Option<Bytes>,
    /// `SizePeakTempDisk`: what it spilled.
    pub temp_disk: Bytes,
    /// `SizePeakEphemeralDisk`.
    pub ephemeral_disk: Bytes,
    /// `TimeUser` + `TimeSystem`.
    pub cpu: Option<Duration>,
    /// `TimeElapsed`.
    pub elapsed: Duration,
}

impl Subgraph {
    /// The greatest decides the memory. Ties go by name, so that the order of an export does not matter.
    pub(crate) fn rank_by_memory(&self) -> impl Ord {
        (self.memory, std::cmp::Reverse(&self.name))
    }
}

/// Why a usage report cannot be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum ReportError {
    #[error("it is not valid JSON: {0}")]
    Json(serde_json::Error),
    #[error(r#"it has no subgraphs; it should look like {{"subgraphs": [{{"TimeElapsed": "100s", …}}]}}"#)]
    NoSubgraphs,
    #[error("{place}: {problem}")]
    Field { place: String, problem: UnitError },
    #[error("subgraph {0} has no TimeElapsed")]
    NoElapsed(String),
}

impl Report {
    /// Reads the JSON form. `whole_run` stands in for the `TimeElapsed` of a lone subgraph.
    pub fn parse(text: &str, whole_run: Option<Duration>) -> Result<Self, ReportError> {
        let json = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(ReportError::Json)?;
        Self::from_json(&json, whole_run)
    }

    fn from_json(json: &Value, whole_run: Option<Duration>) -> Result<Self, ReportError> {
        let top = Fields { prefix: String::new(), values: json.as_object().ok_or(ReportError::NoSubgraphs)? };
        let listed =
            json["subgraphs"].as_array().filter(|all| !all.is_empty()).ok_or(ReportError::NoSubgraphs)?;
        let whole_run = if listed.len() == 1 { whole_run } else { None };
        Ok(Self {
            ran_on: top.get("ranOn", |name| Ok(text(name)))?,
            workers: top.get("workers", workers)?,
            can_spill: top.get("canSpill", flag)?.unwrap_or(true),
            subgraphs: listed
                .iter()
                .zip(1..)
                .map(|(each, nth)| subgraph(each, nth, whole_run))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Takes in another worker's report: each figure becomes the larger of the two.
    pub fn merge(&mut self, other: Self) {
        self.workers = self.workers.max(other.workers);
        self.can_spill &= other.can_spill;
        let mut matched = vec![false; self.subgraphs.len()];
        for theirs in other.subgraphs {
            let same = (0..matched.len()).find(|&at| !matched[at] && self.subgraphs[at].name == theirs.name);
            let Some(at) = same else {
                self.subgraphs.push(theirs);
                continue;
            };
            matched[at] = true;
            let ours = &mut self.subgraphs[at];
            ours.memory = ours.memory.max(theirs.memory);
            ours.temp_disk = ours.temp_disk.max(theirs.temp_disk);
            ours.ephemeral_disk = ours.ephemeral_disk.max(theirs.ephemeral_disk);
            ours.cpu = ours.cpu.max(theirs.cpu);
            ours.elapsed = ours.elapsed.max(theirs.elapsed);
        }
    }

    /// A report of an ordinary container of which only the elapsed time is known.
    pub fn elapsed_only(elapsed: Duration) -> Self {
        Self::of_container(Subgraph { elapsed, ..Subgraph::default() })
    }

    /// A report of an ordinary container.
    pub fn of_container(whole_run: Subgraph) -> Self {
        Self { ran_on: None, workers: None, can_spill: false, subgraphs: vec![whole_run] }
    }

    /// The phase with the most memory.
    pub fn peak(&self) -> Option<Peak> {
        let timed = self.subgraphs.iter().filter(|subgraph| !subgraph.elapsed.is_zero());
        let largest = timed.max_by_key(|subgraph| subgraph.rank_by_memory())?;
        Some(Peak { subgraph: largest.name.clone(), bytes: largest.memory? })
    }

    /// The time of all its phases.
    pub fn seconds(&self) -> f64 {
        self.subgraphs.iter().map(|subgraph| subgraph.elapsed.as_secs_f64()).sum()
    }
}

impl TryFrom<Value> for Report {
    type Error = ReportError;

    fn try_from(json: Value) -> Result<Self, ReportError> {
        Self::from_json(&json, None)
    }
}

impl From<Report> for Value {
    fn from(report: Report) -> Self {
        let terse = |mut object: Value| {
            object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            object
        };
        let (nanos, if_any) =
            (|time: Duration| time.as_nanos() as u64, |size: Bytes| (size.0 > 0).then_some(size));
        let subgraph = |each: &Subgraph| {
            terse(json!({
                "name": each.name,
                "SizePeakRowMemory": each.memory,
                "SizePeakTempDisk": if_any(each.temp_disk),
                "SizePeakEphemeralDisk": if_any(each.ephemeral_disk),
                "TimeUser": each.cpu.map(nanos),
                "TimeElapsed": nanos(each.elapsed),
            }))
        };
        let subgraphs: Vec<_> = report.subgraphs.iter().map(subgraph).collect();
        terse(
            json!({"ranOn": report.ran_on, "workers": report.workers, "canSpill": report.can_spill, "subgraphs": subgraphs}),
        )
    }
}

fn subgraph(json: &Value, nth: usize, whole_run: Option<Duration>) -> Result<Subgraph, ReportError> {
    let name = json["name"].as_str().map_or_else(|| nth.to_string(), str::to_owned);
    let values = json.as_object().ok_or(ReportError::NoSubgraphs)?;
    let fields = Fields { prefix: format!("subgraph {name}, "), values };
    let system = fields.get("TimeSystem", time)?.unwrap_or_default();
    Ok(Subgraph {
        memory: fields.get("SizePeakRowMemory", size)?,
        temp_disk: fields.get("SizePeakTempDisk", size)?.unwrap_or_default(),
        ephemeral_disk: fields.get("SizePeakEphemeralDisk", size)?.unwrap_or_default(),
        cpu: fields.get("TimeUser", time)?.map(|user| user + system),
        elapsed: fields
            .get("TimeElapsed", time)?
            .or(whole_run)
            .ok_or_else(|| ReportError::NoElapsed(name.clone()))?,
        name,
    })
}

struct Fields<'a> {
    prefix: String,
    values: &'a Map<String, Value>,
}

impl Fields<'_> {
    fn get<T>(&self, key: &str, read: fn(&Value) -> Result<T, UnitError>) -> Result<Option<T>, ReportError> {
        let value = self.values.get(key).filter(|value| !value.is_null());
        let blame = |problem| ReportError::Field { place: format!("{}{key}", self.prefix), problem };
        value.map(read).transpose().map_err(blame)
    }
}

/// A bare number, in quotes or not, in the range of a `u64`.
fn number(value: &Value) -> Option<f64> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (0.0..u64::MAX as f64).contains(&number).then_some(number)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn size(value: &Value) -> Result<Bytes, UnitError> {
    number(value).map_or_else(|| Bytes::parse(&text(value)), |bytes| Ok(Bytes(bytes.ceil() as u64)))
}

fn time(value: &Value) -> Result<Duration, UnitError> {
    number(value).map_or_else(|| parse_time(&text(value)), |nanos| Ok(Duration::from_nanos(nanos as u64)))
}

fn workers(value: &Value) -> Result<u32, UnitError> {
    let whole = number(value).filter(|count| count.fract() == 0.0 && (1.0..=1e9).contains(count));
    whole.map(|count| count as u32).ok_or_else(|| UnitError::new(&text(value), "a whole number above 0"))
}

fn flag(value: &Value) -> Result<bool, UnitError> {
    text(value).parse().map_err(|_| UnitError::new(&text(value), "true or false"))
}
