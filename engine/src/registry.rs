//! Finds a policy by its id, among the built-in ones and the plugins.

use std::collections::BTreeMap;
use std::sync::Arc;

use thorq_policy::{Decision, MilliCpus, Policy, Prediction, Seconds, Snapshot};

use crate::history::History;
use crate::plugin::{Plugin, PluginError};
use crate::policies::{self, Inputs};

/// A policy that can be run.
#[derive(Clone)]
pub enum Scheduler {
    /// One that is compiled into thorq.
    BuiltIn(&'static dyn Policy, Inputs),
    /// A WebAssembly one.
    Plugin(Arc<Plugin>),
}

impl Default for Scheduler {
    fn default() -> Self {
        Self::BuiltIn(Self::FALLBACK, Inputs::Walltimes)
    }
}

impl Scheduler {
    /// What a pool runs when its own policy cannot be had.
    pub const FALLBACK: &dyn Policy = &policies::Easy;

    /// Its id.
    pub fn id(&self) -> String {
        match self {
            Self::BuiltIn(policy, _) => policy.info().id,
            Self::Plugin(plugin) => plugin.info().id.clone(),
        }
    }

    /// What it is to be told of each user's past.
    pub fn inputs(&self) -> Inputs {
        match self {
            Self::BuiltIn(_, inputs) => *inputs,
            Self::Plugin(_) => Inputs::PredictionsIfLive,
        }
    }

    /// Its decision, not yet checked. Only a plugin can fail.
    pub fn decide(&self, snapshot: &Snapshot) -> Result<Decision, PluginError> {
        match self {
            Self::BuiltIn(policy, _) => Ok(policy.decide(snapshot)),
            Self::Plugin(plugin) => plugin.decide(snapshot),
        }
    }

    /// Whether both are one plugin, loaded once.
    pub fn is_same_plugin(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Plugin(ours), Self::Plugin(theirs)) if Arc::ptr_eq(ours, theirs))
    }
}

impl Inputs {
    /// Whether the policy reads the predictions of running jobs too.
    pub fn reads_running_jobs(self) -> bool {
        matches!(self, Self::PredictionsIfLive | Self::LastTwoRuns)
    }

    /// A job's `prediction` and `priority_score`.
    pub fn learn(
        self,
        past: &History,
        stated: Option<Seconds>,
        cpus: MilliCpus,
    ) -> (Option<Prediction>, Option<f64>) {
        match self {
            Self::Walltimes => (None, None),
            Self::Predictions | Self::PredictionsIfLive => (past.predict(stated, cpus), None),
            Self::LastTwoRuns => {
                let capped = |mean: Seconds| stated.map_or(mean, |stated| stated.min(mean));
                (past.mean_of_last_two().map(capped).map(Prediction::exactly), None)
            }
            Self::Usage => (None, past.usage_score()),
        }
    }
}

/// The plugins that are loaded, beside the built-in policies.
#[derive(Clone, Default)]
pub struct Registry(BTreeMap<String, Arc<Plugin>>);

impl Registry {
    /// Adds a plugin. It may take the place of the bundled plugin, but of no other policy.
    pub fn add(&mut self, plugin: Arc<Plugin>) -> Result<(), PluginError> {
        let id = plugin.info().id.clone();
        if self.0.contains_key(&id) || built_in(&id).is_some() && id != thorq_uarp::Uarp.info().id {
            return Err(PluginError::IdTaken(id));
        }
        self.0.insert(id, plugin);
        Ok(())
    }

    /// The policy with this id.
    pub fn find(&self, id: &str) -> Option<Scheduler> {
        self.0.get(id).cloned().map(Scheduler::Plugin).or_else(|| built_in(id))
    }

    /// The ids of all policies, the built-in ones first.
    pub fn ids(&self) -> Vec<String> {
        let built_in = policies::ALL.iter().map(|(policy, _)| policy.info().id);
        built_in.filter(|id| !self.0.contains_key(id)).chain(self.0.keys().cloned()).collect()
    }
}

fn built_in(id: &str) -> Option<Scheduler> {
    let (policy, inputs) = policies::ALL.iter().find(|(policy, _)| policy.info().id == id)?;
    Some(Scheduler::BuiltIn(*policy, *inputs))
}
