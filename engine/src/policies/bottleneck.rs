//! The resource that a pool is shortest of: its CPUs, or some special hardware such as GPUs.

use thorq_policy::{Node, PodSet, QueuedJob, Snapshot};

const CPU: usize = 0;

/// Its amounts are in thousandths, as those of CPUs are.
pub(super) struct Bottleneck<'a> {
    snapshot: &'a Snapshot,
    column: usize,
    /// Of all the pool's nodes.
    pub capacity: i64,
    /// What no running job has.
    free: i64,
}

impl<'a> Bottleneck<'a> {
    /// The one of which the running and the waiting jobs together want the largest part. Hardware wins a tie.
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let cpus =
            Self { snapshot, column: CPU, capacity: snapshot.capacity_cpus.0, free: snapshot.free_cpus.0 };
        let scarce = (0..snapshot.resources.len()).filter(|&column| snapshot.resources[column].scarce);
        let hardware =
            scarce.map(|column| Self::of_hardware(snapshot, column)).filter(|each| each.capacity > 0);
        let by_demand = hardware.map(|each| (each.demand(), each)).max_by(|a, b| a.0.total_cmp(&b.0));
        match by_demand {
            Some((demand, hardware)) if demand >= cpus.demand() => hardware,
            _ => cpus,
        }
    }

    fn of_hardware(snapshot: &'a Snapshot, column: usize) -> Self {
        let total = |amount: fn(&Node, usize) -> i64| {
            snapshot
                .nodes
                .iter()
                .map(|node| amount(node, column).max(0))
                .fold(0, i64::saturating_add)
                .saturating_mul(1000)
        };
        let (capacity, free) =
            (total(|node, column| node.capacity[column]), total(|node, column| node.free[column]));
        Self { snapshot, column, capacity, free }
    }

    pub fn is_cpus(&self) -> bool {
        self.column == CPU
    }

    /// What is in use and what is asked for, as a part of the capacity.
    fn demand(&self) -> f64 {
        let waiting: f64 = self.snapshot.queued_jobs.iter().map(|job| self.asked_by(job) as f64).sum();
        ((self.capacity - self.free) as f64 + waiting) / self.capacity.max(1) as f64
    }

    /// How much of it all the job's pods ask for.
    #[inline]
    fn asked_by(&self, job: &QueuedJob) -> i64 {
        if self.is_cpus() {
            return job.requested_cpus.0;
        }
        let of_set = |set: &PodSet| {
            self.snapshot.shape(set.shape).requests[self.column].saturating_mul(set.count.into())
        };
        job.pods.iter().map(of_set).fold(0, i64::saturating_add).saturating_mul(1000)
    }

    /// The same; or if the job takes a larger part of the pool's CPUs, that part of this resource.
    #[inline]
    pub fn size_of(&self, job: &QueuedJob) -> f64 {
        if self.is_cpus() {
            return job.requested_cpus.0 as f64;
        }
        let part_of_cpus = job.requested_cpus.0 as f64 / self.snapshot.capacity_cpus.0.max(1) as f64;
        (self.asked_by(job) as f64).max(part_of_cpus * self.capacity as f64)
    }
}
