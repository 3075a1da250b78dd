//! etcd, kube-apiserver, kube-controller-manager and the default kube-scheduler.

use std::path::Path;

use anyhow::Result;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use serde_json::json;

use super::folder::Folder;
use super::ports::Ports;
use super::supervisor::{Component, Supervisor};
use super::wait_for;

/// Requests a second: more than any benchmark reaches.
pub const NO_RATE_LIMIT: u32 = 100_000;

pub struct ApiServer {
    url: String,
    certificate: ByteString,
    pub admin: Client,
    pub admin_kubeconfig: String,
}

impl ApiServer {
    /// Writes a kubeconfig for `token`, and returns its path.
    pub fn kubeconfig(&self, folder: &Folder, name: &str, token: &str) -> Result<String> {
        write_kubeconfig(folder, &self.url, &self.certificate, name, token)
    }
}

fn write_kubeconfig(
    folder: &Folder,
    url: &str,
    certificate: &ByteString,
    name: &str,
    token: &str,
) -> Result<String> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "thorq-local", "cluster": {"server": url, "certificate-authority-data": certificate}}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": "thorq-local", "context": {"cluster": "thorq-local", "user": name}}],
        "current-context": "thorq-local",
    });
    folder.write(&format!("{name}.kubeconfig"), &thorq_crds::yaml::to_string(&config))
}

pub async fn start(
    folder: &Folder,
    programs: &Path,
    ports: &mut Ports,
    supervisor: &mut Supervisor,
) -> Result<ApiServer> {
    let component = |name, program, args| Component {
        name,
        program: programs.join(program),
        args,
        kubeconfig: None,
        variables: Vec::new(),
    };
    let (etcd, peers) =
        (format!("http://127.0.0.1:{}", ports.take()?), format!("http://127.0.0.1:{}", ports.take()?));
    let etcd_args = vec![
        format!("--data-dir={}", folder.state("etcd")),
        format!("--listen-client-urls={etcd}"),
        format!("--advertise-client-urls={etcd}"),
        format!("--listen-peer-urls={peers}"),
        "--unsafe-no-fsync".into(),
    ];
    supervisor.start(component("etcd", "etcd", etcd_args))?;

    let port = ports.take()?;
    let url = format!("https://127.0.0.1:{port}");
    let serving = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let certificate = ByteString(serving.cert.pem().into_bytes());
    let users = [
        ("admin", "admin,1,system:masters"),
        ("controllers", "system:kube-controller-manager,2"),
        ("default-scheduler", "system:kube-scheduler,3"),
    ];
    let mut tokens = String::new();
    let [admin_kubeconfig, for_controllers, for_scheduler] = users.map(|(name, identity)| {
        let token = uuid::Uuid::new_v4().to_string();
        tokens += &format!("{token},{identity}\n");
        write_kubeconfig(folder, &url, &certificate, name, &token)
    });
    let signer = rcgen::KeyPair::generate()?;
    let api_args = vec![
        format!("--etcd-servers={etcd}"),
        format!("--secure-port={port}"),
        format!("--tls-cert-file={}", folder.write("apiserver.crt", &serving.cert.pem())?),
        format!(
            "--tls-private-key-file={}",
            folder.write("apiserver.key", &serving.signing_key.serialize_pem())?
        ),
        format!("--token-auth-file={}", folder.write("tokens.csv", &tokens)?),
        format!("--service-account-key-file={}", folder.write("accounts.pub", &signer.public_key_pem())?),
        format!(
            "--service-account-signing-key-file={}",
            folder.write("accounts.key", &signer.serialize_pem())?
        ),
        format!("--service-account-issuer={url}"),
        format!("--audit-policy-file={}", folder.write("audit.json", &audit_policy())?),
        format!("--audit-log-path={}", folder.root().join("logs/thorq-writes.log").display()),
        format!(
            "--egress-selector-config-file={}",
            folder.write("egress.json", &super::pod_network::start()?)?
        ),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        "--endpoint-reconciler-type=none".into(),
        "--service-cluster-ip-range=10.96.0.0/16".into(),
        "--authorization-mode=RBAC".into(),
        // This etcd cannot serve it, and a watch that names no version, as Spark's does, would then fail.
        "--feature-gates=WatchList=false".into(),
        // Simulated pods have no use for a token, and a new namespace need not wait for its account.
        "--disable-admission-plugins=ServiceAccount".into(),
    ];
    supervisor.start(component("apiserver", "kube-apiserver", api_args))?;
    let admin_kubeconfig = admin_kubeconfig?;
    let admin = connect(admin_kubeconfig.as_ref()).await?;
    let ready = || async { Ok(admin.request_text(http::Request::get("/readyz").body(Vec::new())?).await?) };
    wait_for("the API server", supervisor, ready).await?;

    let unlimited = [format!("--kube-api-qps={NO_RATE_LIMIT}"), format!("--kube-api-burst={NO_RATE_LIMIT}")];
    let alone = [&unlimited[..], &["--leader-elect=false".into(), "--secure-port=0".into()]].concat();
    let controllers = [
        format!("--kubeconfig={}", for_controllers?),
        "--use-service-account-credentials".into(),
        // It would evict the pods of nodes that have no kubelet.
        "--controllers=*,-node-lifecycle-controller".into(),
        format!("--flex-volume-plugin-dir={}", folder.state("volume-plugins")),
    ];
    supervisor.start(component(
        "controller-manager",
        "kube-controller-manager",
        [&alone[..], &controllers].concat(),
    ))?;
    let scheduler = [format!("--kubeconfig={}", for_scheduler?)];
    supervisor.start(component("default-scheduler", "kube-scheduler", [&alone[..], &scheduler].concat()))?;
    Ok(ApiServer { url, certificate, admin, admin_kubeconfig })
}

/// A client for the cluster in this kubeconfig, whatever the environment says.
pub async fn connect(kubeconfig: &Path) -> Result<Client> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default()).await?;
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}

/// Succeeds once the controller manager is at work.
pub async fn controllers_run(admin: &Client) -> Result<()> {
    Api::<ServiceAccount>::namespaced(admin.clone(), "default").get("default").await?;
    Ok(())
}

/// Logs each write by thorq's own accounts, and nothing else.
fn audit_policy() -> String {
    let writes = json!({
        "level": "Metadata",
        "userGroups": [format!("system:serviceaccounts:{}", super::chart::NAMESPACE)],
        "verbs": ["create", "update", "patch", "delete", "deletecollection"],
    });
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [writes]}).to_string()
}
