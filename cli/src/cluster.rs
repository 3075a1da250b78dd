//! Reaches the cluster as kubectl does.

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::core::{DynamicObject, NamespaceResourceScope, ObjectMeta};
use kube::{Api, Client, Config, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use thorq_crds::admission::Admission;
use thorq_crds::api;
use thorq_crds::names::{Meta, label};
use thorq_runtime::watch::{Key, Watched};
use thorq_runtime::write::Kind;
use thorq_workloads::{Kinds, WorkloadKind};
use tokio::runtime::Builder;
use tokio::sync::OnceCell;

use crate::{output, proxy};

const PATIENCE: Duration = Duration::from_secs(10);
pub const AT_ONCE: usize = 16;
/// Whose the fields are that the commands write.
pub const FIELD_MANAGER: &str = "thorq";
const PAGE: u32 = 2000;
const SERVER_THREADS: usize = 4;

#[derive(clap::Args)]
#[group(id = "cluster")]
#[command(next_help_heading = "Cluster options")]
pub struct Args {
    /// The kubeconfig file. Default: $KUBECONFIG, else ~/.kube/config, else the pod's account
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The namespace. Default: the context's
    #[arg(short, long, global = true, value_parser = valid_name)]
    namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "impersonate")]
    as_group: Vec<String>,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    /// It does not try a request again.
    pub impatient: Client,
    pub server: String,
    pub namespace: String,
    /// The user gave `-n`.
    pub names_namespace: bool,
    /// The flags that chose this cluster and this user, as a shell takes them, each after a space.
    pub flags: String,
    kinds: OnceCell<Kinds>,
    api_role: OnceCell<Option<ObjectMeta>>,
}

/// The namespaces that a command covers.
pub enum Scope {
    All,
    One,
    /// Those in which the user may list Jobs. What else they may not list there is passed over.
    Some(Vec<String>),
}

pub fn is_forbidden(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 403)
}

/// Whether thorq has admitted an object as a job of its own, and not as part of another.
pub fn is_task(meta: &ObjectMeta) -> bool {
    meta.label(label::MANAGED).and(Admission::of(meta)).is_some_and(|admission| admission.job_uid.is_none())
}

impl Cluster {
    /// The objects of one kind in the namespace.
    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// The same cluster, with `namespace` as the user's.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The namespace; or with `all`, every one in which the user may list Jobs, as far as they can
    /// find out.
    pub async fn scope(&self, all: bool) -> kube::Result<Scope> {
        let may_list = |api: Api<Job>| async move {
            match api.list_metadata(&ListParams::default().limit(1)).await {
                Err(error) if is_forbidden(&error) => Ok(false),
                listed => listed.map(|_| true),
            }
        };
        if !all {
            return Ok(Scope::One);
        } else if may_list(Api::all(self.client.clone())).await? {
            return Ok(Scope::All);
        }
        let names =
            match Api::<Namespace>::all(self.client.clone()).list_metadata(&ListParams::default()).await {
                Err(error) if is_forbidden(&error) => vec![self.namespace.clone()],
                listed => listed?.iter().map(ResourceExt::name_any).collect(),
            };
        let apis: Vec<_> = names.iter().map(|name| Api::namespaced(self.client.clone(), name)).collect();
        let allowed: Vec<_> = stream::iter(apis).map(may_list).buffered(AT_ONCE).try_collect().await?;
        Ok(Scope::Some(
            names.into_iter().zip(allowed).filter_map(|(name, may)| may.then_some(name)).collect(),
        ))
    }

    /// The objects of one kind in `scope`.
    pub async fn list<K: Watched<Scope = NamespaceResourceScope>>(
        &self,
        scope: &Scope,
        which: ListParams,
    ) -> kube::Result<Vec<K>> {
        let api = |namespace: &str| match namespace {
            "" => Api::all(self.client.clone()),
            _ => Api::namespaced(self.client.clone(), namespace),
        };
        self.list_with(api, scope, which).await
    }

    /// The objects of `kind` in `scope` that thorq has admitted.
    pub async fn list_admitted(&self, kind: Kind, scope: &Scope) -> kube::Result<Vec<DynamicObject>> {
        self.list_kind(kind, scope, ListParams::default().labels(label::MANAGED)).await
    }

    /// As [`Cluster::list`], for a kind that is known only at run time.
    pub async fn list_kind(
        &self,
        kind: Kind,
        scope: &Scope,
        which: ListParams,
    ) -> kube::Result<Vec<DynamicObject>> {
        self.list_with(|namespace| kind.api(&self.client, namespace), scope, which).await
    }

    /// The same, but there are none if the kind is not installed, or the user may not list it.
    pub async fn list_workloads(&self, kind: Kind, scope: &Scope) -> kube::Result<Vec<DynamicObject>> {
        match self.list_admitted(kind, scope).await {
            Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// The workloads of every kind in `scope`, without those that are only parts of others.
    pub async fn workloads(&self, scope: &Scope) -> Result<Vec<(&'static WorkloadKind, DynamicObject)>> {
        let mut all = Vec::new();
        for kind in self.kinds().await?.iter() {
            let listed = self.list_workloads(Kind::Workload(kind), scope).await?;
            all.extend(
                listed.into_iter().filter(|object| is_task(&object.metadata)).map(|object| (kind, object)),
            );
        }
        Ok(all)
    }

    /// The kinds of workload that thorq knows here. There are none for a user who may not read its plan.
    pub async fn kinds(&self) -> Result<Kinds> {
        let read = async {
            let role = self.api_role().await?;
            let json = role.and_then(|role| role.annotation(api::KINDS));
            json.map_or(Ok(Kinds::default()), str::parse)
                .context("cannot read the kinds that thorq knows; is this command older than thorq?")
        };
        self.kinds.get_or_try_init(|| read).await.copied()
    }

    /// The ClusterRole whose annotations describe this thorq. None if it is missing, or the user may not read it.
    pub async fn api_role(&self) -> kube::Result<Option<&ObjectMeta>> {
        let read =
            async || match Api::<ClusterRole>::all(self.client.clone()).get_metadata_opt(api::NAME).await {
                Err(error) if is_forbidden(&error) => Ok(None),
                found => found.map(|role| role.map(|role| role.metadata)),
            };
        self.api_role.get_or_try_init(read).await.map(Option::as_ref)
    }

    /// `api` gives the objects of a namespace, or for an empty name those of all.
    async fn list_with<K: Clone + DeserializeOwned + Debug>(
        &self,
        api: impl Fn(&str) -> Api<K>,
        scope: &Scope,
        which: ListParams,
    ) -> kube::Result<Vec<K>> {
        let apis = match scope {
            Scope::All => vec![api("")],
            Scope::One => vec![api(&self.namespace)],
            Scope::Some(names) => names.iter().map(|name| api(name)).collect(),
        };
        let mut all = Vec::new();
        for api in apis {
            let mut page = which.clone().limit(PAGE);
            loop {
                let listed = match api.list(&page).await {
                    Err(error) if is_forbidden(&error) && matches!(scope, Scope::Some(_)) => break,
                    listed => listed?,
                };
                all.extend(listed.items);
                page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
                if page.continue_token.is_none() {
                    break;
                }
            }
        }
        Ok(all)
    }

    /// Makes a write, and passes on the API server's warnings as kubectl does. kube's own calls drop them.
    pub async fn write(&self, request: http::Request<Vec<u8>>) -> Result<DynamicObject> {
        let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
        let body = body.collect_bytes().await?;
        for warning in head.headers.get_all(http::header::WARNING) {
            // It reads `299 - "text"`.
            let header = String::from_utf8_lossy(warning.as_bytes());
            let quoted = header.splitn(3, ' ').last().unwrap_or_default();
            output::note(&format!("warning: {}", serde_json::from_str(quoted).unwrap_or(quoted.to_owned())));
        }
        let unreadable = || format!("the cluster at {} has answered {}", self.server, head.status);
        if !head.status.is_success() {
            return Err(kube::Error::Api(serde_json::from_slice(&body).with_context(unreadable)?).into());
        }
        serde_json::from_slice(&body).with_context(unreadable)
    }

    pub fn in_plain_words(&self, error: anyhow::Error) -> anyhow::Error {
        in_plain_words(error, &self.server)
    }

    pub fn key(&self, name: &str) -> Key {
        Key { namespace: self.namespace.as_str().into(), name: name.into() }
    }
}

impl Args {
    /// Prints what `work` finds.
    pub fn report(&self, work: impl AsyncFnOnce(&Cluster) -> Result<String>) -> Result<()> {
        output::print(&self.run(work)?)
    }

    /// Connects, and does `work`.
    pub fn run<T>(&self, work: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Result<T> {
        self.run_on(Builder::new_current_thread(), work)
    }

    /// The same for a server, which must go on answering while it reads a large reply from the cluster.
    pub fn serve<T>(&self, work: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Result<T> {
        let mut runtime = Builder::new_multi_thread();
        runtime.worker_threads(SERVER_THREADS);
        self.run_on(runtime, work)
    }

    fn run_on<T>(&self, mut runtime: Builder, work: impl AsyncFnOnce(&Cluster) -> Result<T>) -> Result<T> {
        runtime.enable_all().build()?.block_on(async {
            let mut config =
                self.config().await.map_err(|error| anyhow!("cannot tell which cluster to use: {error}"))?;
            config.connect_timeout = Some(PATIENCE);
            config.auth_info.impersonate = self.impersonate.clone().or(config.auth_info.impersonate);
            config.auth_info.impersonate_groups.get_or_insert_default().extend(self.as_group.iter().cloned());
            let server = config.cluster_url.to_string();
            let namespace = self.namespace.clone().unwrap_or(config.default_namespace.clone());
            let impatient = Client::try_from({
                let mut once = config.clone();
                once.default_retry = false;
                once
            })?;
            let (client, names_namespace) = (Client::try_from(config)?, self.namespace.is_some());
            let cluster = Cluster {
                client,
                impatient,
                server,
                namespace,
                names_namespace,
                flags: self.as_flags()?,
                kinds: OnceCell::new(),
                api_role: OnceCell::new(),
            };
            // Later requests may be watches, which cannot have a time limit.
            if tokio::time::timeout(2 * PATIENCE, cluster.impatient.apiserver_version()).await.is_err() {
                bail!("cannot reach the cluster at {}: it does not answer", cluster.server);
            }
            work(&cluster).await.map_err(|error| cluster.in_plain_words(error))
        })
    }

    fn as_flags(&self) -> Result<String> {
        let kubeconfig = self.kubeconfig.as_ref().map(std::path::absolute).transpose()?;
        let kubeconfig = kubeconfig.map(|path| path.display().to_string());
        let single = [("kubeconfig", &kubeconfig), ("context", &self.context), ("as", &self.impersonate)];
        let given = single.into_iter().filter_map(|(flag, value)| Some((flag, value.as_ref()?)));
        let all = given.chain(self.as_group.iter().map(|group| ("as-group", group)));
        all.map(|(flag, value)| Ok(format!(" --{flag} {}", shlex::try_quote(value)?))).collect()
    }

    async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        // As kubectl does, it passes over the files of the list that do not exist.
        let read = match (&self.kubeconfig, &listed) {
            (Some(path), _) => Kubeconfig::read_from(path),
            (None, Some(list)) if std::env::split_paths(list).any(|path| path.exists()) => {
                let mut files = std::env::split_paths(list).filter(|path| path.exists());
                files.try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?))
            }
            (None, _) => Kubeconfig::read(),
        };
        let config = match read {
            Ok(read) => {
                let configured = proxy::configured(&read, self.context.as_ref());
                let with_proxy = |mut config: Config| {
                    let found = config.proxy_url.take();
                    config.proxy_url =
                        configured.or_else(|| proxy::from_environment(found?, &config.cluster_url));
                    config
                };
                Config::from_custom_kubeconfig(read, &options)
                    .await
                    .map(with_proxy)
                    .map_err(anyhow::Error::from)
            }
            Err(KubeconfigError::ReadConfig(cause, path)) => {
                Err(anyhow!("cannot read {}: {cause}", path.display()))
            }
            Err(error) => Err(error.into()),
        };
        let may_be_a_pod = self.kubeconfig.is_none() && self.context.is_none();
        if may_be_a_pod { config.or_else(|error| Config::incluster().ok().ok_or(error)) } else { config }
    }
}

fn in_plain_words(error: anyhow::Error, server: &str) -> anyhow::Error {
    match error.downcast_ref::<kube::Error>() {
        // The answer for a kind that does not exist names no object.
        Some(kube::Error::Api(status)) if status.code == 404 && !status.message.contains("\" not found") => {
            anyhow!("thorq is not installed on the cluster at {server}")
        }
        Some(kube::Error::Api(status)) => {
            let ours =
                ["denied request: ", "denied the request: "].map(|lead| status.message.split_once(lead));
            anyhow!("{}", ours.into_iter().flatten().next().map_or(&*status.message, |(_, cause)| cause))
        }
        Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => {
            anyhow!("cannot reach the cluster at {server}: {}", error.root_cause())
        }
        _ => error,
    }
}

pub fn valid_name(name: &str) -> Result<String, &'static str> {
    let sound = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    sound.then(|| name.into()).ok_or("a name has only letters, digits, - and .")
}
