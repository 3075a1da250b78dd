//! The labels, annotations and other names that thorq reads and writes.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;

/// What every label and annotation of thorq's begins with.
pub const PREFIX: &str = "thorq.dev/";
/// The `schedulerName` of thorq's pods.
pub const SCHEDULER: &str = "thorq";
/// The scheduling gate behind which pods wait.
pub const GATE: &str = "thorq.dev/queued";
/// Keeps a finished task until it has been counted, advised and recorded.
pub const FINALIZER: &str = "thorq.dev/completion";
/// The name of the pool and of the project that the chart makes.
pub const DEFAULT: &str = "default";

/// In place of a queue's name: thorq is to choose.
pub const AUTO: &str = "auto";

/// Labels.
pub mod label {
    /// Names a ThorQueue.
    pub const QUEUE: &str = "thorq.dev/queue";
    /// A priority level.
    pub const PRIORITY: &str = "thorq.dev/priority";
    /// Names a TaskGroup.
    pub const TASK_GROUP: &str = "thorq.dev/task-group";
    /// Names a recurring job.
    pub const WORKLOAD: &str = "thorq.dev/workload";
    /// Pods with the same value start together.
    pub const GANG: &str = "thorq.dev/gang";
    /// Written by thorq on what it has admitted, so that its watches can leave out the rest.
    pub const MANAGED: &str = "thorq.dev/managed";
    /// Written by thorq on a workload and its pod templates, with a value that no other workload has.
    pub const PART_OF: &str = "thorq.dev/part-of";
    /// Written by thorq on a workload's pod templates: the name of the pod set.
    pub const POD_SET: &str = "thorq.dev/pod-set";
    /// Those that thorq writes.
    pub const OF_THORQ: [&str; 3] = [MANAGED, PART_OF, POD_SET];
    /// On a ConfigMap in thorq's namespace: it holds plugins.
    pub const POLICY: &str = "thorq.dev/policy";
    /// Those that users write on jobs.
    pub const OF_USERS: [&str; 5] = [QUEUE, PRIORITY, TASK_GROUP, WORKLOAD, GANG];
}

/// Annotations.
pub mod annotation {
    /// The longest that a pod is expected to run.
    pub const WALLTIME: &str = "thorq.dev/walltime";
    /// How many pods must start together.
    pub const GANG_SIZE: &str = "thorq.dev/gang-size";
    /// The container that does the work.
    pub const CONTAINER: &str = "thorq.dev/container";
    /// Give the work container the worker's size, whatever it asks for.
    pub const RESIZE: &str = "thorq.dev/resize";
    /// The Job splits its work over however many workers it gets.
    pub const ELASTIC: &str = "thorq.dev/elastic";
    /// Recommend no queue more than this many times slower.
    pub const MAX_SLOWDOWN: &str = "thorq.dev/max-slowdown";
    /// A usage report.
    pub const USAGE: &str = "thorq.dev/usage";
    /// On a Spark driver, the count and the requests of the executors that it will create.
    pub const EXECUTORS: &str = "thorq.dev/executors";
    /// The job volunteers to be stopped for others: `restart` or `checkpoint`.
    pub const PREEMPTIBLE: &str = "thorq.dev/preemptible";
    /// How often a `checkpoint` job saves its work.
    pub const CHECKPOINT_INTERVAL: &str = "thorq.dev/checkpoint-interval";
    /// The job does not start: a [`Hold`](crate::controls::Hold).
    pub const HOLD: &str = "thorq.dev/hold";
    /// The tasks that the job waits for: a list of [`Dependency`](crate::dependency::Dependency).
    pub const AFTER: &str = "thorq.dev/after";
    /// The time before which the job does not start.
    pub const NOT_BEFORE: &str = "thorq.dev/not-before";
    /// The number of a run that is to stop, after which the job is queued again.
    pub const REQUEUE: &str = "thorq.dev/requeue";
    /// The queues that the job moves to, if it can start there and not in its own.
    pub const FALLBACK_QUEUES: &str = "thorq.dev/fallback-queues";
    /// A label of its pool's topology. All the job's pods go in one domain of that level.
    pub const WITHIN: &str = "thorq.dev/within";
    /// How long the job waits for such a domain.
    pub const WITHIN_WAIT: &str = "thorq.dev/within-wait";
    /// Those that users write.
    pub const OF_USERS: [&str; 17] = [
        WITHIN,
        WITHIN_WAIT,
        FALLBACK_QUEUES,
        HOLD,
        AFTER,
        NOT_BEFORE,
        REQUEUE,
        WALLTIME,
        GANG_SIZE,
        CONTAINER,
        RESIZE,
        ELASTIC,
        MAX_SLOWDOWN,
        USAGE,
        EXECUTORS,
        PREEMPTIBLE,
        CHECKPOINT_INTERVAL,
    ];

    /// The terms on which a job was admitted: an [`Admission`](crate::admission::Admission).
    pub const ADMISSION: &str = "thorq.dev/admission";
    /// The job's [user](crate::admission::Admission::user).
    pub const USER: &str = "thorq.dev/user";
    /// The last change of priority: a [`PriorityEdit`](crate::task::PriorityEdit).
    pub const PRIORITY_EDIT: &str = "thorq.dev/priority-edit";
    /// What has come of the job's holds, dependencies and edits: its [`Controls`](crate::controls::Controls).
    pub const CONTROLS: &str = "thorq.dev/controls";
    /// The job's terms in those queues: a list of [`Fallback`](crate::fallback::Fallback).
    pub const FALLBACKS: &str = "thorq.dev/fallbacks";
    /// The node planned for a pod.
    pub const NODE: &str = "thorq.dev/node";
    /// The attempt that a pod is part of: an [`AttemptStamp`](crate::plan::AttemptStamp).
    pub const ATTEMPT: &str = "thorq.dev/attempt";
    /// The devices that a pod claims through DRA, by resource name, as the planner counted them.
    pub const DEVICES: &str = "thorq.dev/devices";
    /// On a Job, how many runs it has had: a [`RunsStamp`](crate::plan::RunsStamp).
    pub const RUNS: &str = "thorq.dev/runs";
    /// The pods that a job will have: a list of [`PodSet`](crate::pod_sets::PodSet).
    pub const POD_SETS: &str = "thorq.dev/pod-sets";
    /// The room that is booked for those pods: a [`SlotsStamp`](crate::plan::SlotsStamp).
    pub const SLOTS: &str = "thorq.dev/slots";
    /// It was thorq that suspended the job: a [`SuspendedStamp`](crate::plan::SuspendedStamp).
    pub const SUSPENDED: &str = "thorq.dev/suspended";
    /// thorq has ended the workload: an [`EndedStamp`](crate::plan::EndedStamp).
    pub const ENDED: &str = "thorq.dev/ended";
    /// The job's last preemption: a [`PreemptedStamp`](crate::preemption::PreemptedStamp).
    pub const PREEMPTED: &str = "thorq.dev/preempted";
    /// The advice, as JSON.
    pub const RECOMMENDATION: &str = "thorq.dev/recommendation";
    /// The recommended queue.
    pub const RECOMMENDED_QUEUE: &str = "thorq.dev/recommended-queue";
    /// What the job cost.
    pub const COST: &str = "thorq.dev/cost";
    /// What it would cost on the recommended queue.
    pub const RECOMMENDED_COST: &str = "thorq.dev/recommended-cost";
    /// A digest of the usage report that the advice was made from.
    pub const ADVISED_ON: &str = "thorq.dev/advised-on";
    /// What its group's totals hold for a finished task: a [`Counted`](crate::task::Counted).
    pub const COUNTED: &str = "thorq.dev/counted";
    /// Those that thorq writes.
    pub const OF_THORQ: [&str; 20] = [
        DEVICES,
        FALLBACKS,
        CONTROLS,
        USER,
        POD_SETS,
        SLOTS,
        SUSPENDED,
        ENDED,
        PREEMPTED,
        COUNTED,
        ADMISSION,
        PRIORITY_EDIT,
        NODE,
        ATTEMPT,
        RUNS,
        RECOMMENDATION,
        RECOMMENDED_QUEUE,
        COST,
        RECOMMENDED_COST,
        ADVISED_ON,
    ];
}

/// Short ways to an object's labels and annotations.
pub trait Meta {
    /// The label's value.
    fn label(&self, key: &str) -> Option<&str>;
    /// The annotation's value.
    fn annotation(&self, key: &str) -> Option<&str>;
    /// Sets a label.
    fn set_label(&mut self, key: &str, value: impl Into<String>);
    /// Sets an annotation.
    fn set_annotation(&mut self, key: &str, value: impl Into<String>);

    /// Removes a label.
    fn remove_label(&mut self, key: &str);
    /// Removes an annotation.
    fn remove_annotation(&mut self, key: &str);

    /// The value of an annotation that holds JSON.
    fn stamp<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.annotation(key)?).ok()
    }
}

impl Meta for ObjectMeta {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn set_label(&mut self, key: &str, value: impl Into<String>) {
        self.labels.get_or_insert_with(BTreeMap::new).insert(key.into(), value.into());
    }

    fn set_annotation(&mut self, key: &str, value: impl Into<String>) {
        self.annotations.get_or_insert_with(BTreeMap::new).insert(key.into(), value.into());
    }

    fn remove_label(&mut self, key: &str) {
        self.labels.as_mut().and_then(|labels| labels.remove(key));
    }

    fn remove_annotation(&mut self, key: &str) {
        self.annotations.as_mut().and_then(|annotations| annotations.remove(key));
    }
}

/// `value` as the text of an annotation.
pub fn to_stamp(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stamps are plain data with string keys")
}
