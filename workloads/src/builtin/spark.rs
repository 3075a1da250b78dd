//! SparkApplication, whose pods are described by Spark's own settings.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Affinity, Container, PodTemplateSpec, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;
use serde_json::Value;
use thorq_crds::requests::{CPU, MEMORY};
use thorq_crds::selector::Labels;

use crate::templates::{check_quantities, read, read_count};
use crate::{FieldPath, SPARK_ROLE, Template, Unqueueable};

/// Spark's defaults. Sizes are in MiB, as Spark counts them.
const MEMORY_MIB: u64 = 1024;
const LEAST_OVERHEAD_MIB: u64 = 384;
const JVM_OVERHEAD: f64 = 0.1;
const PYTHON_AND_R_OVERHEAD: f64 = 0.4;

/// The parts of `spec.driver` or `spec.executor` that are as in a pod.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodFields {
    template: PodTemplateSpec,
    labels: Labels,
    annotations: Labels,
    node_selector: Labels,
    tolerations: Vec<Toleration>,
    affinity: Option<Affinity>,
    sidecars: Vec<Container>,
    init_containers: Vec<Container>,
    gpu: Option<Gpu>,
}

#[derive(Deserialize)]
struct Gpu {
    name: String,
    quantity: u32,
}

pub fn add_templates(object: &Value, templates: &mut Vec<Template>) -> Result<(), Unqueueable> {
    let [driver, executor] = ["driver", "executor"].map(|name| Role { object, name });
    templates.push(Template { count: 1, is_helper: true, ..driver.template()? });
    let replicas = Some((executor.field().join("instances"), 1));
    templates.push(Template { count: executor.count()?, is_later: true, replicas, ..executor.template()? });
    Ok(())
}

/// The driver or the executors of one application.
struct Role<'a> {
    object: &'a Value,
    name: &'static str,
}

/// A setting's text, and where it is written.
struct Setting {
    text: String,
    field: String,
}

impl Setting {
    fn parsed<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Unqueueable> {
        parse(self.text.trim())
            .ok_or_else(|| Unqueueable::new(&self.field, format!("{:?} is not {expected}", self.text)))
    }
}

impl Role<'_> {
    fn field(&self) -> FieldPath {
        FieldPath::new(format!("spec.{}", self.name))
    }

    fn typed(&self, field: FieldPath) -> Option<Setting> {
        let value = field.get(self.object)?;
        Some(Setting {
            text: value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            field: field.to_string(),
        })
    }

    fn conf(&self, key: &str) -> Option<Setting> {
        let text = self.object["spec"]["sparkConf"][key].as_str()?.into();
        Some(Setting { text, field: format!("spec.sparkConf[{key}]") })
    }

    /// The role's field of this name, or else Spark's setting of the same name.
    fn setting(&self, name: &str) -> Option<Setting> {
        self.typed(self.field().join(name)).or_else(|| self.conf(&format!("spark.{}.{name}", self.name)))
    }

    /// How many executors it starts with.
    fn count(&self) -> Result<u32, Unqueueable> {
        let whole = |setting: Setting| setting.parsed("a whole number", |text| text.parse::<u32>().ok());
        let mut count = self.setting("instances").map(whole).transpose()?;
        let dynamic = FieldPath::new("spec.dynamicAllocation");
        let enabled =
            self.typed(dynamic.join("enabled")).or_else(|| self.conf("spark.dynamicAllocation.enabled"));
        if enabled.is_none_or(|enabled| enabled.text != "true") {
            return Ok(count.unwrap_or(1));
        }
        for name in ["initialExecutors", "minExecutors"] {
            let in_conf = self.conf(&format!("spark.dynamicAllocation.{name}")).map(whole).transpose()?;
            count = count.max(read_count(self.object, &dynamic.join(name))?.or(in_conf));
        }
        Ok(count.unwrap_or(0))
    }

    fn template(&self) -> Result<Template, Unqueueable> {
        let own: PodFields = read(self.object, &self.field())?.unwrap_or_default();
        let (mut metadata, mut spec) =
            (own.template.metadata.unwrap_or_default(), own.template.spec.unwrap_or_default());
        metadata.labels.get_or_insert_default().extend(own.labels);
        metadata.annotations.get_or_insert_default().extend(own.annotations);
        let of_both: Labels = read(self.object, &FieldPath::new("spec.nodeSelector"))?.unwrap_or_default();
        spec.node_selector.get_or_insert_default().extend(of_both.into_iter().chain(own.node_selector));
        spec.tolerations.get_or_insert_default().extend(own.tolerations);
        spec.affinity = own.affinity.or(spec.affinity);
        spec.init_containers.get_or_insert_default().extend(own.init_containers);

        let name = format!("spark-kubernetes-{}", self.name);
        let place = spec.containers.iter().position(|container| container.name == name).unwrap_or(0);
        let mut work =
            if spec.containers.is_empty() { Container::default() } else { spec.containers.remove(place) };
        let resources = work.resources.get_or_insert_default();
        let memory = Quantity(format!("{}Mi", self.memory_mib()?));
        let cores = self.typed(self.field().join("coreRequest"));
        let cores = cores.or_else(|| self.conf(&format!("spark.kubernetes.{}.request.cores", self.name)));
        let cores = Quantity(cores.or_else(|| self.setting("cores")).map_or("1".into(), |cores| cores.text));
        resources
            .requests
            .get_or_insert_default()
            .extend([(CPU.into(), cores), (MEMORY.into(), memory.clone())]);
        let limits: &mut BTreeMap<_, _> = resources.limits.get_or_insert_default();
        limits.insert(MEMORY.into(), memory);
        limits.extend(
            self.typed(self.field().join("coreLimit")).map(|limit| (CPU.into(), Quantity(limit.text))),
        );
        limits.extend(own.gpu.map(|gpu| (gpu.name, Quantity(gpu.quantity.to_string()))));
        spec.containers.insert(0, Container { name, ..work });
        spec.containers.extend(own.sidecars);
        check_quantities(&spec, &self.field())?;

        // An edit of a SparkApplication's spec runs it again, so thorq writes no labels there.
        let known_by = Some([(SPARK_ROLE.into(), self.name.into())].into());
        Ok(Template {
            name: self.name.into(),
            metadata,
            spec,
            field: self.field(),
            known_by,
            ..Template::default()
        })
    }

    /// What one pod asks for: the JVM's heap, and all that Spark adds to that.
    fn memory_mib(&self) -> Result<u64, Unqueueable> {
        let size = |setting: Option<Setting>| {
            setting
                .map(|setting| setting.parsed("a size as Spark reads it, such as 512m or 4g", mebibytes))
                .transpose()
        };
        let language = self.object["spec"]["type"].as_str().unwrap_or_default();
        let usual_factor =
            if ["Python", "R"].contains(&language) { PYTHON_AND_R_OVERHEAD } else { JVM_OVERHEAD };
        let factor = (self.conf(&format!("spark.{}.memoryOverheadFactor", self.name)))
            .or_else(|| self.conf("spark.kubernetes.memoryOverheadFactor"))
            .or_else(|| self.typed(FieldPath::new("spec.memoryOverheadFactor")))
            .map(|factor| factor.parsed("a number, such as 0.1", |text| text.parse::<f64>().ok()))
            .transpose()?;
        let heap = size(self.setting("memory"))?.unwrap_or(MEMORY_MIB);
        let least =
            size(self.conf(&format!("spark.{}.minMemoryOverhead", self.name)))?.unwrap_or(LEAST_OVERHEAD_MIB);
        let by_factor = (factor.unwrap_or(usual_factor) * heap as f64) as u64;
        let mut parts =
            vec![Some(heap), size(self.setting("memoryOverhead"))?.or(Some(by_factor.max(least)))];
        if self.name == "executor"
            && self.conf("spark.memory.offHeap.enabled").is_some_and(|on| on.text == "true")
        {
            parts.push(size(self.conf("spark.memory.offHeap.size"))?);
        }
        if self.name == "executor" && language == "Python" {
            parts.push(size(self.conf("spark.executor.pyspark.memory"))?);
        }
        Ok(parts.into_iter().flatten().fold(0, u64::saturating_add))
    }
}

/// Spark's sizes are whole and binary, and a bare number is in MiB.
fn mebibytes(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit {
        "b" => 0,
        "k" | "kb" => 10,
        "" | "m" | "mb" => 20,
        "g" | "gb" => 30,
        "t" | "tb" => 40,
        _ => return None,
    };
    Some(digits.parse::<u64>().ok()?.checked_mul(1 << shift)? >> 20)
}
