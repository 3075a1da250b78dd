//! The policies that pools can run: the built-in ones, and the plugins in ConfigMaps.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use thorq_crds::{Readiness, WorkerPool};
use thorq_engine::plugin::{Plugin, PluginError};
use thorq_engine::registry::{Registry, Scheduler};
use thorq_runtime::watch::Key;

/// The modules of one ConfigMap, by their keys in it.
pub type Modules = Vec<(String, Result<Arc<Plugin>, PluginError>)>;

pub fn load(map: ConfigMap) -> Modules {
    let binary = map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
    // kubectl files a module under `data` if it happens to be valid UTF-8.
    let textual = map
        .data
        .into_iter()
        .flatten()
        .filter(|(key, text)| key.ends_with(".wasm") || text.starts_with("\0asm"));
    let all = binary.chain(textual.map(|(key, text)| (key, text.into_bytes())));
    all.map(|(key, wasm)| (key, Plugin::load(&wasm).map(Arc::new))).collect()
}

#[derive(Default)]
pub struct Policies {
    modules: BTreeMap<Key, Modules>,
    registry: Registry,
    /// Why some modules are not in the registry.
    rejections: Vec<String>,
}

impl Policies {
    pub fn set_modules(&mut self, key: Key, modules: Option<Modules>) {
        self.modules.remove(&key);
        self.modules.extend(modules.map(|modules| (key, modules)));
        (self.registry, self.rejections) = Default::default();
        for (map, modules) in &self.modules {
            for (file, plugin) in modules {
                if let Err(error) = plugin.clone().and_then(|plugin| self.registry.add(plugin)) {
                    self.rejections
                        .push(format!("; {file} in ConfigMap {} was not loaded: {error}", map.name));
                }
            }
        }
    }

    /// The pool's own policy, or the default one if that is missing.
    pub fn of(&self, pool: &WorkerPool) -> Scheduler {
        self.registry.find(&pool.spec.policy).unwrap_or_default()
    }

    /// The condition of a pool that does not run its own policy. `failure` is how that last failed.
    pub fn trouble(&self, pool: &WorkerPool, failure: Option<&PluginError>) -> Option<Readiness> {
        let (policy, fallback) = (&pool.spec.policy, Scheduler::default().id());
        if self.registry.find(policy).is_none() {
            let (known, rejections) = (self.registry.ids().join(", "), self.rejections.concat());
            let message = format!(
                "there is no policy {policy}, so the pool runs {fallback}; the policies are {known}{rejections}"
            );
            return Some(Readiness::not_ready("UnknownPolicy", message));
        }
        let message = format!("the plugin {policy} failed, so the pool runs {fallback}: {}", failure?);
        Some(Readiness::not_ready("PolicyFailed", message))
    }
}
