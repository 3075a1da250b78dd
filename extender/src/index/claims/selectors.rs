//! Judges devices by CEL selectors, as kube-scheduler would.

use std::collections::HashMap;

use cel::{Context, Program, Value};
use k8s_openapi::api::resource::v1::{Device, DeviceAttribute};
use kube_cel::KubeCelExt;

/// Parsing recurses deeply, and a user may nest an expression as far as the API server allows.
const STACK_BYTES: usize = 256 << 20;

/// Some selectors, ready to be run.
pub struct DeviceFilter {
    /// Those that could be compiled.
    programs: Vec<Program>,
    functions: Context<'static>,
    to_quantity: Program,
    to_version: Program,
}

impl DeviceFilter {
    /// Does `work` with a filter of `selectors`, on a thread that has the stack for it. None if that fails.
    pub fn with<T: Send>(selectors: &[String], work: impl FnOnce(&Self) -> T + Send) -> Option<T> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, || work(&Self::new(selectors))).ok()?.join().ok()
        })
    }

    fn new(selectors: &[String]) -> Self {
        let own = |source| Program::compile(source).expect("the expression is valid");
        Self {
            programs: selectors.iter().filter_map(|source| Program::compile(source).ok()).collect(),
            functions: Context::default().with_all(),
            to_quantity: own("quantity(text)"),
            to_version: own("semver(text)"),
        }
    }

    /// A selector that fails here may well work in kube-scheduler, so only a plain `false` rules a device out.
    pub fn may_match(&self, driver: &str, device: &Device) -> bool {
        if self.programs.is_empty() {
            return true;
        }
        let mut scope = self.functions.new_inner_scope();
        scope.add_variable_from_value("device", self.describe(driver, device));
        self.programs.iter().all(|program| !matches!(program.execute(&scope), Ok(Value::Bool(false))))
    }

    /// The variable `device`.
    fn describe(&self, driver: &str, device: &Device) -> HashMap<&'static str, Value> {
        let attributes =
            device.attributes.iter().flatten().map(|(name, value)| (name, self.attribute(value)));
        let capacity = device
            .capacity
            .iter()
            .flatten()
            .map(|(name, each)| (name, self.convert(&self.to_quantity, &each.value.0)));
        HashMap::from([
            ("driver", driver.into()),
            ("allowMultipleAllocations", Value::Bool(device.allow_multiple_allocations == Some(true))),
            ("attributes", by_domain(driver, attributes)),
            ("capacity", by_domain(driver, capacity)),
        ])
    }

    fn attribute(&self, attribute: &DeviceAttribute) -> Option<Value> {
        let version = || self.convert(&self.to_version, attribute.version.as_ref()?);
        let plain = attribute.bool.map(Value::Bool).or(attribute.int.map(Value::Int));
        plain.or(attribute.string.as_deref().map(Value::from)).or_else(version)
    }

    fn convert(&self, conversion: &Program, text: &str) -> Option<Value> {
        let mut scope = self.functions.new_inner_scope();
        scope.add_variable_from_value("text", text);
        conversion.execute(&scope).ok()
    }
}

/// A name with no domain before a `/` is in the driver's.
fn by_domain<'a>(driver: &'a str, named: impl Iterator<Item = (&'a String, Option<Value>)>) -> Value {
    let mut domains = HashMap::from([(driver, HashMap::new())]);
    for (name, value) in named {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().extend(value.map(|value| (name, value)));
    }
    domains.into()
}
