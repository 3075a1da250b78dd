//! What must come about before a job joins the queue.

use thorq_policy::Timestamp;

/// Stands for a name by which jobs wait for a job: its own, or that of a group of jobs. The driver chooses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskName(pub u64);

/// What is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Milestone {
    /// The start of any job of that name.
    Start,
    /// The end of all of them. Expected starts take every job to succeed.
    End,
    /// Something that expected starts cannot foresee, such as a failure.
    Unforeseeable,
}

/// Those that have yet to come about. The driver says when they have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Prerequisites {
    /// A time that must come.
    pub not_before: Option<Timestamp>,
    /// The jobs that are waited for.
    pub after: Vec<(TaskName, Milestone)>,
    /// Nothing else keeps the job from the queue.
    pub are_all_that_holds_it: bool,
}
