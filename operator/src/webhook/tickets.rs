//! Vouches for a caller to the accounting service.

use kube::Api;
use kube::core::DynamicObject;
use kube::core::admission::AdmissionRequest;
use serde_json::json;
use thorq_records::ticket::Key;

use super::{Refusal, Review, Webhook};

impl Webhook {
    /// Writes a ticket for the caller into a RecordTicket. Whoever could read a stored one could pass for its user.
    pub(super) async fn sign_ticket(
        &self,
        request: &AdmissionRequest<DynamicObject>,
        review: &Review,
    ) -> Result<json_patch::Patch, Refusal> {
        Refusal::unless(review.is_dry_run, || {
            "a RecordTicket is never stored; create it as a dry run".into()
        })?;
        let key = Key::read_or_make(&Api::namespaced(self.client.clone(), &self.namespace)).await;
        let key =
            key.map_err(|error| Refusal(format!("thorq cannot get the key for its tickets: {error}")))?;
        let spec = json!({"ticket": key.sign(request.user_info.clone(), review.now)});
        Ok(serde_json::from_value(json!([{"op": "add", "path": "/spec", "value": spec}]))?)
    }
}
