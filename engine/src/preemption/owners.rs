//! Which runs are on what their projects own, and which borrow.

use foldhash::HashMap;
use smallvec::SmallVec;
use thorq_policy::{LimitId, PodSet, ProjectId, QueuedJob};

use super::releases::{Release, Releases};
use crate::job::PoolId;
use crate::shares::Measure;
use crate::state::{State, lineage_ids};

/// For each resource that some pods ask for and that anybody owns: the lowest project above them whose
/// `owned` they are within, if there is one.
pub(super) type Cover = SmallVec<[(Measure, Option<ProjectId>); 2]>;

/// What one project owns of one resource.
#[derive(Clone, Copy)]
struct Possession {
    project: ProjectId,
    /// Counts its use.
    limit: LimitId,
    owned: u64,
}

/// Who owns what in one pool.
pub(super) struct Owners<'a> {
    state: &'a State,
    pool: PoolId,
    measures: Vec<Measure>,
}

impl<'a> Owners<'a> {
    /// None where `owned` has no effect.
    pub fn of(state: &'a State, pool: PoolId) -> Option<Self> {
        let measures = state.owned.measures_in(pool);
        (!measures.is_empty()).then_some(Self { state, pool, measures })
    }

    /// `project`, and the projects above it.
    fn lineage(&self, project: ProjectId) -> impl Iterator<Item = ProjectId> {
        lineage_ids(&self.state.projects, project)
    }

    pub fn is_within(&self, project: ProjectId, owner: ProjectId) -> bool {
        self.lineage(project).any(|above| above == owner)
    }

    /// From `project` upwards. What a project owns in this very pool goes before what it owns in all.
    fn possessions(&self, project: ProjectId, measure: Measure) -> impl Iterator<Item = Possession> {
        self.lineage(project).filter_map(move |project| {
            let quotas = self.state.projects[project.0 as usize].quotas.iter();
            let here = quotas
                .filter(|quota| quota.measure == measure && quota.pool.is_none_or(|own| own == self.pool));
            let quota = here.filter(|quota| quota.owned.is_some()).max_by_key(|quota| quota.pool)?;
            Some(Possession { project, limit: quota.limit, owned: quota.owned? })
        })
    }

    /// Whether `project`, or one above it, says what it owns of a resource.
    pub fn owns_any(&self, project: ProjectId, measure: Measure) -> bool {
        self.possessions(project, measure).next().is_some()
    }

    /// Whose `owned` a waiting job would run on. None unless it fits in each resource that its project owns any of.
    pub fn entitlement(&self, project: ProjectId, queued: &QueuedJob) -> Option<Cover> {
        let load = self.state.load_of(queued.pods.iter().copied());
        let mut cover = Cover::new();
        for &measure in self
            .measures
            .iter()
            .filter(|&&measure| load.amount_of(measure) > 0 && self.owns_any(project, measure))
        {
            let is_enough = |possession: &Possession| {
                self.state.limits.used(possession.limit).saturating_add(load.amount_of(measure))
                    <= possession.owned
            };
            cover.push((measure, Some(self.possessions(project, measure).find(is_enough)?.project)));
        }
        (!cover.is_empty()).then_some(cover)
    }

    /// Beside each release. What a project owns goes first to the runs that cannot be stopped, then to
    /// those that are within what a project below it owns, and then to the oldest.
    pub fn covers(&self, releases: &Releases) -> Vec<Cover> {
        let mut covers = vec![Cover::new(); releases.all.len()];
        let mut by_age: Vec<_> = releases.all.iter().enumerate().collect();
        by_age.sort_by_key(|(_, release)| {
            let observed = &release.job.observed;
            (observed.terms.preemptible.is_some(), observed.run.map(|run| run.timing.started), release.id)
        });
        for &measure in &self.measures {
            let uses = by_age.iter().filter_map(|&(place, release)| self.use_of(place, release, measure));
            for each in self.cover_in_turn(uses.collect()) {
                covers[each.release].push((measure, each.owner));
            }
        }
        covers
    }

    fn use_of(&self, place: usize, release: &Release, measure: Measure) -> Option<Use> {
        let load = self.state.load_of(release.pods().map(|(pods, _)| PodSet::new(pods.shape, pods.count)));
        let (amount, observed) = (load.amount_of(measure), &release.job.observed);
        let with_depth = |possession: Possession| (self.lineage(possession.project).count(), possession);
        (amount > 0).then(|| Use {
            release: place,
            amount,
            is_leaving: observed.pods.live() == 0 && !observed.has_slots(),
            possessions: self.possessions(observed.terms.project, measure).map(with_depth).collect(),
            owner: None,
        })
    }

    fn cover_in_turn(&self, mut uses: Vec<Use>) -> Vec<Use> {
        // By project: what it owns, less what is used by others than these.
        let mut left: HashMap<ProjectId, i128> = HashMap::default();
        for each in &uses {
            for (_, Possession { project, limit, owned }) in &each.possessions {
                let unused = || i128::from(*owned) - i128::from(self.state.limits.used(*limit));
                *left.entry(*project).or_insert_with(unused) += i128::from(each.amount);
            }
        }
        let deepest = uses.iter().filter_map(|each| each.possessions.first()).map(|&(depth, _)| depth).max();
        for depth in (1..=deepest.unwrap_or(0)).rev() {
            let (covered, others): (Vec<_>, Vec<_>) =
                uses.iter_mut().filter(|each| !each.is_leaving).partition(|each| each.owner.is_some());
            for each in covered.into_iter().chain(others) {
                let Some((_, possession)) = each.possessions.iter().find(|(own, _)| *own == depth) else {
                    continue;
                };
                let left = left.get_mut(&possession.project).expect("each owner has been entered");
                if each.owner.is_some() || *left >= each.amount.into() {
                    *left -= i128::from(each.amount);
                    each.owner = each.owner.or(Some(possession.project));
                }
            }
        }
        uses
    }
}

/// What one release uses of one resource.
struct Use {
    release: usize,
    amount: u64,
    is_leaving: bool,
    /// Of its project and those above it, each with its depth in the tree.
    possessions: SmallVec<[(usize, Possession); 2]>,
    owner: Option<ProjectId>,
}
