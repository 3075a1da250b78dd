//! Gives a pod the terms and the labels of its Job or workload, whatever its template says.

use k8s_openapi::api::core::v1::Pod;
use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::requests::{self, quantity};

use super::belonging::Belonging;
use super::demand::Demand;
use super::mutate::size_pod;
use super::stamps::{clean, mark};
use super::submission::{Submission, endless_owner};
use super::{Refusal, Review, Webhook};

impl Webhook {
    pub(super) fn inherit(
        &self,
        belonging: &Belonging,
        pod: &mut Pod,
        review: &mut Review,
    ) -> Result<Admission, Refusal> {
        let mut admission = belonging.admission();
        if belonging.part.is_some() {
            self.size_part(belonging, pod, &mut admission, review)?;
        }
        let (meta, task) = (&mut pod.metadata, &belonging.task);
        let own_labels = meta.labels.clone().unwrap_or_default();
        clean(meta);
        let labels = meta.labels.get_or_insert_default();
        // The queue label is not lifted from the template, and by now decides nothing.
        labels.retain(|key, _| key == label::QUEUE || !label::OF_USERS.contains(&key.as_str()));
        labels.extend(task.labels.iter().map(|(key, value)| (key.to_string(), value.clone())));
        meta.set_label(label::PRIORITY, self.cache.read().priority(task, review.now).as_str());
        mark_membership(meta, belonging);
        if endless_owner(meta).is_some() {
            // A ReplicaSet may select its pods by any of the labels that it gave them.
            meta.labels.get_or_insert_default().extend(own_labels);
        }
        mark(meta, &admission);
        Ok(admission)
    }

    /// Completes the `admission` of a workload's pod. The pod need not be as its set declared, so its
    /// queue must take it as it is.
    fn size_part(
        &self,
        belonging: &Belonging,
        pod: &Pod,
        admission: &mut Admission,
        review: &mut Review,
    ) -> Result<(), Refusal> {
        let (Some(part), Some(submission)) = (&belonging.part, Submission::of_pod(&pod.metadata, &pod.spec))
        else {
            return Ok(());
        };
        let sets = belonging.task.pod_sets();
        let set = sets.iter().find(|set| Some(&set.name) == part.pod_set.as_ref()).cloned();
        if let Some(own_part) = &mut admission.part {
            own_part.minor = set.as_ref().is_some_and(|set| set.is_minor(&sets, &admission.queue));
        }
        let declared = submission
            .pod
            .containers
            .iter()
            .find(|each| set.as_ref().is_some_and(|set| set.container == each.name));
        let container = declared.map_or_else(|| submission.work_container(), Ok)?;
        let mut demand = Demand::of_pod(&submission, container, set.as_ref().is_some_and(|set| set.sized))?;
        if set.as_ref().is_some_and(|set| !set.sized) {
            demand = demand.keeping_its_size();
        }
        (admission.container, admission.sized) = (container.name.clone(), demand.is_sized());
        if let Some(own_queue) = set.as_ref().and_then(|set| set.queue.clone()) {
            let of_workload = std::mem::replace(&mut admission.queue, own_queue).name;
            admission.part.get_or_insert_default().queue_of_workload = Some(of_workload);
        }
        demand.check(&admission.queue, &self.cache.read().declared.catalog, review)?;
        if part.guest {
            // If it finds no slot, it queues from now and not from its workload's submission.
            admission.submitted = review.now;
            review.warnings.extend(set.and_then(|set| larger_than_declared(&submission, admission, &set)));
        }
        Ok(())
    }
}

fn mark_membership(pod: &mut ObjectMeta, belonging: &Belonging) {
    let pod_set = belonging.part.as_ref().and_then(|part| part.pod_set.as_ref());
    for (key, value) in [(label::PART_OF, belonging.task.part_of.as_ref()), (label::POD_SET, pod_set)] {
        value.into_iter().for_each(|value| pod.set_label(key, value));
    }
}

fn larger_than_declared(pod: &Submission, admission: &Admission, set: &PodSet) -> Option<String> {
    let mut spec = pod.pod.clone();
    if admission.sized {
        size_pod(&mut spec, &admission.container, &admission.queue);
    }
    let declared = |resource: &str| set.requests.get(resource).copied().unwrap_or(0);
    let (resource, asked) =
        requests::of_pod(&spec).into_iter().find(|(resource, asked)| *asked > declared(resource))?;
    Some(format!(
        "the pod asks for {} {resource}, and pod set {} has room for {} each, so it queues singly; \
         correct the workload's template, or the driver's annotation {}",
        quantity(&resource, asked),
        set.name,
        quantity(&resource, declared(&resource)),
        annotation::EXECUTORS
    ))
}
