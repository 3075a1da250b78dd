//! Reads a task's holds, dependencies and dates, when it is created and when they are edited.

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::controls::{Change, Controls, Hold, Switches};
use thorq_crds::dependency::Dependency;
use thorq_crds::names::{Meta, annotation, to_stamp};
use thorq_crds::task::Task;
use thorq_runtime::event::Notice;
use thorq_runtime::write::{Kind, Target};

use super::submission::Submission;
use super::update::keep_annotation;
use super::{Refusal, Review, Webhook};

/// A task as it was before an edit.
pub struct BeforeEdit<'a> {
    pub kind: Kind,
    pub old: &'a ObjectMeta,
    pub admission: &'a Admission,
    pub has_ended: bool,
}

impl<'a> BeforeEdit<'a> {
    pub fn new(kind: Kind, old: &'a ObjectMeta, admission: &'a Admission, task: &Task) -> Self {
        Self { kind, old, admission, has_ended: task.ending.is_some() }
    }

    /// Whether `new` differs in this annotation.
    pub fn changes(&self, key: &str, new: &ObjectMeta) -> bool {
        new.annotation(key) != self.old.annotation(key)
    }
}

fn hold_of(text: Option<&str>) -> Result<Option<Hold>, Refusal> {
    let Some(text) = text else { return Ok(None) };
    Hold::named(text).ok_or_else(|| Refusal(format!("{}: {text:?} is not {}", annotation::HOLD, Hold::WORDS)))
}

fn date_of(text: Option<&str>, now: Timestamp) -> Result<Option<Timestamp>, Refusal> {
    let Some(text) = text else { return Ok(None) };
    let to_the_second = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
    let date = text.trim().parse().and_then(|date: Timestamp| date.round(to_the_second));
    date.map(Some).map_err(|_| {
        let key = annotation::NOT_BEFORE;
        Refusal(format!("{key}: {text:?} is not a time with its zone, such as {now:.0}"))
    })
}

impl Webhook {
    fn dependencies(&self, text: Option<&str>) -> Result<Vec<Dependency>, Refusal> {
        let kind_named = |word: &str| match Kind::named(word, self.kinds).map(Kind::name_and_group) {
            Some((kind, group)) => Ok((kind.into(), group.into())),
            None => {
                let words: Vec<_> =
                    Kind::of_tasks(self.kinds).map(|kind| kind.to_string().to_lowercase()).collect();
                Err(words.join(", "))
            }
        };
        Dependency::parse_all(text.unwrap_or_default(), kind_named)
            .map_err(|problem| Refusal(format!("{}: {problem}", annotation::AFTER)))
    }

    /// The hold, the dependencies and the date that a new task asks for.
    pub(super) fn controls_of(&self, job: &Submission, review: &Review) -> Result<Controls, Refusal> {
        let mut controls = Controls {
            not_before: date_of(job.annotation(annotation::NOT_BEFORE), review.now)?,
            after: self.dependencies(job.annotation(annotation::AFTER))?,
            ..Controls::default()
        };
        let switches = Switches { hold: hold_of(job.annotation(annotation::HOLD))?, requeue: None };
        controls.switch(switches, review.now, Some(&review.user), review.now);
        Ok(controls)
    }

    /// The number of the task's run that is on, if one is.
    pub(super) fn present_run(&self, task: &BeforeEdit, review: &Review) -> Option<u32> {
        let cache = self.cache.read();
        cache.present_run(cache.record(&(task.kind, review.key.clone()))?)
    }

    /// Stamps `meta` with what its edit changes, and with the `changes` of its terms.
    pub(super) fn edit_controls(
        &self,
        task: &BeforeEdit,
        meta: &mut ObjectMeta,
        changes: Vec<Change>,
        review: &mut Review,
    ) -> Result<(), Refusal> {
        let stamped = Controls::of(task.old);
        let (mut controls, submitted) = (stamped.clone(), task.admission.submitted);
        changes.into_iter().for_each(|change| controls.note(change, Some(&review.user), review.now));
        let present_run = self.present_run(task, review);
        if task.changes(annotation::HOLD, meta) {
            hold_of(meta.annotation(annotation::HOLD))?;
        }
        if task.changes(annotation::REQUEUE, meta) {
            check_requeue(task, meta, present_run, review)?;
        }
        // What the operator has yet to stamp was not this user's doing.
        controls.switch(Switches::of(task.old), submitted, None, review.now);
        controls.switch(Switches::of(meta), submitted, Some(&review.user), review.now);
        self.edit_prerequisites(task, meta, &mut controls, present_run.is_some(), review)?;
        keep_annotation(annotation::CONTROLS, meta, task.old);
        if controls != stamped && !task.has_ended {
            meta.set_annotation(annotation::CONTROLS, to_stamp(&controls));
        }
        Ok(())
    }

    fn edit_prerequisites(
        &self,
        task: &BeforeEdit,
        meta: &ObjectMeta,
        controls: &mut Controls,
        is_running: bool,
        review: &Review,
    ) -> Result<(), Refusal> {
        let rank_so_far = match controls.has_prerequisites(review.now) {
            true => review.now,
            false => controls.rank_time(task.admission.submitted),
        };
        for key in
            [annotation::AFTER, annotation::NOT_BEFORE].into_iter().filter(|key| task.changes(key, meta))
        {
            let value = meta.annotation(key);
            Refusal::unless(value.is_none() || !(is_running || task.has_ended), || {
                format!("{} has started, so {key} can no longer be set", review.key.name)
            })?;
            if key == annotation::NOT_BEFORE {
                controls.not_before = date_of(value, review.now)?;
            } else {
                let decided = |new: Dependency| {
                    let is_same =
                        |old: &&Dependency| Dependency { outcome: old.outcome, ..new.clone() } == **old;
                    controls.after.iter().find(is_same).cloned().unwrap_or(new)
                };
                controls.after = self.dependencies(value)?.into_iter().map(decided).collect();
            }
            controls.ranks_from = Some(rank_so_far);
            let change = Change::Annotation(key.into(), value.map(|value| format!("{value:.200}")));
            controls.note(change, Some(&review.user), review.now);
        }
        Ok(())
    }

    /// Tells who has deleted a task that had not ended. It cannot be stamped, so the event is published from here.
    pub(super) async fn announce_deletion(&self, kind: Kind, meta: &ObjectMeta, review: &Review) {
        let target = Target::new(kind, meta);
        let subject = (kind, target.key.clone());
        let has_ended = self.cache.read().record(&subject).is_some_and(|task| !task.is_unfinished_task());
        if review.is_dry_run || has_ended || Admission::of(meta).is_none_or(|own| own.job_uid.is_some()) {
            return;
        }
        let notice =
            Notice::new(&target, "Cancelled", "", format!("Deleted by {}, before it had ended", review.user));
        if let Err(error) = notice.publish(&self.client, "thorq-operator").await {
            tracing::warn!(name = %target.key, reason = notice.reason, %error, "cannot write an event");
        }
    }
}

/// A number that is not the present run's is dropped, or it would stop a later run.
fn check_requeue(
    task: &BeforeEdit,
    meta: &mut ObjectMeta,
    present_run: Option<u32>,
    review: &mut Review,
) -> Result<(), Refusal> {
    let (key, name) = (annotation::REQUEUE, &review.key.name);
    let Some(text) = meta.annotation(key) else { return Ok(()) };
    let Some(asked) = Switches::of(meta).requeue.filter(|&run| run > 0) else {
        let example = present_run.unwrap_or(1);
        return Err(Refusal(format!("{key}: {text:?} is not the number of a run, such as \"{example}\"")));
    };
    Refusal::unless(task.kind.suspend_field().is_some(), || {
        format!(
            "a {} cannot be suspended, so it cannot be requeued; delete it, and submit it again",
            task.kind
        )
    })?;
    Refusal::unless(!task.has_ended, || {
        format!("{name} has finished, so it cannot be requeued; submit it again")
    })?;
    if present_run != Some(asked) {
        let present =
            present_run.map_or("it is not running".into(), |run| format!("its present run is {run}"));
        review.warnings.push(format!("run {asked} of {name} is not stopped: {present}"));
        keep_annotation(key, meta, task.old);
    }
    Ok(())
}
