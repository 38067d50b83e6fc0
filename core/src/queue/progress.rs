//! Queues that are behind: those whose budget ran out or that wait for the disk, and how far each has got.

use super::Queues;
use crate::context::Context;
use crate::ids::{ContainerId, QueueId, RecordId};
use crate::schedule::{Need, Obstacle};
use crate::time::Micros;
use crate::unrouted::Unrouted;

impl Queues {
    /// Leaves the rest of a queue's work to a later call.
    pub fn postpone(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if queue.ready.len() > 0 && !std::mem::replace(&mut queue.is_postponed, true) {
            self.postponed.push_back(id);
        }
    }

    #[inline]
    pub fn has_postponed(&self) -> bool {
        !self.postponed.is_empty()
    }

    /// Gives each postponed queue one turn, for as long as the budget lasts.
    pub fn resume_postponed(&mut self, cx: &mut Context) {
        for _ in 0..self.postponed.len() {
            let Some(id) = (!cx.budget.is_spent()).then(|| self.postponed.pop_front()).flatten() else { return };
            if let Some(queue) = self.queues.get_mut(id) {
                queue.is_postponed = false;
                self.resume(id, cx);
            }
        }
    }

    /// The queues that are postponed, wait for a read, or are taking messages back. Some may be gone.
    pub fn behind(&self) -> impl Iterator<Item = QueueId> {
        self.awaiting_read.iter().chain(&self.postponed).chain(&self.settling).copied()
    }

    /// Whether something died in the queue by this time, or was due to, and is not routed yet.
    fn has_unrouted(&self, id: QueueId, time: Micros, unrouted: &Unrouted) -> bool {
        let queue = &self.queues[id];
        unrouted.first(ContainerId::Queue(id)).is_some_and(|first| first.died_at <= time)
            || queue.is_taking_back()
            || queue.must_trim()
            || queue.next_expiry() <= time.min(queue.end())
            // Expired messages may lie behind those that it has yet to deliver.
            || (queue.owes_deliveries && queue.offered_at <= time && queue.ready.has_expiring())
    }

    /// A queue that is gone meets every need.
    pub fn meets(&self, id: QueueId, need: Need, now: Micros, unrouted: &Unrouted) -> bool {
        let Some(queue) = self.queues.get(id) else { return true };
        let has_head = || {
            !queue.is_taking_back()
                && !queue.must_trim()
                && queue.next_expiry() > now.min(queue.end())
                && !self.is_awaiting_read(id)
        };
        match need {
            Need::Settled => !queue.is_taking_back(),
            Need::Head => has_head(),
            Need::Delivered(last) => {
                (!queue.is_postponed && has_head())
                    || (!queue.is_taking_back() && queue.ready.head().is_none_or(|head| head.id > last))
            }
            Need::Routed(time) => !self.has_unrouted(id, time, unrouted),
            Need::Gone => queue.end() > now,
        }
    }

    /// Tries to bring a queue up to date before a message arrives. A queue that is behind has messages that should have
    /// left. The new one must not overflow it because of them, nor miss the consumer that is its only chance.
    pub fn obstacle_to_arrival(&mut self, id: QueueId, cx: &mut Context) -> Option<Obstacle> {
        let need = Need::Delivered(RecordId::MAX);
        if !self.meets(id, need, cx.now.monotonic, cx.unrouted) {
            self.resume(id, cx);
        }
        (!self.meets(id, need, cx.now.monotonic, cx.unrouted)).then_some((ContainerId::Queue(id), need))
    }

    /// Called whenever a queue has made progress.
    #[inline]
    pub fn wake_waiters(&self, id: QueueId, cx: &mut Context) {
        if cx.schedule.has_waiters(ContainerId::Queue(id)) {
            cx.wake_waiters(ContainerId::Queue(id), |cx, need| self.meets(id, need, cx.now.monotonic, cx.unrouted));
        }
    }
}
