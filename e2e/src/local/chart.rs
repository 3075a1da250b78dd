//! Installs the chart, and runs its containers as local processes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Container, Secret, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{Value, json};
use thorq_crds::{WorkerPool, names, yaml};
use thorq_records::client::{self, Records};
use thorq_records::questions::Jobs;

use super::control_plane::{ApiServer, NO_RATE_LIMIT, controllers_run};
use super::folder::Folder;
use super::ports::Ports;
use super::supervisor::{Component, Supervisor, child_command};
use super::{Args, wait_for};

pub const NAMESPACE: &str = "thorq-system";
const POSTGRES_SECRET: &str = "thorq-postgres";
static CHART: Dir = include_dir!("$CARGO_MANIFEST_DIR/../charts/thorq");

pub async fn install(
    folder: &Folder,
    programs: &Path,
    api: &ApiServer,
    given: &Args,
    ports: &mut Ports,
    supervisor: &mut Supervisor,
) -> Result<()> {
    let (api_port, accounting_port) = (ports.take()?, ports.take()?);
    // No replicas: their pods would take room on the nodes, and nothing would run them.
    let values = json!({
        "accounting": {
            "enabled": true, "replicas": 0, "port": accounting_port, "probePort": ports.take()?, "planInterval": "2s",
            "postgres": {"secret": if given.postgres.is_some() { POSTGRES_SECRET } else { "" }},
        },
        "api": {"port": api_port, "external": true},
        "bindAddress": "127.0.0.1",
        "sampling": {"interval": "1s", "insecureTLS": true},
        "operator": {"replicas": 0, "externalHost": "127.0.0.1", "webhookPort": ports.take()?, "probePort": ports.take()?},
        "scheduler": {"replicas": 0, "securePort": ports.take()?, "qps": NO_RATE_LIMIT, "burst": NO_RATE_LIMIT},
        "extender": {"port": ports.take()?, "probePort": ports.take()?},
    });
    helm_install(folder, programs, api, &values, &given.set).await?;
    if let Some(url) = &given.postgres {
        let secret = json!({"metadata": {"name": POSTGRES_SECRET}, "stringData": {"url": url}});
        let secrets = Api::<Secret>::namespaced(api.admin.clone(), NAMESPACE);
        secrets.create(&Default::default(), &serde_json::from_value(secret)?).await?;
    }

    let own = std::env::current_exe()?.parent().context("thorq-local is in no folder")?.to_owned();
    let deployments: Api<Deployment> = Api::namespaced(api.admin.clone(), NAMESPACE);
    let has_accounting = deployments.get_opt(client::SERVICE).await?.is_some();
    let mut containers =
        vec![("thorq-operator", &["operator"][..]), ("thorq-scheduler", &["extender", "scheduler"])];
    if has_accounting {
        containers.push((client::SERVICE, &["accounting"]));
        super::stand_in(&api.admin, client::SERVICE, &[accounting_port]).await?;
    }
    for (deployment, names) in containers {
        let pod = deployments
            .get(deployment)
            .await?
            .spec
            .and_then(|spec| spec.template.spec)
            .context("no pod template")?;
        let account = pod.service_account_name.context("no ServiceAccount")?;
        let kubeconfig = api.kubeconfig(folder, &account, &token(&api.admin, &account).await?)?;
        for &name in names {
            let container =
                pod.containers.iter().find(|each| each.name == name).context("a container is missing")?;
            let command = container.command.iter().flatten().next().context("no command")?;
            let mut args = container.args.clone().unwrap_or_default();
            if let Some(flag) = args.iter_mut().find(|arg| arg.starts_with("--config=")) {
                *flag = format!("--config={}", scheduler_config(folder, &api.admin, &kubeconfig).await?);
            }
            let program =
                if command.starts_with("thorq-") { own.join(command) } else { programs.join(command) };
            let variables = database_variable(folder, &api.admin, container).await?.into_iter().collect();
            supervisor.start(Component {
                name,
                program,
                args,
                kubeconfig: Some(kubeconfig.clone()),
                variables,
            })?;
        }
    }
    super::stand_in(&api.admin, thorq_crds::api::NAME, &[api_port]).await?;
    wait_for("the controller manager", supervisor, || controllers_run(&api.admin)).await?;
    wait_for("the planner", supervisor, || planner_runs(&api.admin)).await?;
    wait_for("the read-only API", supervisor, || api_answers(&api.admin)).await?;
    wait_for("the webhook", supervisor, || webhook_answers(&api.admin)).await?;
    if has_accounting {
        let records = Records { client: api.admin.clone(), installed_in: NAMESPACE.into(), warn: |_| () };
        wait_for("accounting", supervisor, || records.ask(None, Jobs { limit: Some(1), ..Jobs::default() }))
            .await?;
    }
    Ok(())
}

/// The variable with the URL of the container's database, if it has one: from its Secret, as a kubelet would read it,
/// or with the cluster's folder in place of its volume.
async fn database_variable(
    folder: &Folder,
    admin: &Client,
    container: &Container,
) -> Result<Option<(String, String)>> {
    let Some(variable) = container.env.iter().flatten().find(|each| each.name == "THORQ_DATABASE") else {
        return Ok(None);
    };
    let url = match variable.value_from.as_ref().and_then(|source| source.secret_key_ref.as_ref()) {
        Some(source) => {
            let secret = Api::<Secret>::namespaced(admin.clone(), NAMESPACE).get_opt(&source.name).await?;
            let value = secret.and_then(|secret| secret.data?.remove(&source.key));
            String::from_utf8(
                value.context("a new cluster has no such Secret; name the database with --postgres")?.0,
            )?
        }
        None => format!(
            "sqlite:{}",
            folder.state("records.db").replace('%', "%25").replace('?', "%3F").replace('#', "%23")
        ),
    };
    Ok(Some((variable.name.clone(), url)))
}

async fn helm_install(
    folder: &Folder,
    programs: &Path,
    api: &ApiServer,
    values: &Value,
    set: &[String],
) -> Result<()> {
    let chart = folder.state("chart");
    std::fs::create_dir(&chart)?;
    CHART.extract(&chart)?;
    let values = folder.write("values.json", &values.to_string())?;
    let mut helm = child_command(&programs.join("helm"));
    helm.env_clear()
        .envs(super::passed_on_variables())
        .env("HOME", folder.state("home"))
        .env("KUBECONFIG", &api.admin_kubeconfig);
    helm.args([
        "install",
        "thorq",
        &chart,
        "--namespace",
        NAMESPACE,
        "--create-namespace",
        "--values",
        &values,
    ]);
    helm.args(set.iter().flat_map(|value| ["--set", value]));
    let output = helm.args(["--qps", "1000", "--burst-limit", "1000"]).output().await?;
    std::fs::write(folder.root().join("logs/helm.log"), [&output.stdout[..], &output.stderr].concat())?;
    ensure!(
        output.status.success(),
        "helm install failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

async fn token(admin: &Client, account: &str) -> Result<String> {
    let request = json!({"spec": {"expirationSeconds": 365 * 86_400}});
    let accounts: Api<ServiceAccount> = Api::namespaced(admin.clone(), NAMESPACE);
    let granted: Value =
        accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
    Ok(granted["status"]["token"].as_str().context("no token was granted")?.into())
}

/// The chart's configuration, with a kubeconfig in place of a pod's mounted token.
async fn scheduler_config(folder: &Folder, admin: &Client, kubeconfig: &str) -> Result<String> {
    let map = Api::<ConfigMap>::namespaced(admin.clone(), NAMESPACE).get("thorq-scheduler").await?;
    let text = map.data.unwrap_or_default().remove("config.yaml").unwrap_or_default();
    let mut config = yaml::documents(&text)?.pop().context("the scheduler's ConfigMap is empty")?;
    config["clientConnection"]["kubeconfig"] = kubeconfig.into();
    folder.write("scheduler.yaml", &yaml::to_string(&config))
}

async fn planner_runs(admin: &Client) -> Result<()> {
    let pool = Api::<WorkerPool>::all(admin.clone()).get(names::DEFAULT).await?;
    pool.status.map(drop).context("the default pool has no status")
}

async fn api_answers(admin: &Client) -> Result<()> {
    let request = http::Request::get(thorq_crds::api::path(NAMESPACE, "plan")).body(Vec::new())?;
    Ok(admin.request_text(request).await.map(drop)?)
}

/// There is no queue yet, so the answer to a trial Job is thorq's own refusal.
async fn webhook_answers(admin: &Client) -> Result<()> {
    let pod = json!({"schedulerName": names::SCHEDULER, "restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    let job: Job =
        serde_json::from_value(json!({"metadata": {"name": "trial"}, "spec": {"template": {"spec": pod}}}))?;
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    match Api::namespaced(admin.clone(), "default").create(&dry_run, &job).await {
        Err(kube::Error::Api(status)) if status.message.contains("denied the request") => Ok(()),
        other => {
            other.map(drop).context("it cannot be reached").and_then(|()| anyhow::bail!("it is not called"))
        }
    }
}
