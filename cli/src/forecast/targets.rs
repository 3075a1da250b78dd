//! Which shares give wanted throughputs.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use thorq_crds::projects::Projects;
use thorq_crds::weights::significant;
use thorq_policy::ProjectId;

use super::model::Outcome;
use super::{Answer, Model, rows};
use crate::output::{self, percent, units};

const MOST_ROUNDS: usize = 8;
/// As parts of the capacity: an error that ends the search, and one that still counts as a hit.
const CLOSE: f64 = 0.005;
const NEAR: f64 = 0.03;

/// Which shares give these throughputs; projects with no target divide the rest as they do now
#[derive(clap::Args)]
pub struct Args {
    /// In compute units, as genomics=120, or as a part of all there are, as genomics=40%
    #[arg(required = true, value_name = "PROJECT=THROUGHPUT", value_parser = target)]
    targets: Vec<Target>,
}

#[derive(Clone)]
struct Target {
    project: String,
    amount: f64,
    is_percent: bool,
}

fn target(text: &str) -> Result<Target> {
    let (project, amount) = text.split_once('=').context("use PROJECT=120 or PROJECT=40%")?;
    let number =
        amount.trim_end_matches('%').parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    let number = number.context("the throughput must be a number above zero")?;
    Ok(Target { project: project.into(), amount: number, is_percent: amount.ends_with('%') })
}

pub fn answer(args: &Args, model: &Model) -> Result<Answer> {
    let (mut model, present) = model.steady()?;
    let (projects, capacity) = (&present.projects.all, present.projects.capacity());
    let targets = resolve(args, &model, &present)?;
    let error = |outcome: &Outcome| {
        let misses = targets
            .iter()
            .zip(&outcome.throughputs)
            .filter_map(|(target, got)| Some((got - (*target)?).abs()));
        misses.fold(0.0, f64::max) / capacity
    };
    // A share divides what is beyond the guarantees.
    let beyond =
        |project: usize, throughput: f64| (throughput - projects[project].kept()).max(capacity / 1000.0);
    let aims = with_departments(&present, &targets);
    let mut shares = first_guess(&present, &aims, beyond);
    let mut best: Option<Outcome> = None;
    for _ in 0..MOST_ROUNDS {
        for siblings in families(&present.projects) {
            let total: f64 = siblings.iter().map(|&project| shares[project]).sum();
            for project in siblings {
                model.site.project_mut(&projects[project].name).share =
                    significant(100.0 * shares[project] / total);
            }
        }
        let outcome = model.run()?;
        for (project, target) in
            aims.iter().enumerate().filter_map(|(project, target)| Some((project, (*target)?)))
        {
            shares[project] *=
                (beyond(project, target) / beyond(project, outcome.throughputs[project])).clamp(0.5, 2.0);
        }
        // A project that has too little work would otherwise be given an ever larger share for nothing.
        if best.as_ref().is_none_or(|best| error(&outcome) < error(best) - CLOSE / 5.0) {
            best = Some(outcome);
        }
        if best.as_ref().is_some_and(|best| error(best) < CLOSE) {
            break;
        }
    }
    Ok(report(&best.context("no round was run")?, &present, &targets))
}

/// The target of each project, in compute units.
fn resolve(args: &Args, model: &Model, present: &Outcome) -> Result<Vec<Option<f64>>> {
    let (capacity, mut targets) = (present.projects.capacity(), vec![None; present.throughputs.len()]);
    for Target { project: name, amount, is_percent } in &args.targets {
        let (id, amount) =
            (model.project(name)?, if *is_percent { amount * capacity / 100.0 } else { *amount });
        let kept = present.projects.get(id).kept();
        ensure!(
            amount >= kept,
            "project {name} is guaranteed {kept}, which is more than its target; lower the guarantee"
        );
        let (most, spec) = (present.projects.get(id).max_guarantee(), &present.projects.get(id).share.spec);
        ensure!(
            spec.limit.is_none_or(|limit| amount <= limit),
            "the target of project {name} is more than its limit"
        );
        // Its jobs may use accelerators that it does not list.
        ensure!(
            amount <= most.max(present.throughputs[id.0 as usize]),
            "project {name} could have {most} at most, of the pools that it may use and beside the others' guarantees"
        );
        ensure!(targets[id.0 as usize].replace(amount).is_none(), "project {name} has two targets");
    }
    // A target is part of any that a project above it has.
    let (projects, target_of) = (&present.projects, |id: ProjectId| targets[id.0 as usize]);
    let within = |above: Option<ProjectId>| -> f64 {
        let is_next_below =
            |&id: &ProjectId| projects.lineage(id).skip(1).find(|&each| target_of(each).is_some()) == above;
        projects.ids().filter(is_next_below).filter_map(target_of).sum()
    };
    for (id, target) in projects.ids().filter_map(|id| Some((id, target_of(id)?))) {
        let name = &projects.get(id).name;
        ensure!(
            within(Some(id)) <= target * 1.000_001,
            "the targets below project {name} come to more than its own"
        );
    }
    let total = within(None);
    ensure!(
        total <= capacity * 1.000_001,
        "the targets come to {} compute units, and there are {}",
        units(total),
        units(capacity)
    );
    Ok(targets)
}

/// The places of the projects at the top, and then those of each department's children.
fn families(projects: &Projects) -> impl Iterator<Item = Vec<usize>> {
    let parents = [None].into_iter().chain(projects.in_tree_order().into_iter().map(Some));
    let places = |parent| projects.children_of(parent).iter().map(|id| id.0 as usize).collect::<Vec<_>>();
    parents.map(places).filter(|siblings| !siblings.is_empty())
}

/// `targets`, and one for each department that needs one so that a project below it can reach its own. The
/// department's other projects keep what they have.
fn with_departments(present: &Outcome, targets: &[Option<f64>]) -> Vec<Option<f64>> {
    let mut aims = targets.to_vec();
    for id in present.projects.in_tree_order().into_iter().rev() {
        let gain = |child: &ProjectId| Some(aims[child.0 as usize]? - present.throughputs[child.0 as usize]);
        let gains = present.projects.get(id).children.iter().filter_map(gain).reduce(|a, b| a + b);
        aims[id.0 as usize] =
            aims[id.0 as usize].or(gains.map(|gains| present.throughputs[id.0 as usize] + gains));
    }
    aims
}

/// Exact, were every project that has work always busy.
fn first_guess(present: &Outcome, targets: &[Option<f64>], beyond: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    let (projects, mut guesses) = (&present.projects.all, vec![0.0; targets.len()]);
    let share = |project: usize| projects[project].share.spec.share;
    for siblings in families(&present.projects) {
        let all = || siblings.iter().copied();
        let of_parent = projects[siblings[0]].parent.and_then(|parent| targets[parent.0 as usize]);
        let whole = of_parent.unwrap_or_else(|| all().map(|project| present.throughputs[project]).sum());
        let others =
            || all().filter(|&project| targets[project].is_none() && present.throughputs[project] > 0.0);
        let spoken_for = all().filter_map(|project| targets[project]).sum::<f64>()
            + others().map(|project| projects[project].kept()).sum::<f64>();
        let rest = (whole - spoken_for).max(present.projects.capacity() / 100.0);
        let their_shares = others().map(share).reduce(|a, b| a + b);
        let for_a_share = their_shares.map_or_else(
            || spoken_for.max(f64::EPSILON) / all().map(share).sum::<f64>(),
            |theirs| rest / theirs,
        );
        for project in all() {
            guesses[project] =
                targets[project].map_or(share(project) * for_a_share, |target| beyond(project, target));
        }
    }
    guesses
}

fn report(best: &Outcome, present: &Outcome, targets: &[Option<f64>]) -> Answer {
    let (capacity, mut notes) = (best.projects.capacity(), best.notes.clone());
    let (mut table, mut projects, mut reached) = (Vec::new(), Vec::new(), true);
    for ((row, now), target) in rows(best).into_iter().zip(rows(present)).zip(targets) {
        if let Some(miss) =
            target.map(|target| row.throughput - target).filter(|miss| miss.abs() > NEAR * capacity)
        {
            let why = match miss > 0.0 {
                true => "more than its target whatever its share; only a limit would hold it back",
                false => {
                    "less than its target whatever its share, for lack of work or of room, or behind higher priorities"
                }
            };
            notes.insert(0, format!("Project {} would get {why}.", row.name));
            reached = false;
        }
        let got = format!("{} ({})", units(row.throughput), percent(row.throughput, capacity));
        table.push(vec![row.name.clone(), units(now.share), units(row.share), units(*target), got]);
        let mut project = json!(row);
        (project["target"], project["presentShare"]) = (json!(target), json!(now.share));
        projects.push(project);
    }
    let text = output::table(&["PROJECT", "SHARE NOW", "PROPOSED", "TARGET", "THROUGHPUT"], table);
    Answer { text, json: json!({"capacity": capacity, "reached": reached, "projects": projects}), notes }
}
