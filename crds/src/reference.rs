//! The manual's reference of every field, from the CRDs' schemas.

use serde_json::Value;

/// Kubernetes' own types, whose fields its reference has.
const KUBERNETES_OWN: [&str; 4] = ["conditions", "nodeSelector", "podSelector", "tolerations"];

/// The text of `docs/reference/resources.md`.
pub fn page() -> String {
    let mut page = String::from(
        "# Resource reference\n\n<!-- Generated from crds/src/resources by `make crds`. Do not edit. -->\n\n\
         All are in `thorq.dev/v1alpha1`. `kubectl explain thorqueue.spec` shows the same text, and \
         [Queues and pools](../administrators/queues.md) has examples and conditions.\n",
    );
    for crd in crate::manifests::crds() {
        let (spec, schema) = (&crd["spec"], &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        let scope = if spec["scope"] == "Cluster" { "Cluster-scoped" } else { "Namespaced" };
        page += &format!(
            "\n## {}\n\n{} {scope}.\n\n",
            text(&spec["names"]["kind"]),
            text(&schema["description"])
        );
        page += "| field | type | default | meaning |\n|---|---|---|---|\n";
        for part in ["spec", "status"] {
            add_fields(part, &schema["properties"][part], &mut page);
        }
    }
    page
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}

fn add_fields(path: &str, parent: &Value, page: &mut String) {
    for (name, field) in parent["properties"].as_object().into_iter().flatten() {
        let is_required =
            parent["required"].as_array().is_some_and(|names| names.iter().any(|each| each == name));
        let default = match &field["default"] {
            _ if path.starts_with("status") => String::new(),
            _ if is_required => "required".into(),
            Value::Null | Value::Object(_) | Value::Array(_) => String::new(),
            value => format!("`{}`", value.to_string().trim_matches('"')),
        };
        *page +=
            &format!("| `{path}.{name}` | {} | {default} | {} |\n", kind(field), text(&field["description"]));
        if !KUBERNETES_OWN.contains(&name.as_str()) {
            add_fields(&format!("{path}.{name}"), field, page);
            add_fields(&format!("{path}.{name}[]"), &field["items"], page);
        }
    }
}

fn kind(field: &Value) -> String {
    let choices = field["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let choices: Vec<_> = choices.map(|choice| format!("`{choice}`")).collect();
    match field["type"].as_str() {
        _ if !choices.is_empty() => choices.join(", "),
        _ if field["x-kubernetes-int-or-string"] == true => "quantity".into(),
        _ if field["format"] == "date-time" => "time".into(),
        _ if field["additionalProperties"].is_object() => {
            format!("map of {}", kind(&field["additionalProperties"]))
        }
        Some("array") => format!("list of {}", kind(&field["items"])),
        Some(plain) => plain.into(),
        None => "quantity".into(),
    }
}
