//! `thorq import hpcc`: ThorQueues from an HPCC Helm values file.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use thorq_advisor::units::{Bytes, format_cpus, parse_millis, parse_whole};
use thorq_crds::requests::{CPU, EPHEMERAL_STORAGE, MEMORY, quantity};
use thorq_crds::{ThorQueue, yaml};

use crate::input;
use crate::output::{self, Format};

/// HPCC's own defaults: the price of a CPU-hour, and the part of a worker's memory that Thor uses.
const PER_CPU: f64 = 0.0565;
const MAX_MEM_PERCENTAGE: f64 = 90.0;

const NEXT_STEPS: &str = "\
# To route the workers through thorq, add this to the HPCC values:
#   placements:
#   - pods: [\"thorworker-job-.*\"]
#     placement: {schedulerName: thorq}
# Raise maxGraphStartupTime and expert.maxWorkerRegistrationMins on each Thor too: a workunit fails if its
# workers wait longer than 600 s or 60 minutes.
";

/// Print ThorQueues for another system's configuration
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  helm get values mycluster --all -o yaml | thorq import hpcc - | kubectl apply -f -"
)]
pub struct Args {
    #[command(subcommand)]
    from: From,
}

#[derive(clap::Subcommand)]
enum From {
    /// One queue for each entry of `thor:` in an HPCC Helm values file
    Hpcc {
        /// The file, or - for standard input
        #[arg(value_name = "VALUES.yaml")]
        values: PathBuf,
        /// The WorkerPool of the queues
        #[arg(long, default_value = "default")]
        pool: String,
        /// How to report; a table is YAML here
        #[arg(short, long, value_enum, default_value_t, hide_default_value = true)]
        output: Format,
    },
}

pub fn run(Args { from: From::Hpcc { values, pool, output } }: &Args) -> Result<String> {
    let queues = queues(&input::text(values, input::YAML)?, pool).context(input::name(values))?;
    eprintln!(
        "thorq: raise maxGraphStartupTime and expert.maxWorkerRegistrationMins, or workunits that wait will fail"
    );
    if *output == Format::Json {
        return output::json(&json!({"apiVersion": "v1", "kind": "List", "items": queues}));
    }
    Ok(queues.iter().fold(NEXT_STEPS.into(), |text, queue| format!("{text}---\n{}", yaml::to_string(queue))))
}

fn queues(text: &str, pool: &str) -> Result<Vec<Value>> {
    let documents = yaml::documents(text)?;
    let values =
        documents.iter().find(|each| each["thor"].is_array()).context("it has no list named thor")?;
    let (mut queues, mut names) = (Vec::new(), BTreeSet::new());
    for (thor, nth) in
        values["thor"].as_array().into_iter().flatten().zip(1..).filter(|(thor, _)| thor["disabled"] != true)
    {
        let name = thor["name"].as_str().with_context(|| format!("entry {nth} of thor has no name"))?;
        ensure!(names.insert(name), "there are two Thors named {name}");
        queues.push(queue(name, thor, &values["global"], pool).with_context(|| format!("thor {name}"))?);
    }
    ensure!(!queues.is_empty(), "it has no Thor that is not disabled");
    Ok(queues)
}

/// The field at `path`, which may be a string or a number.
fn field<T, E: Into<anyhow::Error>>(
    within: &Value,
    path: &str,
    read: fn(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let value = path.split('.').fold(within, |value, key| &value[key]);
    if value.is_null() { Ok(None) } else { read_value(value, read).map(Some).context(path.to_owned()) }
}

fn read_value<T, E: Into<anyhow::Error>>(value: &Value, read: fn(&str) -> Result<T, E>) -> Result<T> {
    read(&value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())).map_err(Into::into)
}

fn queue(name: &str, thor: &Value, global: &Value, pool: &str) -> Result<Value> {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
    ensure!(is_plain && !name.is_empty(), "a queue's name has only small letters, digits, - and .");
    ensure!(name != thorq_crds::names::AUTO, "no queue can have that name");
    let assume = |path: &str, read, assumed: &str| match field(thor, path, read)? {
        Some(amount) => anyhow::Ok(amount),
        None => {
            eprintln!("thorq: thor {name} has no {path}, so {assumed} is assumed");
            Ok(read(assumed)?)
        }
    };
    let milli_cpus: i64 = assume("workerResources.cpu", parse_millis, "4")?;
    let memory = Bytes(assume("workerResources.memory", parse_whole, "4G")? as u64);
    let of_manager = assume("managerResources.cpu", parse_millis, "1")?;
    let per_cpu =
        field(thor, "cost.perCpu", str::parse::<f64>)?.or(field(global, "cost.perCpu", str::parse)?);
    ensure!(per_cpu.is_none_or(f64::is_finite), "cost.perCpu is not a number");
    let price = |milli_cpus: i64| (per_cpu.unwrap_or(PER_CPU) * milli_cpus as f64 * 1e6).round() / 1e9;
    let mut queue = json!({
        "apiVersion": "thorq.dev/v1alpha1",
        "kind": "ThorQueue",
        "metadata": {"name": name},
        "spec": {
            "pool": pool,
            "workers": field(thor, "numWorkers", str::parse::<i32>)?.context("it has no numWorkers")?,
            "workersPerPod": field(thor, "numWorkersPerPod", str::parse::<i32>)?.unwrap_or(1),
            "worker": {"cpus": format_cpus(milli_cpus), "memory": memory.to_string(), "rowMemory": row_memory(thor, memory)?.to_string()},
            "cost": {"workerHour": price(milli_cpus), "jobHour": price(of_manager)},
            "podSelector": {"matchLabels": {"instanceOf": format!("{name}-thorworker-job")}},
        },
    });
    let (worker, resources) = (&mut queue["spec"]["worker"], &thor["workerResources"]);
    // HPCC then sets no limit, and Thor sizes itself by the machine.
    if global["omitResources"] == true || resources["memory"].is_null() {
        worker["limitMemory"] = json!(false);
    }
    if global["omitResources"] != true {
        add_other_resources(worker, resources)?;
    }
    serde_json::from_value::<ThorQueue>(queue.clone())?.terms()?;
    Ok(queue)
}

/// HPCC passes each key of `workerResources` on to the worker's container.
fn add_other_resources(worker: &mut Value, resources: &Value) -> Result<()> {
    for (name, value) in resources.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        if [CPU, MEMORY].contains(&name.as_str()) {
            continue;
        }
        match read_value(value, parse_whole).with_context(|| format!("workerResources.{name}"))? {
            0 => {}
            bytes if name == EPHEMERAL_STORAGE => worker["tempDisk"] = json!(quantity(name, bytes)),
            amount if name.contains('/') || name.starts_with("hugepages-") => {
                worker["resources"][name] = json!(quantity(name, amount))
            }
            _ => bail!("workerResources.{name} is no resource that a container can ask for"),
        }
    }
    Ok(())
}

/// Thor works it out in whole mebibytes.
fn row_memory(thor: &Value, memory: Bytes) -> Result<Bytes> {
    if let Some(query) = field(thor, "workerMemory.query", parse_whole)? {
        return Ok(Bytes(query as u64));
    }
    let percentage = field(thor, "workerMemory.maxMemPercentage", str::parse)?.unwrap_or(MAX_MEM_PERCENTAGE);
    let third_party =
        field(thor, "workerMemory.thirdParty", parse_whole)?.unwrap_or(0) as f64 / Bytes::MI as f64;
    match (memory.0 / Bytes::MI) as f64 * percentage / 100.0 - third_party {
        mebibytes @ 1.0.. => Ok(Bytes((mebibytes as u64).saturating_mul(Bytes::MI))),
        _ => bail!("workerMemory leaves no memory for rows, of a worker's {memory}"),
    }
}
