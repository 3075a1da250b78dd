//! The webhook's route.

use std::sync::Arc;

use k8s_openapi::ByteString;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use warp::Filter;

use super::{Occasion, Webhook};
use crate::certificate::Certificate;

/// An update carries two objects, each of up to 3 MiB.
const MOST_BYTES: u64 = 8 << 20;

pub async fn serve(
    listener: TcpListener,
    certificate: Arc<Certificate>,
    webhook: Arc<Webhook>,
    stop: impl Future<Output = ()>,
) {
    let body = warp::body::content_length_limit(MOST_BYTES).and(warp::body::json());
    let of_object = warp::path!("admit").map(|| Occasion::Object);
    let occasion = of_object.or(warp::path!("admit" / "namespace").map(|| Occasion::Namespace)).unify();
    let route =
        warp::post().and(occasion).and(body).then(move |occasion, review: AdmissionReview<DynamicObject>| {
            let webhook = webhook.clone();
            async move {
                let response = match review.try_into() {
                    Ok(request) => webhook.answer(&request, occasion).await,
                    Err(error) => AdmissionResponse::invalid(error),
                };
                warp::reply::json(&as_review(response))
            }
        });
    thorq_runtime::tls::serve(listener, certificate, route.boxed(), stop).await;
}

/// kube would write the patch as a list of numbers, which both sides take far longer over than base64.
fn as_review(mut response: AdmissionResponse) -> Value {
    let patch = response.patch.take();
    let mut review = json!(response.into_review());
    if let Some(patch) = patch {
        review["response"]["patch"] = json!(ByteString(patch));
    }
    review
}
