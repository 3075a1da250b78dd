//! What keeps a project from having a whole pool: its own limits, and those of the projects above it.

use thorq_crds::projects::Projects;
use thorq_crds::requests::Amounts;
use thorq_crds::weights::{Weights, thousandths};
use thorq_crds::{BudgetPeriod, COMPUTE_UNITS, ProjectShareSpec};
use thorq_policy::ProjectId;

pub struct Caps<'a> {
    weights: &'a Weights,
    /// Each resource that has a quota, with the most that the project may have, and the most that one user may.
    quotas: Vec<(&'a str, Option<u64>, Option<u64>)>,
    /// The least of its budgets, spread over that one's period.
    pub hourly_budget: Option<f64>,
    limits_jobs_of_users: bool,
}

impl<'a> Caps<'a> {
    pub fn of(projects: &'a Projects, project: ProjectId, pool: &str) -> Self {
        let specs: Vec<&ProjectShareSpec> =
            projects.lineage(project).map(|id| &projects.get(id).share.spec).collect();
        let in_pool = specs
            .iter()
            .flat_map(|spec| &spec.quotas)
            .filter(|quota| quota.pool.as_ref().is_none_or(|own| own == pool));
        let mut quotas: Vec<_> = in_pool
            .map(|quota| (&*quota.resource, quota.amount(&quota.limit), quota.amount(&quota.per_user)))
            .collect();
        quotas.extend(specs.iter().map(|spec| (COMPUTE_UNITS, spec.limit.map(thousandths), None)));
        let hourly = |spec: &&ProjectShareSpec| {
            let budget = spec.budget.as_ref()?;
            let days = match budget.period {
                BudgetPeriod::Day => 1.0,
                BudgetPeriod::Week => 7.0,
                BudgetPeriod::Month => 28.0,
            };
            Some(budget.amount / days / 24.0)
        };
        let hourly_budget = specs.iter().filter_map(hourly).reduce(f64::min);
        let limits_jobs_of_users = specs
            .iter()
            .any(|spec| spec.users.as_ref().is_some_and(|users| users.max_running_jobs.is_some()));
        Self { weights: &projects.accounting.weights, quotas, hourly_budget, limits_jobs_of_users }
    }

    /// Whether one user may have less than the whole project.
    pub fn limits_users(&self) -> bool {
        self.limits_jobs_of_users || self.quotas.iter().any(|(.., per_user)| per_user.is_some())
    }

    /// Whether something goes by the number of its jobs, by their size or by their prices.
    pub fn counts_jobs(&self) -> bool {
        self.hourly_budget.is_some() || self.limits_users()
    }

    /// The largest part of any of the project's quotas that so many pods with these requests take.
    pub fn part_taken_by(&self, requests: &Amounts, pods: u32) -> f64 {
        let part = |&(resource, most, _): &(&str, Option<u64>, Option<u64>)| {
            let each = match resource {
                COMPUTE_UNITS => 1000.0 * self.weights.units(requests),
                _ => *requests.get(resource)? as f64,
            };
            Some(each * f64::from(pods) / most? as f64)
        };
        self.quotas.iter().filter_map(part).fold(0.0, f64::max)
    }
}
