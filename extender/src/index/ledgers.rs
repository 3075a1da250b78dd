//! Each project's ledger: taken up from its ProjectShare's status, and stored there now and then.
//! In between, the engine keeps it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::StoredLedger;
use thorq_crds::catalog::Catalog;
use thorq_crds::projects::{Project, Projects};
use thorq_engine::shares::Ledger;
use thorq_engine::state::State;
use thorq_policy::ProjectId;

use super::ids::instant;
use super::member::start_of;
use crate::records::PodRecord;

/// No project's ledger is stored more often than this.
const LEAST_GAP: SignedDuration = SignedDuration::from_secs(5);
/// Nor less often, while it has pods running.
const MOST_GAP: SignedDuration = SignedDuration::from_secs(60);
/// In between it is stored when its usage changes, or its average has moved by this part.
const DRIFT: f64 = 0.01;
/// An average that has decayed below this is no longer worth a write.
const NOTHING: f64 = 1e-9;

/// By the projects' ids. Empty until the planner is active, and again when it stands by.
#[derive(Default)]
pub struct Ledgers(Vec<Account>);

struct Account {
    /// The ProjectShare's. A `default` that is missing has none.
    uid: Option<String>,
    /// As the engine last had it.
    ledger: Ledger,
    /// What the status is to say.
    stored: Ledger,
    stored_at: Timestamp,
}

/// The engine counts in whole seconds, and so its ledgers do.
fn seconds(time: Timestamp) -> f64 {
    time.as_second() as f64
}

impl Ledgers {
    /// The ledgers of `projects`, which replace those that there were.
    pub fn open<'p>(
        &mut self,
        catalog: &Catalog,
        projects: &Projects,
        pods: impl Iterator<Item = &'p Arc<PodRecord>> + Clone,
        now: Timestamp,
    ) -> Vec<Ledger> {
        let mut known: foldhash::HashMap<_, _> =
            self.0.drain(..).map(|account| (account.uid.clone(), account)).collect();
        for (project, id) in projects.all.iter().zip(0..) {
            let is_own =
                |pod: &&Arc<PodRecord>| projects.of_namespace(&pod.target.key.namespace) == ProjectId(id);
            let account = known.remove(&project.share.metadata.uid);
            let open = || Account::open(catalog, projects, project, pods.clone().filter(is_own), now);
            self.0.push(account.unwrap_or_else(open));
        }
        self.0.iter().map(|account| account.ledger).collect()
    }

    /// Reads the engine's ledgers, and says whether one is now to be stored.
    pub fn update(&mut self, state: &State, projects: &Projects, now: Timestamp) -> bool {
        let mut is_any_due = false;
        for (account, id) in self.0.iter_mut().zip(0..) {
            account.ledger = state.ledger(ProjectId(id), instant(now));
            if account.due(projects).is_some_and(|due| due <= now) {
                (account.stored, account.stored_at) = (account.ledger, now);
                is_any_due = true;
            }
        }
        is_any_due
    }

    /// When a ledger is next to be stored, if nothing changes.
    pub fn next_due(&self, projects: &Projects) -> Option<Timestamp> {
        self.0
            .iter()
            .filter(|account| account.uid.is_some())
            .filter_map(|account| account.due(projects))
            .min()
    }

    /// The current usage and the ledger that the project's status is to have.
    pub fn stored(&self, projects: &Projects, project: ProjectId) -> Option<(f64, StoredLedger)> {
        let Account { stored, .. } = self.0.get(project.0 as usize)?;
        let ledger = StoredLedger {
            average: stored.average,
            at: Timestamp::from_microsecond((stored.at * 1e6).round() as i64).ok()?,
            window_seconds: projects.accounting.window.0,
            weights: projects.accounting.weights.to_string(),
        };
        Some((stored.usage, ledger))
    }
}

impl Account {
    /// Takes up the stored ledger, and enters what the project's `pods` say has been used since.
    fn open<'p>(
        catalog: &Catalog,
        projects: &Projects,
        project: &Project,
        pods: impl Iterator<Item = &'p Arc<PodRecord>>,
        now: Timestamp,
    ) -> Self {
        let uid = project.share.metadata.uid.clone();
        let status = catalog.shares.get(&project.name).and_then(|entry| entry.sound()?.status.as_ref());
        let Some((usage, last)) =
            status.and_then(|status| Some((status.current_usage, status.ledger.as_ref()?)))
        else {
            let ledger = Ledger { at: seconds(now), ..Ledger::default() };
            return Self { uid, ledger, stored: ledger, stored_at: now };
        };
        let (window, since) = (projects.accounting.window, last.at.as_duration().as_secs_f64());
        let stored = Ledger { average: last.average, usage, at: since };
        let mut ledger = Ledger { usage: 0.0, ..stored };
        ledger.advance(seconds(now), window);
        let mut vanished = usage;
        for pod in pods.filter(|pod| pod.node.is_some()) {
            let Some(admitted) = &pod.admitted else { continue };
            let Some(ended) = admitted.ended.or((!pod.is_finished()).then_some(now)) else { continue };
            let (from, to) = (seconds(start_of(pod, admitted)), seconds(ended.min(now)));
            let units = projects.accounting.weights.units(&pod.needs.requests);
            ledger.enter(units, from.max(since), to, window);
            if from <= since && since <= to {
                vanished -= units;
            }
        }
        // Pods that were running then and have been deleted ended at some time in between.
        let likely = ((seconds(now) - since) / 2.0).min(thorq_crds::walltime::DEFAULT.0 as f64);
        ledger.enter(vanished.max(0.0), since, since + likely, window);
        Self { uid, ledger, stored, stored_at: last.at.min(now) }
    }

    fn due(&self, projects: &Projects) -> Option<Timestamp> {
        let Ledger { average, usage, .. } = self.stored;
        if usage != self.ledger.usage {
            return Some(self.stored_at + LEAST_GAP);
        }
        let drifted_in =
            DRIFT * average / (usage - average).abs().max(NOTHING) * projects.accounting.window.0 as f64;
        let most = if usage > 0.0 { MOST_GAP } else { SignedDuration::from_hours(24) };
        let gap = SignedDuration::from_secs(drifted_in as i64).clamp(LEAST_GAP, most);
        (usage > 0.0 || average > NOTHING).then(|| self.stored_at + gap)
    }
}
