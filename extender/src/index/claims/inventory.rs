//! How many devices of each kind the nodes have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::api::resource::v1::ResourceSliceSpec;
use thorq_crds::placement::NodeNames;
use thorq_crds::requests::Amounts;

use super::selectors::DeviceFilter;
use crate::records::{DeviceClass, Selectors};

/// Users' own selectors get so much of the planner's time between two of its steps. Those that it does not
/// cover are left to kube-scheduler.
const TIME_FOR_USERS_SELECTORS: Duration = Duration::from_millis(500);
/// What is known of the selectors is forgotten when there are more than this.
const MOST_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Inventory {
    classes: BTreeMap<Arc<str>, DeviceClass>,
    slices: BTreeMap<Arc<str>, ResourceSliceSpec>,
    matches: HashMap<Selectors, Matches>,
    /// By node, as of the last refresh.
    capacity: HashMap<Arc<str>, Amounts>,
    has_changed: bool,
    time_spent: Duration,
}

/// The devices that meet some selectors.
#[derive(Default)]
struct Matches {
    /// By the slice's name, the node of each such device in it. None for one that cannot be counted.
    in_slices: HashMap<Arc<str>, Vec<Option<Arc<str>>>>,
    /// None until it has been asked for since the last refresh.
    total: Option<Supply>,
}

/// How many devices of one kind each node has.
#[derive(Default)]
pub struct Supply {
    /// One of them can be shared, or is not on one node. So counts say nothing.
    pub is_uncountable: bool,
    by_node: BTreeMap<Arc<str>, i64>,
    /// By the least number of devices.
    nodes_with: HashMap<i64, NodeNames>,
}

impl Supply {
    /// The nodes that have at least `count`.
    pub fn nodes_with(&mut self, count: i64) -> NodeNames {
        let enough = self.by_node.iter().filter(|(_, has)| **has >= count).map(|(node, _)| node.clone());
        self.nodes_with.entry(count).or_insert_with(|| enough.collect()).clone()
    }

    /// The fewest on any node that has one.
    pub fn fewest(&self) -> i64 {
        self.by_node.values().copied().min().unwrap_or(1)
    }
}

impl Inventory {
    pub fn set_class(&mut self, name: Arc<str>, class: Option<DeviceClass>) {
        self.has_changed |= self.classes.remove(&name) != class;
        self.classes.extend(class.map(|class| (name, class)));
    }

    pub fn set_slice(&mut self, name: Arc<str>, slice: Option<ResourceSliceSpec>) {
        if self.slices.remove(&name) != slice {
            self.has_changed = true;
            self.matches.values_mut().for_each(|matches| drop(matches.in_slices.remove(&name)));
        }
        self.slices.extend(slice.map(|slice| (name, slice)));
    }

    /// Whether its answers will change at the next refresh.
    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    /// Takes in the changes since the last time, and says whether there were any.
    pub fn refresh(&mut self) -> bool {
        self.time_spent = Duration::ZERO;
        if !std::mem::take(&mut self.has_changed) {
            return false;
        }
        self.matches.values_mut().for_each(|matches| matches.total = None);
        let mut capacity = HashMap::<_, Amounts>::default();
        for DeviceClass { resource, selectors } in self.classes.clone().into_values() {
            let supply = self.count(selectors, None).filter(|supply| !supply.is_uncountable);
            for (node, &count) in supply.iter().flat_map(|supply| &supply.by_node) {
                let most = capacity.entry(node.clone()).or_default().entry(resource.clone()).or_default();
                *most = count.max(*most);
            }
        }
        self.capacity = capacity;
        true
    }

    /// False on a cluster that does not use DRA, or whose API for it thorq cannot read.
    pub fn is_in_use(&self) -> bool {
        !self.classes.is_empty()
    }

    /// The devices on `node`, by resource name.
    pub fn on(&self, node: &str) -> Option<&Amounts> {
        self.capacity.get(node)
    }

    /// The resource that the devices of `class` count as, unless they cannot be counted.
    pub fn resource_of(&mut self, class: &str) -> Option<String> {
        let Some(DeviceClass { resource, selectors }) = self.classes.get(class).cloned() else {
            return Some(DeviceClass::implicit_resource(class));
        };
        (!self.count(selectors, None)?.is_uncountable).then_some(resource)
    }

    /// The devices of `class` that meet a request's `own` selectors. None if that is not known.
    pub fn supply(&mut self, class: &str, own: &[String]) -> Option<&mut Supply> {
        let selectors = [&self.classes.get(class)?.selectors, own].concat();
        let time_left = TIME_FOR_USERS_SELECTORS.saturating_sub(self.time_spent);
        self.count(selectors, (!own.is_empty()).then_some(time_left))
    }

    fn count(&mut self, selectors: Selectors, time_limit: Option<Duration>) -> Option<&mut Supply> {
        if self.matches.len() >= MOST_REMEMBERED && !self.matches.contains_key(&selectors) {
            self.matches.retain(|known, _| self.classes.values().any(|class| class.selectors == *known));
        }
        let matches = self.matches.entry(selectors.clone()).or_default();
        if matches.total.is_none() && time_limit != Some(Duration::ZERO) {
            let (began, slices) = (Instant::now(), current_slices(&self.slices));
            let is_in_time = || time_limit.is_none_or(|limit| began.elapsed() < limit);
            matches.total =
                DeviceFilter::with(&selectors, |filter| matches.count(filter, &slices, is_in_time)).flatten();
            self.time_spent += time_limit.map_or(Duration::ZERO, |_| began.elapsed());
        }
        matches.total.as_mut()
    }
}

impl Matches {
    /// None if the time runs out. The slices that have been judged until then need not be again.
    fn count(
        &mut self,
        filter: &DeviceFilter,
        slices: &[(&Arc<str>, &ResourceSliceSpec)],
        is_in_time: impl Fn() -> bool,
    ) -> Option<Supply> {
        let mut supply = Supply::default();
        for &(name, slice) in slices {
            if !self.in_slices.contains_key(name) {
                self.in_slices.insert(name.clone(), nodes_of_matches(filter, slice, &is_in_time)?);
            }
            for node in &self.in_slices[name] {
                match node {
                    Some(node) => *supply.by_node.entry(node.clone()).or_default() += 1,
                    None => supply.is_uncountable = true,
                }
            }
        }
        Some(supply)
    }
}

fn nodes_of_matches(
    filter: &DeviceFilter,
    slice: &ResourceSliceSpec,
    is_in_time: impl Fn() -> bool,
) -> Option<Vec<Option<Arc<str>>>> {
    let (mut nodes, of_slice) = (Vec::new(), slice.node_name.as_deref().map(Arc::from));
    for device in slice.devices.iter().flatten() {
        if !is_in_time() {
            return None;
        }
        if filter.may_match(&slice.driver, device) {
            let node = of_slice.clone().or(device.node_name.as_deref().map(Arc::from));
            let can_be_shared = device.allow_multiple_allocations == Some(true);
            nodes.push(if can_be_shared { None } else { node });
        }
    }
    Some(nodes)
}

/// Of each of a driver's pools, the slices of the highest generation that is complete. While a driver writes a new
/// generation, its node so keeps the devices that it had.
fn current_slices(all: &BTreeMap<Arc<str>, ResourceSliceSpec>) -> Vec<(&Arc<str>, &ResourceSliceSpec)> {
    let mut generations = BTreeMap::<_, Vec<_>>::new();
    for (name, slice) in all {
        generations
            .entry((&slice.driver, &slice.pool.name, slice.pool.generation))
            .or_default()
            .push((name, slice));
    }
    generations.retain(|_, slices| slices.len() as i64 >= slices[0].1.pool.resource_slice_count);
    let by_pool: BTreeMap<_, _> =
        generations.into_iter().map(|((driver, pool, _), slices)| ((driver, pool), slices)).collect();
    by_pool.into_values().flatten().collect()
}
