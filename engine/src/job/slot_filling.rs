//! Which of a job's waiting pods take which of its slots.
//!
//! A pod that takes a slot passes every waiting job, so it gets only the room that the policy booked.

use smallvec::SmallVec;
use thorq_policy::{Shape, ShapeId};

use super::Job;
use super::candidates::Unpicked;
use super::declared::Slots;
use super::pods::{NodeKey, PodsOnNode, WaitingPods};

/// How a job's waiting pods and its slots go together.
#[derive(Default)]
pub(crate) struct SlotFilling {
    /// The pods that fit a slot.
    pub in_slots: Vec<PodsInSlots>,
    /// The pods that have a right to a slot and cannot use it: its node has gone, or their controller
    /// has made them larger than it declared. Each gives that slot's room up, and queues for other room.
    pub displaced: Vec<PodsInSlots>,
    /// Some slots are on a node that has gone, is cordoned, or has been filled by another scheduler.
    pub has_lost_a_node: bool,
}

/// So many pods of one waiting set, beside the slots that are theirs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PodsInSlots {
    /// Their place in [`Pods::waiting`](super::Pods::waiting).
    pub waiting: usize,
    /// Their slots' place in [`Declaration::slots`](super::Declaration::slots).
    pub slots: usize,
    pub count: u32,
}

/// Whether a pod of the shape `asks` takes no more of a node than one of the shape `booked`.
fn fits_in(asks: &Shape, booked: &Shape) -> bool {
    // A host port or an anti-affinity term can take a whole node.
    let mut keeps_away = asks.exclusions.iter().filter(|exclusion| exclusion.repels);
    asks.requests.iter().zip(&booked.requests).all(|(asks, booked)| asks <= booked)
        && keeps_away.all(|own| booked.exclusions.iter().any(|each| each.repels && each.key == own.key))
}

impl Job {
    /// `may_use` says whether a pod of a shape may go on a node, and whether its slots there are still free.
    pub(crate) fn fill_slots(
        &self,
        shapes: &[Shape],
        may_use: impl Fn(ShapeId, NodeKey) -> bool,
    ) -> SlotFilling {
        let (slots, waiting) = (self.observed.slots(), &self.observed.pods.waiting);
        let mut empty: Vec<_> = slots.iter().map(|slots| slots.room.count).collect();
        let mut unseated: Vec<_> = waiting.iter().map(|pods| pods.count).collect();
        let mut pair_up = |goes_with: &dyn Fn(&WaitingPods, &PodsOnNode) -> bool| {
            let mut pairs = Vec::new();
            for (place, pods) in waiting.iter().enumerate() {
                let own_set = pods.membership.and_then(|member| member.set);
                for (nth, Slots { set, room }) in slots.iter().enumerate() {
                    let count = unseated[place].min(empty[nth]);
                    if count > 0 && own_set == Some(*set) && goes_with(pods, room) {
                        unseated[place] -= count;
                        empty[nth] -= count;
                        pairs.push(PodsInSlots { waiting: place, slots: nth, count });
                    }
                }
            }
            pairs
        };
        let fits = |pods: &WaitingPods, room: &PodsOnNode| {
            fits_in(&shapes[pods.terms.shape.0 as usize], &shapes[room.shape.0 as usize])
        };
        let in_slots = pair_up(&|pods, room| fits(pods, room) && may_use(pods.terms.shape, room.node));
        let displaced = pair_up(&|pods, room| fits(pods, room) || !pods.is_guest());
        let has_lost_a_node = slots.iter().any(|slots| !may_use(slots.room.shape, slots.room.node));
        SlotFilling { in_slots, displaced, has_lost_a_node }
    }
}

impl SlotFilling {
    /// The room that stays kept: all `slots` but those of the displaced pods.
    pub fn kept(&self, slots: &[Slots]) -> SmallVec<[PodsOnNode; 1]> {
        let mut kept: SmallVec<[_; 1]> = slots.iter().map(|slots| slots.room).collect();
        self.displaced.iter().for_each(|pods| kept[pods.slots].count -= pods.count);
        kept.retain(|room| room.count > 0);
        kept
    }

    /// Takes the pods that have slots out of `unpicked`, since they need no candidate.
    pub fn set_aside(&self, unpicked: &mut Unpicked) {
        self.in_slots.iter().for_each(|pods| unpicked.set_aside(pods.waiting, pods.count));
    }
}
