//! The usage of each [shareholder](crate::shares::interleave): each project, department and user.

use foldhash::HashMap;
use thorq_policy::{ProjectId, Seconds, Timestamp};

use crate::shares::{Claim, Ledger, ProjectLayout, Running, Units, UserKey};

/// A place among the shareholders. The first ones have the projects' own jobs, and have the projects' ids.
pub(crate) type HolderId = u32;

#[derive(Clone, Default)]
pub(crate) struct Usage {
    pub window: Seconds,
    holders: Vec<Holder>,
    /// By project.
    projects: Vec<ProjectHolders>,
    /// The holders whose usage may have changed since their ledgers were last brought up to date.
    unsettled: Vec<HolderId>,
}

/// Its usage includes that of all below it.
#[derive(Clone)]
struct Holder {
    claim: Claim,
    ledger: Ledger,
    /// In millionths of a unit.
    usage: i128,
}

#[derive(Clone)]
struct ProjectHolders {
    /// The one that takes turns with the project's siblings. Unless the project has children, it is also
    /// the one that has the project's own jobs.
    whole: HolderId,
    /// None unless its users take turns.
    users: Option<HashMap<UserKey, HolderId>>,
}

impl Usage {
    pub fn new(projects: &[ProjectLayout], window: Seconds) -> Self {
        let mut usage = Self { window, ..Self::default() };
        // By project: the sum of its children's shares, and their number.
        let mut children = vec![(0.0, 0); projects.len()];
        for (project, id) in projects.iter().zip(0..) {
            let claim = Claim {
                share: project.share,
                guarantee: project.guarantee,
                ..plain_claim(ProjectId(id), None)
            };
            let whole = usage.add_holder(claim, project.ledger);
            usage
                .projects
                .push(ProjectHolders { whole, users: project.users_take_turns.then(HashMap::default) });
            if let Some(parent) = project.parent {
                let (shares, count) = &mut children[parent.0 as usize];
                (*shares, *count) = (*shares + project.share, *count + 1);
            }
        }
        for (id, &(shares, count)) in children.iter().enumerate().filter(|(_, (_, count))| *count > 0) {
            // A department's own jobs are as one more child, of the mean share.
            let claim = usage.holders[id].claim;
            let whole = usage.add_holder(claim, Ledger::default());
            usage.holders[id].claim =
                Claim { share: shares / f64::from(count), ..plain_claim(claim.project, Some(whole)) };
            usage.projects[id].whole = whole;
        }
        for (project, holders) in projects.iter().zip(&usage.projects) {
            usage.holders[holders.whole as usize].claim.parent =
                project.parent.map(|parent| usage.projects[parent.0 as usize].whole);
        }
        usage.add_up_departments(projects);
        for (project, id) in projects.iter().zip(0..).filter(|(project, _)| project.users_take_turns) {
            for &(user, ledger) in &project.user_ledgers {
                let holder = usage.leaf(ProjectId(id), user);
                usage.holders[holder as usize].ledger = ledger;
            }
        }
        usage.unsettled = (0..usage.holders.len() as u32).collect();
        usage
    }

    fn add_holder(&mut self, claim: Claim, ledger: Ledger) -> HolderId {
        self.holders.push(Holder { claim, ledger, usage: 0 });
        self.holders.len() as HolderId - 1
    }

    /// A department's past is that of the projects which are in it now.
    fn add_up_departments(&mut self, projects: &[ProjectLayout]) {
        let at = projects.iter().map(|project| project.ledger.at).fold(f64::MIN, f64::max);
        for (id, project) in projects.iter().enumerate() {
            let (mut own, mut above) = (project.ledger, self.holders[id].claim.parent);
            own.advance(at, self.window);
            while let Some(holder) = above.map(|above| &mut self.holders[above as usize]) {
                holder.ledger = Ledger { average: holder.ledger.average + own.average, usage: 0.0, at };
                above = holder.claim.parent;
            }
        }
    }

    /// Whether there is more than one to take turns.
    pub fn is_shared(&self) -> bool {
        self.holders.len() > 1
    }

    /// The holder that has the jobs of `user` in `project`.
    pub fn leaf(&mut self, project: ProjectId, user: UserKey) -> HolderId {
        let Some(users) = &mut self.projects[project.0 as usize].users else { return project.0 };
        *users.entry(user).or_insert_with(|| {
            self.holders.push(Holder {
                claim: plain_claim(project, Some(project.0)),
                ledger: Ledger::default(),
                usage: 0,
            });
            self.holders.len() as HolderId - 1
        })
    }

    pub fn add(&mut self, holder: HolderId, units: Units) {
        self.change(holder, i128::from(units.0));
    }

    pub fn remove(&mut self, holder: HolderId, units: Units) {
        self.change(holder, -i128::from(units.0));
    }

    fn change(&mut self, holder: HolderId, by: i128) {
        let mut next = Some(holder);
        while let Some(holder) = next {
            self.holders[holder as usize].usage += by;
            self.unsettled.push(holder);
            next = self.holders[holder as usize].claim.parent;
        }
    }

    /// Enters in the ledgers that usage has changed at `now`.
    pub fn settle(&mut self, now: Timestamp) {
        for holder in self.unsettled.drain(..) {
            let Holder { ledger, usage, .. } = &mut self.holders[holder as usize];
            let usage = Units(*usage as u64).as_f64();
            if usage != ledger.usage {
                ledger.advance(now.0 as f64, self.window);
                ledger.usage = usage;
            }
        }
    }

    /// The ledger of a project's own jobs, and the one that has those of the projects below it too. Each
    /// is as of its last change.
    pub fn ledgers(&self, project: ProjectId) -> [Ledger; 2] {
        [project.0, self.projects[project.0 as usize].whole]
            .map(|holder| self.holders[holder as usize].ledger)
    }

    pub fn user_ledgers(&self, project: ProjectId) -> impl Iterator<Item = (UserKey, Ledger)> {
        let users = self.projects[project.0 as usize].users.iter().flatten();
        users.map(|(&user, &holder)| (user, self.holders[holder as usize].ledger))
    }

    /// Where each holder stands. `held` has the holder, the units and the expected end of all room that is held.
    pub fn claims(
        &self,
        held: impl Iterator<Item = (HolderId, Units, Timestamp)>,
        now: Timestamp,
    ) -> Vec<Claim> {
        let mut running = vec![Running::default(); self.holders.len()];
        for (holder, units, end) in held {
            let (job, mut next) = (Running::one(units.as_f64(), end - now, self.window), Some(holder));
            while let Some(holder) = next {
                running[holder as usize].add(job);
                next = self.holders[holder as usize].claim.parent;
            }
        }
        let claim = |(holder, running): (&Holder, Running)| {
            let mut ledger = holder.ledger;
            ledger.advance(now.0 as f64, self.window);
            running.claim(holder.claim, &ledger)
        };
        self.holders.iter().zip(running).map(claim).collect()
    }
}

/// With a share of 1, and no guarantee.
fn plain_claim(project: ProjectId, parent: Option<HolderId>) -> Claim {
    Claim { parent, project, share: 1.0, guarantee: 0.0, average: 0.0, is_running: false }
}
