//! Parts of schemas that cannot be derived.

use schemars::{Schema, SchemaGenerator, json_schema};

const ABOVE_ZERO: &str = r"^\+?([0-9]*[1-9][0-9]*(\.[0-9]*)?|[0-9]*\.[0-9]*[1-9][0-9]*)";

/// A quantity of CPU. It has no type, because `int-or-string` would refuse `cpus: 0.5`.
pub fn cpus(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-preserve-unknown-fields": true,
        "pattern": format!("{ABOVE_ZERO}[mk]?$"),
        "minimum": 0,
        "exclusiveMinimum": true,
        "maxItems": 0,
        "maxProperties": 0,
    })
}

pub fn bytes(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "pattern": format!("{ABOVE_ZERO}([KMGTPE]i|[kMGTPE]|[eE][0-9]+)?$"),
        "minimum": 1,
        "maxLength": 32,
    })
}

/// An amount of any resource, from zero. It has no type, for the same reason as [`cpus`].
pub fn amount(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-preserve-unknown-fields": true,
        "pattern": r"^\+?([0-9]{1,15}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGT]i|[mkMGT])?$",
        "minimum": 0,
        "maximum": 1e15,
        "maxItems": 0,
        "maxProperties": 0,
    })
}

pub fn quota_resource(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 317,
        "x-kubernetes-validations": [{
            "rule": "self.matches('^(cpu|memory|ephemeral-storage|pods|compute-units|hugepages-.+|.+/.+)$') && !self.matches('^(requests|limits)[.]')",
            "message": format!("must be {}", super::QUOTA_RESOURCES),
        }],
    })
}

pub fn period(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["Day", "Week", "Month"]})
}

pub fn counts(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 32,
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "pattern": "^[1-9][0-9]*([KMGT]i|[kMGT])?$",
            "minimum": 1,
        },
        "x-kubernetes-validations": [{
            "rule": "self.all(name, name.contains('/') || name.startsWith('hugepages-'))",
            "message": "only extended resources, such as nvidia.com/gpu, go here; use cpus, memory and tempDisk for the others",
        }],
    })
}

pub fn walltime(_: &mut SchemaGenerator) -> Schema {
    length_of_time("a walltime above zero", "[1-9]")
}

pub fn time(_: &mut SchemaGenerator) -> Schema {
    length_of_time("a time above zero", "[1-9]")
}

pub fn time_from_zero(_: &mut SchemaGenerator) -> Schema {
    length_of_time("a time", "[0-9]")
}

pub fn wait_as(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["Pods", "Suspended"]})
}

/// `digit` is a pattern that some character must match.
fn length_of_time(what: &str, digit: &str) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 32,
        "x-kubernetes-validations": [{
            "rule": format!("self.matches('{digit}') && self.matches('^(([0-9]+d)?([0-9]+([.][0-9]+)?[hms])*|[0-9]+:[0-5][0-9]:[0-5][0-9]|[0-9]+-[0-9]+(:[0-5][0-9]){{0,2}})$')"),
            "message": format!("must be {what}, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00"),
        }],
    })
}

/// CEL for the seconds in a time. Its `duration` knows neither days nor colons.
fn seconds(field: &str) -> String {
    "(X.contains('-') ? int(X.split('-')[0]) * 86400 + duration(X.replace('-', 'ns').replace(':', 'h', 1).replace(':', 'm', 1) \
         + (!X.contains(':') ? 'h' : X.indexOf(':') == X.lastIndexOf(':') ? 'm' : 's')).getSeconds() \
         : X.contains(':') ? duration(X.replace(':', 'h', 1).replace(':', 'm', 1) + 's').getSeconds() \
         : X.contains('d') ? int(X.split('d')[0]) * 86400 + duration(X.replace('d', 'ns')).getSeconds() \
         : duration(X).getSeconds())"
            .replace('X', field)
}

pub fn every_longer_than_duration() -> String {
    format!("!has(self.every) || {} < {}", seconds("self.duration"), seconds("self.every"))
}

pub fn default_within_max() -> String {
    format!("!has(self.default) || !has(self.max) || {} <= {}", seconds("self.default"), seconds("self.max"))
}

pub fn priority(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": thorq_policy::Priority::ALL})
}
