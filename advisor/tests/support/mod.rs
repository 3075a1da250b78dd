//! What the tests have in common.

use thorq_advisor::Queue;
use thorq_advisor::units::Bytes;

pub fn queue(name: &str, workers: u32, cpus: i64, memory_mi: u64) -> Queue {
    Queue {
        name: name.into(),
        workers,
        workers_per_pod: 1,
        milli_cpus: cpus * 1000,
        memory: Bytes(memory_mi * Bytes::MI),
        memory_is_unlimited: false,
        row_memory: Bytes(memory_mi * 9 / 10 * Bytes::MI),
        temp_disk: None,
        resources: Default::default(),
        worker_hour: 0.1 * cpus as f64,
        job_hour: 0.0,
        spill_penalty: 10.0,
        max_walltime_sec: None,
        preemptible: false,
    }
}
