//! Tells the accounting service who is asking, which the API server's proxy does not.
//!
//! The caller creates a RecordTicket as a dry run. The operator's webhook hears from the API server who that is, and
//! answers with a signed ticket. The key is in a Secret that only the operator and the service can read.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, CustomResource};
use ring::hmac;
use serde::{Deserialize, Serialize};

/// The header of a question that holds the ticket.
pub const HEADER: &str = "thorq-ticket";
const LIFETIME: SignedDuration = SignedDuration::from_secs(120);
const FIELD_OF_SECRET: &str = "key";

/// The chart's `accounting.yaml` has its CRD.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(group = "thorq.dev", version = "v1alpha1", kind = "RecordTicket", schema = "disabled")]
#[kube(doc = "A request for a ticket. None is ever stored.")]
pub struct RecordTicketSpec {
    /// Written by the webhook.
    #[serde(default)]
    pub ticket: String,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    user: UserInfo,
    expires: Timestamp,
}

/// What tickets are signed with.
pub struct Key(hmac::Key);

impl Key {
    /// The key in the chart's Secret, which is one of `secrets`. None until a ticket has been signed.
    pub async fn read(secrets: &Api<Secret>) -> kube::Result<Option<Self>> {
        Ok(Self::in_secret(&secrets.get(crate::client::SERVICE).await?))
    }

    /// The same, but it makes the key if there is none.
    pub async fn read_or_make(secrets: &Api<Secret>) -> Result<Self> {
        let mut secret = secrets.get(crate::client::SERVICE).await?;
        if let Some(key) = Self::in_secret(&secret) {
            return Ok(key);
        }
        let random = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
        let bytes = random.ok().context("the system gives no random numbers")?.expose();
        secret.data = Some([(FIELD_OF_SECRET.into(), ByteString(bytes.into()))].into());
        // If another request came first, its key is the one that is read.
        thorq_runtime::write::outcome(
            secrets.replace(crate::client::SERVICE, &Default::default(), &secret).await,
        )?;
        Self::read(secrets).await?.context("the key has been removed")
    }

    fn in_secret(secret: &Secret) -> Option<Self> {
        Some(Self(hmac::Key::new(hmac::HMAC_SHA256, &secret.data.as_ref()?.get(FIELD_OF_SECRET)?.0)))
    }

    /// A ticket that names `user`.
    pub fn sign(&self, user: UserInfo, now: Timestamp) -> String {
        let claim = thorq_crds::names::to_stamp(&Claim { user, expires: now + LIFETIME });
        format!("{}.{}", BASE64.encode(&claim), BASE64.encode(hmac::sign(&self.0, claim.as_bytes())))
    }

    /// The user that `ticket` names.
    pub fn verify(&self, ticket: &str, now: Timestamp) -> Result<UserInfo> {
        let (claim, signature) = ticket.split_once('.').context("it is malformed")?;
        let (claim, signature) = (BASE64.decode(claim)?, BASE64.decode(signature)?);
        ensure!(hmac::verify(&self.0, &claim, &signature).is_ok(), "thorq has not signed it");
        let Claim { user, expires } = serde_json::from_slice(&claim)?;
        ensure!(now < expires, "it has expired");
        Ok(user)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ticket_is_good_for_its_own_user_and_key_and_for_two_minutes() {
        let [key, other_key] = [b"one", b"two"].map(|bytes| Key(hmac::Key::new(hmac::HMAC_SHA256, bytes)));
        let user = |name: &str| UserInfo { username: Some(name.into()), ..UserInfo::default() };
        let now = Timestamp::UNIX_EPOCH;
        let [ticket, of_admin] = ["tenant", "admin"].map(|name| key.sign(user(name), now));
        assert_eq!(key.verify(&ticket, now).unwrap(), user("tenant"));

        let refusal = |key: &Key, ticket: &str, time| key.verify(ticket, time).unwrap_err().to_string();
        let forged = format!("{}.{}", of_admin.split('.').next().unwrap(), ticket.split('.').nth(1).unwrap());
        assert_eq!(refusal(&key, &forged, now), "thorq has not signed it");
        assert_eq!(refusal(&other_key, &ticket, now), "thorq has not signed it");
        assert_eq!(refusal(&key, &ticket, now + LIFETIME), "it has expired");
    }
}
