//! Judges a job for each of its fallback queues.

use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::catalog::Catalog;
use thorq_crds::fallback::{Fallback, MOST_FALLBACKS};
use thorq_crds::names::{AUTO, Meta, annotation, label, to_stamp};

use super::admit::admit_to;
use super::demand::too_long;
use super::submission::Submission;
use super::{Refusal, Review};

/// The queues that `job` names, in their order.
pub fn named_by<'a>(job: &Submission<'a>) -> impl Iterator<Item = &'a str> {
    let list = job.annotation(annotation::FALLBACK_QUEUES).unwrap_or_default();
    list.split(',').map(str::trim).filter(|name| !name.is_empty())
}

/// The terms that `job`, which has the terms `own`, would have in each of them.
pub fn judge(
    job: &Submission,
    own: &Admission,
    catalog: &Catalog,
    review: &Review,
) -> Result<Vec<Fallback>, Refusal> {
    let refusal = |problem: &str| Refusal(format!("{}: {problem}", annotation::FALLBACK_QUEUES));
    if named_by(job).nth(MOST_FALLBACKS).is_some() {
        return Err(refusal(&format!("name at most {MOST_FALLBACKS} queues")));
    }
    let mut all = Vec::<Fallback>::new();
    for name in named_by(job) {
        if name == AUTO {
            return Err(refusal("name each queue; thorq does not choose one here"));
        } else if !job.can_be_suspended {
            return Err(refusal("only what can be suspended can move, such as a Job"));
        } else if name == own.queue.name || all.iter().any(|known| known.admission.queue.name == name) {
            continue;
        }
        let terms = admit_to(Some(name), job, catalog, review).map_err(|Refusal(problem)| {
            refusal(&problem.replace(&format!("set the label {} to", label::QUEUE), "use"))
        })?;
        let Some(pod_sets) = terms.pod_sets.filter(|sets| !sets.is_empty()) else {
            return Err(refusal(
                "a job's pods must be known from its own spec, which those of a labelled gang or a TrainJob are not; \
                 remove the annotation, and move the job by its queue label",
            ));
        };
        if own.elastic && terms.admission.queue.max_pods() != own.queue.max_pods() {
            let pods = own.queue.max_pods();
            return Err(refusal(&format!(
                "queue {name} would change the job's size, as it is elastic; name queues of {pods} pods"
            )));
        }
        all.push(Fallback { admission: terms.admission, pod_sets });
    }
    Ok(all)
}

/// Gives each fallback the walltime that the job now states in its terms `own`, or else that queue's default.
pub fn follow_walltime(all: &mut [Fallback], own: &Admission, catalog: &Catalog, review: &mut Review) {
    for Fallback { admission, .. } in all {
        let queue = catalog.queues.get(&admission.queue.name).and_then(|entry| entry.verdict.as_ref().ok());
        let default = queue.map_or(own.walltime_sec, |terms| terms.default_walltime);
        admission.walltime_sec = own.stated_walltime().unwrap_or(default);
        (admission.walltime_stated, admission.walltime_edit) = (own.walltime_stated, own.walltime_edit);
        if let Some(problem) = too_long(own.stated_walltime(), &admission.queue) {
            review.warnings.push(format!("it will not fall back there: {problem}"));
        }
    }
}

pub fn stamp(all: &[Fallback], meta: &mut ObjectMeta) {
    if all.is_empty() {
        meta.remove_annotation(annotation::FALLBACKS);
    } else {
        meta.set_annotation(annotation::FALLBACKS, to_stamp(&all));
    }
}
