//! The `thorq` command, also installed as `kubectl-thorq`.
//!
//! Internal to thorq: only `thorq-policy` is a public Rust API.

mod advice;
mod cluster;
mod completion;
mod control;
mod dashboard;
mod edit;
mod forecast;
mod history;
mod import;
mod input;
mod named;
mod output;
mod plan;
mod priority;
mod proxy;
mod queue;
mod recommend;
mod records;
mod release;
mod replay;
mod savings;
mod select;
mod shares;
mod simulate;
mod submit;
mod trace;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// A batch scheduler for Kubernetes.
#[derive(Parser)]
#[command(name = "thorq", version)]
#[command(
    after_help = "Examples:\n  thorq queue -A\n  thorq why etl\n  thorq history | thorq replay - --policy all"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(Subcommand)]
enum Command {
    Submit(Box<submit::Args>),
    Queue(queue::Args),
    Why(why::Args),
    Dashboard(dashboard::Args),
    Priority(priority::Args),
    Edit(edit::Args),
    Hold(control::HoldArgs),
    Unhold(control::UnholdArgs),
    Requeue(control::RequeueArgs),
    Cancel(control::CancelArgs),
    Advice(advice::Args),
    Savings(savings::Args),
    Jobs(records::jobs::Args),
    Report(records::report::Args),
    Shares(shares::Args),
    Forecast(forecast::Args),
    Recommend(recommend::Args),
    Measure(thorq_measure::Args),
    Import(import::Args),
    History(history::Args),
    Replay(replay::Args),
    Release(release::Args),
    Completion(completion::Args),
}

/// Runs the command line, which its user calls `name`. Exits with 0 on success, 2 on wrong usage, and otherwise 1.
/// `measure` and `submit --wait` exit as what they have run did.
pub fn main(name: &'static str) -> ExitCode {
    let matches = Cli::command().bin_name(name).get_matches();
    let Cli { command, cluster } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // It must pass its environment on unchanged.
    if !matches!(command, Command::Measure(_)) {
        proxy::drop_empty_exemptions();
    }
    let result = match command {
        Command::Submit(args) => match cluster.run(async |cluster| submit::run(&args, cluster).await) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Queue(args) => cluster.run(async |cluster| queue::run(&args, cluster).await),
        Command::Why(args) => {
            cluster.run(async |cluster| output::print_coloured(&why::run(&args, cluster).await?))
        }
        Command::Dashboard(args) => cluster.serve(async |cluster| dashboard::run(&args, cluster).await),
        Command::History(args) => cluster.report(async |cluster| history::run(&args, cluster).await),
        Command::Completion(args) => output::print_coloured(&completion::script(&args, Cli::command())),
        Command::Priority(args) => cluster.report(async |cluster| priority::run(&args, cluster).await),
        Command::Edit(args) => cluster.report(async |cluster| edit::run(&args, cluster).await),
        Command::Hold(args) => cluster.run(async |cluster| control::hold(&args, cluster).await),
        Command::Unhold(args) => cluster.run(async |cluster| control::unhold(&args, cluster).await),
        Command::Requeue(args) => cluster.run(async |cluster| control::requeue(&args, cluster).await),
        Command::Cancel(args) => cluster.run(async |cluster| control::cancel(&args, cluster).await),
        Command::Recommend(args) => recommend::run(&args, &cluster).and_then(|text| output::print(&text)),
        Command::Advice(args) => cluster.report(async |cluster| advice::run(&args, cluster).await),
        Command::Savings(args) => cluster.report(async |cluster| savings::run(&args, cluster).await),
        Command::Jobs(args) => cluster.report(async |cluster| records::jobs::run(&args, cluster).await),
        Command::Report(args) => cluster.report(async |cluster| records::report::run(&args, cluster).await),
        Command::Measure(args) => return thorq_measure::run(&args),
        Command::Import(args) => import::run(&args).and_then(|text| output::print(&text)),
        Command::Shares(args) => cluster.report(async |cluster| shares::run(&args, cluster).await),
        Command::Forecast(args) => forecast::run(&args, &cluster).and_then(|text| output::print(&text)),
        Command::Release(args) => cluster.report(async |cluster| release::run(&args, cluster).await),
        Command::Replay(args) => replay::run(&args),
    };
    match result.map_err(anyhow::Error::downcast::<clap::Error>) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Ok(usage)) => usage.exit(),
        Err(Err(error)) => {
            output::note(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// An error that exits as wrong usage does.
fn usage(message: &str) -> anyhow::Error {
    clap::Error::raw(clap::error::ErrorKind::InvalidValue, output::brief(message) + "\n").into()
}
