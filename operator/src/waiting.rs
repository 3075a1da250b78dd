//! The jobs that each user has waiting for their first start.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::admission::Admission;

use crate::record::Record;

/// A job that has been admitted and not seen after this long was never stored.
const EXPECTED_FOR: SignedDuration = SignedDuration::from_secs(2);

/// One task: the label of its gang if it has one, and its UID.
type Waiting = (Option<String>, Arc<str>);

#[derive(Default)]
pub struct WaitingJobs {
    /// By the user, and then by the namespace.
    seen: HashMap<String, HashMap<Arc<str>, BTreeSet<Waiting>>>,
    expected: Vec<Expected>,
}

/// A task that the webhook has admitted, and that the cache does not have yet.
struct Expected {
    user: String,
    namespace: Arc<str>,
    submitted: Timestamp,
    until: Timestamp,
}

#[derive(Debug, PartialEq)]
pub struct Count {
    pub seen: usize,
    pub expected: usize,
}

impl WaitingJobs {
    pub fn set(&mut self, task: &Record, is_waiting: bool) {
        let (user, namespace) = (task.admission.user(), &task.target.key.namespace);
        self.expected.retain(|expected| expected.submitted != task.admission.submitted);
        let waiting = (task.admission.gang.clone(), task.target.uid.clone());
        if is_waiting {
            self.seen.entry(user.into()).or_default().entry(namespace.clone()).or_default().insert(waiting);
        } else if let Some(namespaces) = self.seen.get_mut(&*user) {
            namespaces.get_mut(namespace).map(|tasks| tasks.remove(&waiting));
            namespaces.retain(|_, tasks| !tasks.is_empty());
            if namespaces.is_empty() {
                self.seen.remove(&*user);
            }
        }
    }

    pub fn expect(&mut self, admission: &Admission, namespace: &Arc<str>, now: Timestamp) {
        self.expected.retain(|expected| now < expected.until);
        let (user, namespace) = (admission.user().into(), namespace.clone());
        self.expected.push(Expected {
            user,
            namespace,
            submitted: admission.submitted,
            until: now + EXPECTED_FOR,
        });
    }

    /// The other jobs of the user of a new task in `own_namespace`, in the namespaces that `counts` picks. A
    /// labelled gang is one job.
    pub fn others(
        &self,
        new: &Admission,
        own_namespace: &str,
        counts: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Count {
        let (user, mut seen) = (new.user(), 0);
        for (namespace, tasks) in
            self.seen.get(&*user).into_iter().flatten().filter(|(namespace, _)| counts(namespace))
        {
            let gangs: BTreeSet<_> = tasks.iter().filter_map(|(gang, _)| gang.as_ref()).collect();
            let joins_one =
                **namespace == *own_namespace && new.gang.as_ref().is_some_and(|own| gangs.contains(own));
            seen += tasks.iter().filter(|(gang, _)| gang.is_none()).count() + gangs.len()
                - usize::from(joins_one);
        }
        let is_counted = |expected: &&Expected| {
            expected.user == user && now < expected.until && counts(&expected.namespace)
        };
        Count { seen, expected: self.expected.iter().filter(is_counted).count() }
    }
}
