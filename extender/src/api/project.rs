//! The project of one namespace, for a user who may not read ProjectShares.

use k8s_openapi::api::core::v1::Namespace;
use kube::core::ObjectMeta;
use kube::{Api, Client};
use thorq_crds::ProjectShare;
use thorq_crds::catalog::Catalog;
use thorq_runtime::catalog::list;
use warp::http::StatusCode;
use warp::reply::{Reply, Response};

/// Only someone with rights in a namespace knows its UID.
pub async fn answer(client: Client, namespace: String, uid: String) -> Response {
    match find(&client, namespace, &uid).await {
        Ok(project) => warp::reply::json(&project).into_response(),
        Err(error) => warp::reply::with_status(error.to_string(), StatusCode::BAD_GATEWAY).into_response(),
    }
}

async fn find(client: &Client, namespace: String, uid: &str) -> kube::Result<Option<ProjectShare>> {
    if !namespace.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Ok(None);
    }
    let found = Api::<Namespace>::all(client.clone()).get_metadata_opt(&namespace).await?;
    if found.is_none_or(|found| found.metadata.uid.as_deref() != Some(uid)) {
        return Ok(None);
    }
    let catalog = Catalog { shares: list(client).await?, ..Catalog::default() };
    let Some(mut project) = catalog.project_of(&namespace).cloned() else { return Ok(None) };
    // These can name its other namespaces.
    project.metadata = ObjectMeta { name: project.metadata.name, ..ObjectMeta::default() };
    project.spec.namespaces.retain(|each| *each == namespace);
    if let Some(status) = &mut project.status {
        status.conditions.retain(|condition| condition.reason != "NamespaceConflict");
        status.ledger.iter_mut().for_each(|ledger| ledger.users.clear());
    }
    Ok(Some(project))
}
