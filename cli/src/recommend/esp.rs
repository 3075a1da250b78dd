//! Asks HPCC's ESP server for workunits.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use thorq_advisor::thor::{MOST_BYTES, esp_error};
use thorq_crds::walltime;
use thorq_policy::Seconds;
use thorq_runtime::tls::crypto;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use crate::{output, usage};

const PAGE: usize = 500;
const SUBGRAPHS_ONLY: [(&str, &str); 6] = [
    ("ScopeFilter.ScopeTypes", "subgraph"),
    ("ScopeFilter.MaxDepth", "3"),
    ("NestedFilter.Depth", "0"),
    ("PropertiesToReturn.AllStatistics", "1"),
    ("ScopeOptions.IncludeScopeType", "1"),
    ("PropertyOptions.IncludeRawValue", "1"),
];

#[derive(clap::Args)]
#[group(id = "of_esp")]
pub struct Args {
    /// The address of ESP, which is also ECL Watch's
    #[arg(long, env = "ESP_URL", hide_env_values = true, value_name = "URL")]
    esp: Option<String>,
    /// How long to wait for each of ESP's answers
    #[arg(long, default_value = "60s", value_name = "TIME", value_parser = walltime::parse)]
    timeout: Seconds,
}

pub struct Esp {
    agent: ureq::Agent,
    url: String,
    authorization: Option<String>,
    timeout: Seconds,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listed {
    pub wuid: String,
    #[serde(default)]
    pub cluster: String,
    #[serde(default)]
    pub state: String,
    #[serde(skip)]
    pub is_archived: bool,
}

impl Listed {
    /// Fails for a workunit that cannot be advised on.
    pub fn check(&self) -> Result<()> {
        // The figures of one that failed, or still runs, are of part of a run.
        ensure!(["completed", "archived", ""].contains(&self.state.as_str()), "its state is {}", self.state);
        ensure!(
            !self.is_archived,
            "it is archived, and ESP gives its statistics only once it has been restored"
        );
        Ok(())
    }
}

/// Such as W20260101-120000, or W20260101-120000-2.
pub fn is_wuid(text: &str) -> bool {
    let rest = text.strip_prefix('W').unwrap_or_default();
    rest.find('-') == Some(8) && rest.chars().all(|c| c.is_ascii_digit() || c == '-')
}

impl Args {
    pub fn connect(&self) -> Result<Esp> {
        let url =
            self.esp.as_deref().ok_or_else(|| usage("a workunit's id and --since need --esp, or ESP_URL"))?;
        let uri = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        if uri.is_none_or(|uri| uri.authority().is_some_and(|host| host.as_str().contains('@'))) {
            return Err(usage(
                "--esp takes http:// or https:// and a host; credentials go in ESP_USER and ESP_PASSWORD",
            ));
        }
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(crypto().into());
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(Duration::from_secs(self.timeout.0 as u64)))
            .http_status_as_error(false)
            .max_redirects(0)
            .tls_config(tls.build());
        let basic = |user| format!("{user}:{}", std::env::var("ESP_PASSWORD").unwrap_or_default());
        let credentials = std::env::var("ESP_USER").ok().map(basic);
        let authorization =
            credentials.map(|pair| format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair)));
        Ok(Esp {
            agent: config.build().into(),
            url: url.trim_end_matches('/').into(),
            authorization,
            timeout: self.timeout,
        })
    }
}

impl Esp {
    /// The outer error would be the same for any request, and the inner one is this request's.
    fn get(&self, method: &str, query: &[(&str, &str)]) -> Result<Result<String>> {
        let url = &self.url;
        let mut request =
            self.agent.get(format!("{url}/WsWorkunits/{method}.json")).query_pairs(query.iter().copied());
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let answer = request.call().and_then(|mut answer| {
            Ok((answer.status(), answer.body_mut().with_config().limit(MOST_BYTES).read_to_vec()?))
        });
        let (status, body) = answer.map_err(|error| match error {
            ureq::Error::Timeout(_) => {
                anyhow!(
                    "ESP at {url} did not answer within {}; --timeout allows longer",
                    walltime::format(self.timeout)
                )
            }
            error => anyhow!("cannot read from ESP at {url}: {error}"),
        })?;
        let body = thorq_advisor::text::decode(body);
        match status.as_u16() {
            401 | 403 => bail!("ESP at {url} answered {status}; check ESP_USER and ESP_PASSWORD"),
            300..400 => bail!(
                "ESP at {url} answered {status}, as it does to ask for a login; check the address and ESP_USER"
            ),
            400.. if !body.contains("Exceptions") => Ok(Err(anyhow!("ESP at {url} answered {status}"))),
            _ => Ok(Ok(body)),
        }
    }

    /// A workunit's statistics, or ESP's error about it.
    pub fn details(&self, wuid: &str) -> Result<Result<String>> {
        self.get("WUDetails", &[&[("WUID", wuid)], &SUBGRAPHS_ONLY[..]].concat())
    }

    /// The workunits from `date` on, the oldest first.
    pub fn since(&self, date: Date) -> Result<Vec<Listed>> {
        let start = format!("{date}T00:00:00Z");
        let mut all =
            self.list(&[("StartDate", &start)], |listed| ("PageStartFrom", listed.len().to_string()))?;
        // The archive is paged by the last workunit of a page, and needs both dates.
        let end = (Timestamp::now() + SignedDuration::from_hours(24)).strftime("%FT%TZ").to_string();
        let in_archive = [("Type", "archived workunits"), ("StartDate", &start), ("EndDate", &end)];
        let after =
            |listed: &[Listed]| ("AfterWU", listed.last().map(|last| last.wuid.clone()).unwrap_or_default());
        match self.list(&in_archive, after) {
            Ok(archived) => all.extend(archived.into_iter().map(|each| Listed { is_archived: true, ..each })),
            Err(error) => output::note(&format!("any archived workunits are left out: {error}")),
        }
        // New workunits shift the pages, so some come twice.
        all.sort_by(|a, b| a.wuid.cmp(&b.wuid));
        all.dedup_by(|a, b| a.wuid == b.wuid);
        Ok(all)
    }

    /// Every page of a query. `next` gives the parameter that asks for what follows those listed so far.
    fn list(
        &self,
        query: &[(&str, &str)],
        next: impl Fn(&[Listed]) -> (&'static str, String),
    ) -> Result<Vec<Listed>> {
        let (mut all, mut seen, size) = (Vec::new(), HashSet::new(), PAGE.to_string());
        loop {
            let (key, value) = next(&all);
            let body = self.get("WUQuery", &[query, &[("PageSize", &size), (key, &value)]].concat())??;
            let unreadable = || format!("ESP at {} did not answer with a list of workunits", self.url);
            let json: Value = serde_json::from_str(&body).with_context(unreadable)?;
            if let Some(error) =
                esp_error(&json["Exceptions"]).or(esp_error(&json["WUQueryResponse"]["Exceptions"]))
            {
                return Err(error.into());
            }
            let listed = &json.get("WUQueryResponse").with_context(unreadable)?["Workunits"]["ECLWorkunit"];
            let page =
                Option::<Vec<Listed>>::deserialize(listed).with_context(unreadable)?.unwrap_or_default();
            let known = seen.len();
            seen.extend(page.iter().map(|each| each.wuid.clone()));
            if seen.len() == known {
                return Ok(all);
            }
            all.extend(page);
        }
    }
}
