//! Which namespace a job was in. A name can be used again, and the new namespace must not see the old one's records.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use thorq_crds::catalog::Catalog;
use thorq_crds::names;
use thorq_runtime::watch::{Key, Need, Source, watch};

use crate::{Account, Outcome, RecordedJob};

/// How far the watch of the namespaces may be from those of the objects in them, and one clock from another.
const MARGIN: SignedDuration = SignedDuration::from_secs(30);

/// One namespace.
#[derive(Clone, Debug)]
pub struct Identity {
    uid: String,
    created: Timestamp,
    /// When somebody asked for it to be deleted.
    terminating_since: Option<Timestamp>,
    /// When it was seen to have gone.
    deleted: Option<Timestamp>,
}

/// The watch that feeds [`Namespaces`].
pub fn watch_all<U: 'static>(client: &Client, tag: fn(Key, Option<Identity>) -> U) -> Source<U> {
    let identity = |namespace: PartialObjectMeta<Namespace>| {
        let terminating_since = namespace.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        Some(Identity {
            uid: namespace.uid()?,
            created: namespace.creation_timestamp()?.0,
            terminating_since,
            deleted: None,
        })
    };
    Source::new(
        "namespace-uids",
        Need::Minor,
        watch(Api::all(client.clone()), Default::default(), identity),
        tag,
    )
}

/// By name: the namespace that has it, after any that have just been deleted.
#[derive(Default)]
pub struct Namespaces(HashMap<Arc<str>, Vec<Identity>>);

impl Namespaces {
    /// The name `key` now belongs to this namespace, or to none.
    pub fn see(&mut self, key: Key, present: Option<Identity>, now: Timestamp) {
        if present.is_none() {
            self.0.retain(|_, all| {
                all.retain(|each| each.deleted.is_none_or(|at| now < at + MARGIN));
                !all.is_empty()
            });
        }
        let all = self.0.entry(key.name).or_default();
        all.retain(|each| present.as_ref().is_none_or(|present| present.uid != each.uid));
        for earlier in all.iter_mut() {
            earlier.deleted.get_or_insert(now);
        }
        all.extend(present);
    }

    /// Gives the `account` of a job that was `submitted` then its project and its namespace's UID, unless it has them.
    /// Returns false if the namespace is not known yet, and the caller has not `waited` long for it.
    pub fn complete(
        &self,
        account: &mut Account,
        submitted: Timestamp,
        catalog: &Catalog,
        waited: SignedDuration,
    ) -> bool {
        if !account.project.is_empty() {
            return true;
        }
        match self.at_time(&account.namespace, submitted) {
            Some(namespace) => account.namespace_uid.clone_from(&namespace.uid),
            None if waited < MARGIN => return false,
            None => {}
        }
        account.project =
            catalog.project_of(&account.namespace).map_or(names::DEFAULT.into(), ResourceExt::name_any);
        true
    }

    /// Corrects the end of a job that has gone with its namespace. The pods go first, so the job may seem to have
    /// failed, or to have been waiting.
    pub fn correct_end(&self, job: &mut RecordedJob) {
        let namespace = self.at_time(&job.account.namespace, job.submitted);
        if let Some(since) = namespace.and_then(|namespace| namespace.terminating_since)
            && let Some(end) =
                job.end.as_mut().filter(|end| end.outcome != Outcome::Succeeded && end.at >= since)
        {
            (end.at, end.outcome) = (since, Outcome::Cancelled);
            end.cause = Some("was deleted with its namespace".into());
        }
    }

    fn at_time(&self, name: &str, time: Timestamp) -> Option<&Identity> {
        let mut possible = self.0.get(name)?.iter().filter(|each| each.deleted.is_none_or(|at| at >= time));
        let latest_before = possible.clone().rfind(|each| each.created <= time);
        latest_before.or_else(|| possible.find(|each| each.created <= time + MARGIN))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_of_the_namespace_that_had_the_name_when_it_was_submitted() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let key = Key { namespace: "".into(), name: "ci".into() };
        let made = |uid: &str, second| {
            Some(Identity { uid: uid.into(), created: at(second), terminating_since: None, deleted: None })
        };
        let uid = |all: &Namespaces, second| all.at_time("ci", at(second)).map(|found| found.uid.clone());
        let mut all = Namespaces::default();
        all.see(key.clone(), made("old", 100), at(100));
        all.see(key.clone(), None, at(200));
        assert_eq!((uid(&all, 150), uid(&all, 210)), (Some("old".into()), None));
        all.see(key, made("new", 205), at(211));
        assert_eq!((uid(&all, 199), uid(&all, 210)), (Some("old".into()), Some("new".into())));
        assert_eq!(uid(&all, 10), None);
    }
}
