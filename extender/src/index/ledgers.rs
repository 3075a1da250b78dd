//! Each project's usage and spending: taken up from its ProjectShare's status, and stored there now and
//! then. In between, the engine keeps them.

use jiff::{SignedDuration, Timestamp};
use thorq_crds::catalog::Catalog;
use thorq_crds::projects::Projects;
use thorq_engine::shares::{Cost, Ledger, ProjectLayout, UserKey};
use thorq_engine::state::{Standing, State};
use thorq_policy::{ProjectId, Seconds};

use super::catching_up::Stays;
use super::ids::time;
use super::rosters::Rosters;

/// No project's ledger is stored more often than this.
const LEAST_GAP: SignedDuration = SignedDuration::from_secs(5);
/// Nor less often, while it has pods running.
const MOST_GAP: SignedDuration = SignedDuration::from_secs(60);
/// In between it is stored when its usage changes, or its average or its budget has moved by this part.
const DRIFT: f64 = 0.01;
/// An average that has decayed below this is no longer worth a write.
const NOTHING: f64 = 1e-9;
/// A status has the averages of so many users: those who have used most.
const MOST_USERS_STORED: usize = 1000;

/// Empty until the planner is active, and again when it stands by.
#[derive(Default)]
pub struct Ledgers {
    /// By the projects' ids.
    accounts: Vec<Account>,
    next_due: Option<Timestamp>,
}

struct Account {
    /// The ProjectShare's. A `default` that is missing has none.
    uid: Option<String>,
    generation: Option<i64>,
    /// As the engine last had it.
    standing: Standing,
    /// As the engine had them before the last layout.
    user_ledgers: Vec<(UserKey, Ledger)>,
    /// What the status is to say. None until it has first been worked out.
    stored: Option<Stored>,
    /// When it is to be stored again.
    due: Option<Timestamp>,
}

/// A project at one time.
pub struct Stored {
    pub at: Timestamp,
    pub standing: Standing,
    /// Those who have used most come first.
    pub user_ledgers: Vec<(UserKey, Ledger)>,
}

impl Ledgers {
    /// Gives each of `laid_out` its past. They replace the projects that there were.
    pub fn open(
        &mut self,
        catalog: &Catalog,
        projects: &Projects,
        rosters: &Rosters,
        laid_out: &mut [ProjectLayout],
        now: Timestamp,
    ) {
        let mut known: foldhash::HashMap<_, _> =
            self.accounts.drain(..).map(|account| (account.uid.clone(), account)).collect();
        let mut stays = None;
        for (id, layout) in projects.ids().zip(laid_out) {
            let project = projects.get(id);
            let (uid, generation) = (project.share.metadata.uid.clone(), project.share.metadata.generation);
            if let Some(mut account) = known.remove(&uid) {
                // What was stored of its quotas goes by their places in the old spec.
                if std::mem::replace(&mut account.generation, generation) != generation {
                    account.due = Some(now);
                }
                account.carry_over_to(layout);
                self.accounts.push(account);
                continue;
            }
            let status = catalog.shares.get(&project.name).and_then(|entry| entry.sound()?.status.as_ref());
            layout.ledger.at = now.as_second() as f64;
            if let Some((status, stored)) = status.and_then(|status| Some((status, status.own_ledger()?))) {
                let stays = stays.get_or_insert_with(|| Stays::of(projects, rosters, now));
                (layout.ledger, layout.user_ledgers) =
                    (stays.ledger(id, stored), stays.user_ledgers(id, status));
                if let Some(budget) = &mut layout.budget {
                    budget.spending = stays.spending(id, budget, status).unwrap_or(budget.spending);
                }
            }
            let (standing, user_ledgers) = Default::default();
            self.accounts.push(Account {
                uid,
                generation,
                standing,
                user_ledgers,
                stored: None,
                due: Some(now),
            });
        }
    }

    /// Reads how the projects stand in the engine, and says whether one is now to be stored.
    pub fn update(&mut self, state: &State, window: Seconds, now: Timestamp) -> bool {
        let mut is_any_due = false;
        for (account, id) in self.accounts.iter_mut().zip((0..).map(ProjectId)) {
            account.standing = state.standing(id);
            if let Some(stored) =
                account.stored.as_ref().filter(|stored| has_news(&stored.standing, &account.standing))
            {
                let soon = stored.at + LEAST_GAP;
                account.due = Some(account.due.map_or(soon, |due| due.min(soon)));
            }
            if account.due.is_some_and(|due| due <= now) {
                account.store(state.user_ledgers(id), window, now);
                is_any_due = true;
            }
        }
        self.next_due = self
            .accounts
            .iter()
            .filter(|account| account.uid.is_some())
            .filter_map(|account| account.due)
            .min();
        is_any_due
    }

    /// Reads the users' ledgers too, which only a new layout needs.
    pub fn read_users(&mut self, state: &State) {
        for (account, id) in self.accounts.iter_mut().zip(0..) {
            let is_worth_keeping = |(_, ledger): &(_, Ledger)| ledger.usage > 0.0 || ledger.average > NOTHING;
            account.user_ledgers = state.user_ledgers(ProjectId(id)).filter(is_worth_keeping).collect();
        }
    }

    /// When a ledger is next to be stored, if nothing changes.
    pub fn next_due(&self) -> Option<Timestamp> {
        self.next_due
    }

    /// What the project's status is to say.
    pub fn stored(&self, project: ProjectId) -> Option<&Stored> {
        self.accounts.get(project.0 as usize)?.stored.as_ref()
    }
}

/// Whether more has changed than time alone changes.
fn has_news(before: &Standing, now: &Standing) -> bool {
    let of_budget =
        |standing: &Standing| standing.budget.map(|budget| (budget.left, budget.running, budget.renews));
    (before.own.usage, before.whole.usage) != (now.own.usage, now.whole.usage)
        || before.quotas_used != now.quotas_used
        || of_budget(before) != of_budget(now)
}

impl Account {
    fn carry_over_to(&mut self, layout: &mut ProjectLayout) {
        (layout.ledger, layout.user_ledgers) = (self.standing.own, std::mem::take(&mut self.user_ledgers));
        if let (Some(budget), Some(so_far)) = (&mut layout.budget, self.standing.budget) {
            budget.spending = so_far.spending;
        }
    }

    fn store(&mut self, users: impl Iterator<Item = (UserKey, Ledger)>, window: Seconds, now: Timestamp) {
        // The engine counts in whole seconds, and so its ledgers do.
        let at_present = |mut ledger: Ledger| {
            ledger.advance(now.as_second() as f64, window);
            ledger
        };
        let mut user_ledgers: Vec<_> = users.map(|(user, ledger)| (user, at_present(ledger))).collect();
        user_ledgers.retain(|(_, ledger)| ledger.average > NOTHING);
        user_ledgers.sort_unstable_by(|a, b| b.1.average.total_cmp(&a.1.average).then(a.0.cmp(&b.0)));
        user_ledgers.truncate(MOST_USERS_STORED);
        let standing = Standing {
            own: at_present(self.standing.own),
            whole: at_present(self.standing.whole),
            ..self.standing.clone()
        };
        let renews = standing.budget.and_then(|budget| time(budget.renews));
        self.due = gap_after(&standing, window).map(|gap| now + gap).into_iter().chain(renews).min();
        self.stored = Some(Stored { at: now, standing, user_ledgers });
    }
}

/// How long it is until what time alone changes is worth a write.
fn gap_after(standing: &Standing, window: Seconds) -> Option<SignedDuration> {
    let Ledger { average, usage, .. } = standing.whole;
    let spends_in = standing
        .budget
        .and_then(|budget| budget.running.time_to_spend(Cost::from_f64(DRIFT * budget.amount.as_f64())));
    let drifts_in = (DRIFT * average / (usage - average).abs().max(NOTHING) * window.0 as f64) as i64;
    let is_active = usage > 0.0 || spends_in.is_some();
    let most = if is_active { MOST_GAP } else { SignedDuration::from_hours(24) };
    let gap = SignedDuration::from_secs(spends_in.map_or(drifts_in, |time| time.0.min(drifts_in)));
    (is_active || average > NOTHING).then(|| gap.clamp(LEAST_GAP, most))
}
