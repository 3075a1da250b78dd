//! Interleaves the waiting jobs of projects, and of users.
//!
//! Those who take turns are shareholders, and form a tree. Departments are its branches. Its leaves have
//! jobs: each is a project, or one user of a project whose users take turns. A job's
//! [`project`](QueuedJob::project) is its leaf, so a policy that keeps to the projects' turns keeps to
//! the users' too.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use thorq_policy::{JobId, LimitId, ProjectId, QueuedJob, Seconds, Shape, Snapshot, Timestamp};

use super::charge;

/// The largest job, as a part of the pool, with which a project that has nothing running goes first.
const SMALL: f64 = 0.02;

/// Where one shareholder stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    /// The place of its parent among the claims.
    pub parent: Option<u32>,
    /// The project that it is, or is a user of. That is also the place of the claim of that project's own jobs.
    pub project: ProjectId,
    /// Its weight among its siblings.
    pub share: f64,
    /// As much of its guarantee as can be kept.
    pub guarantee: f64,
    /// Its average usage, with the charges for its [`Running`](super::Running) jobs.
    pub average: f64,
    /// It has a job running, in any pool.
    pub is_running: bool,
}

/// What ranking needs to know of a pool.
#[derive(Clone, Debug, Default)]
pub struct PoolTerms {
    /// The units in one of each of the snapshot's resources.
    pub weights: Vec<f64>,
    /// The units of all its nodes.
    pub capacity: f64,
    /// For each project, the part of its keywords that the pool prefers.
    pub preference: Vec<f64>,
}

impl PoolTerms {
    /// The units of one pod.
    pub fn units(&self, shape: &Shape) -> f64 {
        shape.requests.iter().zip(&self.weights).map(|(&amount, weight)| amount as f64 * weight).sum()
    }
}

/// A waiting job, and where it was in the queue.
#[derive(Clone, Copy, Default)]
struct Entry {
    age: (Timestamp, JobId),
    place: usize,
    units: f64,
    charge: f64,
    has_limits: bool,
}

/// Whose averages a job is charged to as it takes its place.
///
/// A job that a limit holds back will not run, so it must not cost others their turn: not the other teams
/// of its department, and not its user's colleagues.
#[derive(Clone, Copy, PartialEq)]
enum Payers {
    /// Its leaf, and all above that.
    All,
    LeafAlone,
    Nobody,
}

/// A shareholder's turn among its siblings. The greatest goes first.
struct Turn {
    is_owed: bool,
    score: f64,
    age: (Timestamp, JobId),
    holder: usize,
}

impl Ord for Turn {
    fn cmp(&self, other: &Self) -> Ordering {
        self.is_owed
            .cmp(&other.is_owed)
            .then(self.score.total_cmp(&other.score))
            .then(other.age.cmp(&self.age))
    }
}

impl PartialOrd for Turn {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Turn {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Turn {}

struct Ranking<'a> {
    claims: Vec<Claim>,
    pool: &'a PoolTerms,
    jobs: &'a [QueuedJob],
    /// By shareholder, and last for the top: its children's mean share / their mean average. That makes
    /// their scores comparable with a pool's preference.
    scales: Vec<f64>,
    /// By shareholder, and last for the top: the turns of its children that have jobs left.
    turns: Vec<BinaryHeap<Turn>>,
    /// The jobs of one tier, by leaf and then by age.
    entries: Vec<Entry>,
    /// By shareholder, those of `entries` that it has left.
    lines: Vec<Range<usize>>,
    /// What the jobs that have their places would leave of each limit.
    left: Vec<u64>,
    first_user_limit: LimitId,
    order: Vec<usize>,
}

/// Orders each tier of the queue by the shareholders' scores, charging each job as it takes its place.
/// The queue must be by falling tier. The limits from `first_user_limit` on are each one user's.
pub fn interleave(
    snapshot: &mut Snapshot,
    claims: Vec<Claim>,
    pool: &PoolTerms,
    window: Seconds,
    first_user_limit: LimitId,
) {
    if claims.len() < 2 {
        return;
    }
    let of_shape: Vec<f64> = snapshot.shapes.iter().map(|shape| pool.units(shape)).collect();
    let mut ranking = Ranking {
        scales: scales(&claims),
        turns: (0..=claims.len()).map(|_| BinaryHeap::new()).collect(),
        claims,
        pool,
        jobs: &snapshot.queued_jobs,
        entries: Vec::new(),
        lines: Vec::new(),
        left: snapshot.limits.iter().map(|limit| limit.left).collect(),
        first_user_limit,
        order: Vec::with_capacity(snapshot.queued_jobs.len()),
    };
    for tier in snapshot.queued_jobs.chunk_by(|a, b| a.tier() == b.tier()) {
        ranking.form_lines(tier, |job, place| {
            let units =
                job.pods.iter().map(|set| of_shape[set.shape.0 as usize] * f64::from(set.count)).sum();
            let charge = charge(units, job.runtime_estimate_sec, window);
            Entry {
                age: (job.submit_ts, job.job_id),
                place,
                units,
                charge,
                has_limits: !job.charges.is_empty(),
            }
        });
        ranking.let_idle_projects_start();
        ranking.merge();
    }
    let order = ranking.order;
    permute(&mut snapshot.queued_jobs, order);
}

fn scales(claims: &[Claim]) -> Vec<f64> {
    let mut totals = vec![(0.0, 0.0); claims.len() + 1];
    for claim in claims {
        let (shares, averages) = &mut totals[claim.parent.map_or(claims.len(), |parent| parent as usize)];
        *shares += claim.share;
        *averages += claim.average;
    }
    totals.into_iter().map(|(shares, averages): (f64, f64)| shares / averages.max(1e-9)).collect()
}

impl Ranking<'_> {
    /// Stands for the parent of those who have none.
    fn top(&self) -> usize {
        self.claims.len()
    }

    fn parent(&self, holder: usize) -> usize {
        self.claims[holder].parent.map_or(self.top(), |parent| parent as usize)
    }

    fn form_lines(&mut self, tier: &[QueuedJob], entry: impl Fn(&QueuedJob, usize) -> Entry) {
        let mut counts = vec![0; self.claims.len()];
        tier.iter().for_each(|job| counts[job.project.0 as usize] += 1);
        let mut start = 0;
        self.lines.clear();
        for count in counts {
            self.lines.push(start..start);
            start += count;
        }
        self.entries.resize(tier.len(), Entry::default());
        for (job, place) in tier.iter().zip(self.order.len()..) {
            let line = &mut self.lines[job.project.0 as usize];
            self.entries[line.end] = entry(job, place);
            line.end += 1;
        }
        for line in &self.lines {
            self.entries[line.clone()].sort_by_key(|entry| entry.age);
        }
    }

    fn turn(&self, holder: usize, age: (Timestamp, JobId)) -> Turn {
        let claim = &self.claims[holder];
        let owed = claim.guarantee - claim.average;
        let score = owed / claim.share * self.scales[self.parent(holder)]
            + self.pool.preference[claim.project.0 as usize];
        Turn { is_owed: owed > 0.0, score, age, holder }
    }

    /// Gives the first job in the line of `leaf` its place. Returns its charge, and who is to pay that.
    fn place_first_of(&mut self, leaf: usize) -> (f64, Payers) {
        let entry = self.entries[self.lines[leaf].start];
        self.lines[leaf].start += 1;
        self.order.push(entry.place);
        let charges = if entry.has_limits { &self.jobs[entry.place].charges[..] } else { &[] };
        let exceeded = charges.iter().filter(|charge| charge.amount > self.left[charge.limit.0 as usize]);
        let payers = match exceeded.map(|charge| charge.limit).max() {
            Some(limit) if limit >= self.first_user_limit => Payers::Nobody,
            Some(_) => Payers::LeafAlone,
            None => {
                charges.iter().for_each(|charge| self.left[charge.limit.0 as usize] -= charge.amount);
                Payers::All
            }
        };
        (entry.charge, payers)
    }

    /// So that a project over its share is not locked out altogether.
    fn let_idle_projects_start(&mut self) {
        let leaves = || (0..self.claims.len()).filter(|&leaf| !self.lines[leaf].is_empty());
        let project = |leaf: usize| self.claims[leaf].project.0 as usize;
        let first_project = leaves().next().map(project);
        if leaves().all(|leaf| Some(project(leaf)) == first_project) {
            return;
        }
        let mut starters = Vec::new();
        for leaf in leaves().filter(|&leaf| !self.claims[project(leaf)].is_running) {
            let small =
                self.lines[leaf].clone().find(|&at| self.entries[at].units <= SMALL * self.pool.capacity);
            starters.extend(small.map(|at| {
                let age = self.entries[at].age;
                (self.turn(project(leaf), age), self.turn(leaf, age), at)
            }));
        }
        // Of a project's users, the one whose turn it is goes.
        starters.sort_by(|a, b| a.0.holder.cmp(&b.0.holder).then(b.1.cmp(&a.1)));
        starters.dedup_by_key(|(of_project, ..)| of_project.holder);
        starters.sort_by(|a, b| b.0.cmp(&a.0));
        for (of_project, Turn { holder: leaf, .. }, at) in starters {
            self.claims[of_project.holder].is_running = true;
            self.entries[self.lines[leaf].start..=at].rotate_right(1);
            let (charge, mut payers) = self.place_first_of(leaf);
            let mut holder = leaf;
            while holder != self.top() {
                payers = self.pay(holder, charge, payers);
                holder = self.parent(holder);
            }
        }
    }

    /// Charges `holder` if it is among `payers`, and returns those above it who are.
    fn pay(&mut self, holder: usize, charge: f64, payers: Payers) -> Payers {
        if payers != Payers::Nobody {
            self.claims[holder].average += charge;
        }
        if payers == Payers::All { Payers::All } else { Payers::Nobody }
    }

    fn merge(&mut self) {
        // Each branch first learns which of its children have jobs, and then in which order they go.
        for leaf in (0..self.claims.len()).filter(|&leaf| !self.lines[leaf].is_empty()) {
            let mut holder = leaf;
            while holder != self.claims.len() {
                let parent = self.claims[holder].parent.map_or(self.claims.len(), |parent| parent as usize);
                let is_known = !self.turns[parent].is_empty();
                self.turns[parent].push(Turn { is_owed: false, score: 0.0, age: Default::default(), holder });
                if is_known {
                    break;
                }
                holder = parent;
            }
        }
        self.order_children(self.top());
        while !self.turns[self.top()].is_empty() {
            self.place_next_below(self.top());
        }
    }

    fn order_children(&mut self, branch: usize) {
        let mut turns = std::mem::take(&mut self.turns[branch]).into_vec();
        for turn in &mut turns {
            if self.lines[turn.holder].is_empty() {
                self.order_children(turn.holder);
            }
            *turn = self.next_turn(turn.holder).expect("it has jobs");
        }
        self.turns[branch] = turns.into();
    }

    /// None if it has no job left.
    fn next_turn(&self, holder: usize) -> Option<Turn> {
        let age = match self.entries[self.lines[holder].clone()].first() {
            Some(entry) => entry.age,
            None => self.turns[holder].peek()?.age,
        };
        Some(self.turn(holder, age))
    }

    /// Gives the job whose turn it is below `branch` its place. Returns its charge, and who is yet to pay that.
    fn place_next_below(&mut self, branch: usize) -> (f64, Payers) {
        let child = self.turns[branch].peek().expect("it has jobs").holder;
        let (charge, payers) = if self.lines[child].is_empty() {
            self.place_next_below(child)
        } else {
            self.place_first_of(child)
        };
        let payers = self.pay(child, charge, payers);
        let next = self.next_turn(child);
        let mut first = self.turns[branch].peek_mut().expect("it has jobs");
        match next {
            Some(next) => *first = next,
            None => drop(PeekMut::pop(first)),
        }
        (charge, payers)
    }
}

/// Puts the job that is at `order[n]` in place `n`.
fn permute(jobs: &mut [QueuedJob], mut order: Vec<usize>) {
    for start in 0..jobs.len() {
        let mut place = start;
        while order[place] != start {
            let from = std::mem::replace(&mut order[place], place);
            jobs.swap(place, from);
            place = from;
        }
        order[place] = place;
    }
}
