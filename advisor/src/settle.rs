//! The queue for a workload's next run, from its last ones.

use crate::{Advice, Estimate, Outcome, Queue, Run, Source, recommend};

/// It takes so many measured runs in a row on one queue to move down from it.
const SEVERAL: usize = 3;
/// A move must save at least this part of the cost, or noise would move a workload to and fro.
const WORTH_A_MOVE: f64 = 0.05;

/// A workload's queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    /// Its name.
    pub queue: String,
    /// Why.
    pub reason: String,
}

/// The runs that say something about what the workload needs, each with its advice.
struct Evidence<'a> {
    runs: Vec<(&'a Run, Advice)>,
    has_spilled: bool,
}

/// `runs` come oldest first. `present` is the last choice, if there was one.
pub fn settle(runs: &[Run], present: Option<&str>, queues: &[Queue]) -> Option<Choice> {
    let telling = runs.iter().filter(|run| match run.outcome {
        Outcome::Succeeded => run.source != Source::Requests && run.usage.seconds() > 0.0,
        Outcome::OutOfMemory(_) => true,
        Outcome::Failed => false,
    });
    let evidence = Evidence {
        has_spilled: telling.clone().any(Run::spilled),
        runs: telling.map(|run| (run, recommend(run, queues))).collect(),
    };
    let choose = |queue: &str, reason: String| Some(Choice { queue: queue.into(), reason });
    let present = present.unwrap_or(&runs.last()?.ran_on.name);
    let Some((last, advice)) = evidence.runs.last() else {
        let exists = queues.iter().any(|queue| queue.name == present);
        return if exists { choose(present, "no run has been measured yet".into()) } else { None };
    };
    let is_untried =
        |queue: &&String| runs.iter().all(|run| run.ran_on.name != **queue) && evidence.suits(queue);
    if let Some(larger) = advice.worth_trying.as_ref().filter(is_untried) {
        return choose(larger, format!("it spilled on {}, so this is tried", last.ran_on.name));
    }
    let suited = queues.iter().map(|queue| queue.name.as_str()).filter(|queue| evidence.suits(queue));
    let Some(best) = suited.min_by(|a, b| evidence.cost(a).total_cmp(&evidence.cost(b))) else {
        let fallback = advice.recommended.as_deref().unwrap_or(&last.ran_on.name);
        return choose(fallback, format!("no queue suits all its runs. Of the last: {}", advice.reason));
    };
    if !evidence.suits(present) {
        return match last.outcome {
            Outcome::OutOfMemory(had) => choose(best, format!("it ran out of memory with {had}")),
            _ => choose(best, format!("{present} does not suit all its runs")),
        };
    }
    let in_a_row =
        evidence.runs.iter().rev().take_while(|(run, _)| run.ran_on.name == last.ran_on.name).count();
    let are_measured =
        [best, present].into_iter().all(|queue| evidence.measured(queue, |run| run.cost).is_some());
    if evidence.cost(best) >= (1.0 - WORTH_A_MOVE) * evidence.cost(present) {
        choose(present, "it is the cheapest that suits all its runs".into())
    } else if are_measured {
        choose(best, format!("it measured cheaper than {present}"))
    } else if in_a_row >= SEVERAL {
        choose(best, "it is the cheapest that suits all its runs".into())
    } else {
        choose(
            present,
            format!("{best} looks cheaper, but a move takes {SEVERAL} measured runs, and it has {in_a_row}"),
        )
    }
}

fn mean(figures: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = figures.fold((0.0, 0.0), |(sum, count), figure| (sum + figure, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

impl Evidence<'_> {
    fn estimates<'e>(&'e self, queue: &'e str) -> impl Iterator<Item = (&'e Run, &'e Estimate)> {
        let on_queue = move |(run, advice): &'e (&Run, Advice)| {
            Some((*run, advice.estimates.iter().find(|estimate| estimate.queue == queue)?))
        };
        self.runs.iter().filter_map(on_queue)
    }

    /// The model knows little of what a spill costs, so a workload that spills goes by measurements.
    fn measured(&self, queue: &str, figure: fn(&Estimate) -> f64) -> Option<f64> {
        let own = |(run, _): &(&Run, _)| {
            self.has_spilled && run.ran_on.name == queue && run.outcome == Outcome::Succeeded
        };
        mean(self.estimates(queue).filter(own).map(|(_, estimate)| figure(estimate)))
    }

    fn suits(&self, queue: &str) -> bool {
        let Some(seconds) = self.measured(queue, |estimate| estimate.seconds) else {
            let unopposed = self.estimates(queue).filter(|(_, estimate)| estimate.objection.is_none());
            return unopposed.count() == self.runs.len();
        };
        let too_slow = |(run, _): &(&Run, _)| {
            let theirs = self.measured(&run.ran_on.name, |estimate| estimate.seconds);
            run.max_slowdown.zip(theirs).is_some_and(|(most, theirs)| seconds > most * theirs)
        };
        let is_possible = |(run, estimate): (&Run, &Estimate)| {
            estimate.feasible && (run.ran_on.name != queue || estimate.objection.is_none())
        };
        self.estimates(queue).all(is_possible) && !self.runs.iter().any(too_slow)
    }

    fn cost(&self, queue: &str) -> f64 {
        let estimated = || mean(self.estimates(queue).map(|(_, estimate)| estimate.cost));
        self.measured(queue, |estimate| estimate.cost).or_else(estimated).unwrap_or(f64::INFINITY)
    }
}
