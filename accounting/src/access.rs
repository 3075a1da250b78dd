//! Whose records a caller may see: those of the namespaces in which they may list Jobs.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};

use crate::store::{Store, Visible};

const REVIEWS_AT_ONCE: usize = 16;

pub struct Caller {
    pub client: Client,
    pub user: UserInfo,
}

impl Caller {
    /// The records of all namespaces that they may see.
    pub async fn everything(&self) -> Result<Visible> {
        if self.may_list_jobs(None).await? {
            return Ok(Visible::All);
        }
        let namespaces = self.namespaces().list_metadata(&Default::default()).await?;
        let named: Vec<_> = namespaces.iter().map(|each| (each.name_any(), each.uid())).collect();
        let uid_if_allowed = |(name, uid)| async move {
            anyhow::Ok(if self.may_list_jobs(Some(name)).await? { uid } else { None })
        };
        let reviews = futures::stream::iter(named).map(uid_if_allowed).buffer_unordered(REVIEWS_AT_ONCE);
        Ok(Visible::Namespaces(reviews.try_collect::<Vec<_>>().await?.into_iter().flatten().collect()))
    }

    /// The records of the namespace that has this name now. If none has, someone who may list Jobs everywhere gets
    /// those of all that have had it. None if they may not see it.
    pub async fn namespace(&self, name: &str, store: &Store) -> Result<Option<Visible>> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            return Ok(None);
        }
        let present = self.namespaces().get_metadata_opt(name).await?.and_then(|found| found.metadata.uid);
        let uids = match present {
            Some(uid) if self.may_list_jobs(Some(name.into())).await? => vec![uid],
            None if self.may_list_jobs(None).await? => store.namespaces_named(name).await?,
            _ => return Ok(None),
        };
        Ok(Some(Visible::Namespaces(uids)))
    }

    fn namespaces(&self) -> Api<Namespace> {
        Api::all(self.client.clone())
    }

    /// In `namespace`, or with none in the whole cluster.
    async fn may_list_jobs(&self, namespace: Option<String>) -> Result<bool> {
        let UserInfo { username: user, groups, uid, extra } = self.user.clone();
        let (group, resource, verb) = (Some("batch".into()), Some("jobs".into()), Some("list".into()));
        let resource_attributes =
            Some(ResourceAttributes { group, resource, verb, namespace, ..Default::default() });
        let spec =
            SubjectAccessReviewSpec { user, groups, uid, extra, resource_attributes, ..Default::default() };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer = Api::all(self.client.clone()).create(&Default::default(), &review).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
