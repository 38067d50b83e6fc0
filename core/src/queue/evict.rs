//! Takes messages out of a queue because they have expired or the queue is too long.

use super::{Overflow, Queues};
use crate::container::Container;
use crate::context::Context;
use crate::events::Reason;
use crate::ids::{ContainerId, QueueId, RecordId};
use crate::observe::hints::QueueMistake;
use crate::store::{Entry, QueuedMessage};
use crate::time::{Micros, NEVER};
use crate::unrouted::{DeadLetter, MOST_ON_THEIR_WAY};
use std::sync::Arc;

impl Queues {
    /// Sends a message that has died to the dead-letter exchange, or drops it. Its queue may be gone.
    pub fn evict(&mut self, id: QueueId, letter: DeadLetter, cx: &mut Context) {
        if letter.source.dead_letter.is_some() && letter.reason != Reason::QueueDeleted && self.queues.get(id).is_some()
        {
            return cx.unrouted.push(letter, cx.store);
        }
        if letter.reason == Reason::DeliveryLimit {
            self.hint(id, QueueMistake::DroppedAtDeliveryLimit, cx);
        }
        cx.drops.add_one(letter.queued.entry, letter.source, letter.reason, cx.store);
    }

    fn evict_head(&mut self, id: QueueId, reason: Reason, cx: &mut Context) -> bool {
        let at = if reason == Reason::Expired { self.queues[id].ready.head_expires() } else { 0 };
        let Some(queued) = self.take_head(id, at, cx) else { return false };
        cx.budget.spend(0);
        let queue = &self.queues[id];
        self.evict(id, DeadLetter { queued, reason, died_at: queue.head_since, source: queue.container().clone() }, cx);
        true
    }

    /// Messages expire only at the head, as in RabbitMQ. Those whose TTL ends after their queue does go with the queue.
    #[inline(always)]
    pub(super) fn head_has_expired(&self, id: QueueId, cx: &Context) -> bool {
        let queue = &self.queues[id];
        let expires = queue.ready.head_expires();
        expires <= cx.now.monotonic && expires <= queue.end() && !queue.head_has_overtaken
    }

    /// Whether the head has expired, and nothing else was due to happen to it first. If it was alive when a consumer had
    /// room for it, or when the queue passed its limit, and the broker was too slow to act on that, then that counts.
    #[inline(always)]
    pub(super) fn head_must_expire(&mut self, id: QueueId, cx: &Context) -> bool {
        self.head_has_expired(id, cx) && {
            let (queue, expires) = (&self.queues[id], self.queues[id].ready.head_expires());
            let has_overflowed = queue.must_trim() && expires > queue.head_since.max(queue.offered_at);
            let was_offered = expires > queue.offered_at && self.has_taker(id, cx.sessions);
            !has_overflowed && (!was_offered || self.head_waits_for_trial(id, cx))
        }
    }

    /// False if the head is alive, or must wait.
    #[inline]
    pub(super) fn expire_head(&mut self, id: QueueId, cx: &mut Context) -> bool {
        self.head_has_expired(id, cx) && self.may_expire_more(id, cx) && self.evict_head(id, Reason::Expired, cx)
    }

    pub(super) fn may_expire_more(&mut self, id: QueueId, cx: &mut Context) -> bool {
        let (queue, container) = (&self.queues[id], ContainerId::Queue(id));
        if queue.definition.settings.dead_letter.is_none() {
            return !cx.observer.reports_drops() || self.head_is_loaded(id, cx);
        }
        // Dead letters wait for a queue that has a rule for arrivals to catch up. They could be its own, so it cannot stop.
        queue.definition.settings.has_arrival_rule()
            || !cx.unrouted.back_up_if_full(
                container,
                MOST_ON_THEIR_WAY,
                queue.subscribed > 0 || cx.schedule.has_waiters(container),
            )
    }

    /// The queue's expiry timer has fired.
    pub fn on_expiry(&mut self, id: QueueId, cx: &mut Context) {
        self.clear_due_expiry(id, cx);
        self.resume(id, cx);
    }

    /// Clears the expiry timer if it is due. From then on the TTL of a head that has overtaken counts too. The caller
    /// must go on to look at the head.
    pub(super) fn clear_due_expiry(&mut self, id: QueueId, cx: &mut Context) {
        let queue = &mut self.queues[id];
        if queue.expiry.at() <= cx.now.monotonic {
            if std::mem::take(&mut queue.head_has_overtaken) {
                queue.head_since = queue.head_since.max(queue.expiry.at());
            }
            self.set_expiry_timer(id, NEVER, cx);
        }
    }

    /// Takes out all that is due to leave the queue, up to its first page. It is for when something that cannot wait is
    /// about to get in ahead of those messages, or to change the rules for them. The queue may be gone.
    #[inline]
    pub fn evict_all_due(&mut self, id: QueueId, cx: &mut Context) {
        if self.queues.get(id).is_some_and(|queue| !queue.is_taking_back()) {
            self.evict_due_in_memory(id, cx);
            self.watch_head(id, cx);
            self.wake_waiters(id, cx);
        }
    }

    #[inline]
    pub(super) fn evict_due_in_memory(&mut self, id: QueueId, cx: &mut Context) {
        self.clear_due_expiry(id, cx);
        if std::mem::take(&mut self.queues[id].is_trimming) {
            while self.queues[id].must_trim() && self.evict_head(id, Reason::Maxlen, cx) {}
            self.queues[id].is_trimming = self.queues[id].must_trim();
        }
        while self.head_must_expire(id, cx) && self.evict_head(id, Reason::Expired, cx) {}
        self.queues[id].has_due_page = self.queues[id].is_trimming || self.head_must_expire(id, cx);
        self.queues[id].owes_deliveries &= self.queues[id].ready.len() > 0;
    }

    #[inline]
    pub(super) fn enforce_limits(&mut self, id: QueueId, cx: &mut Context) {
        let queue = &mut self.queues[id];
        queue.is_trimming = false;
        if queue.definition.settings.overflow == Overflow::DropHead {
            while self.queues[id].must_trim() && self.evict_head(id, Reason::Maxlen, cx) {
                if cx.budget.is_spent() && self.queues[id].must_trim() {
                    self.queues[id].is_trimming = true;
                    return self.postpone(id);
                }
            }
            // What is left to drop is in a page that is being read.
            self.queues[id].is_trimming = self.queues[id].must_trim();
        } else if queue.is_over_limit_with(0, 0) {
            queue.is_refusing = true;
            queue.overflows += 1;
        } else if queue.is_refusing && queue.is_well_under_limit() {
            queue.is_refusing = false;
        }
    }

    /// Makes sure that the queue is resumed when its head expires.
    #[inline]
    pub(super) fn watch_head(&mut self, id: QueueId, cx: &mut Context) {
        let queue = &self.queues[id];
        let expires = queue.ready.head_expires();
        if expires == NEVER && !queue.expiry.is_set() {
            return;
        }
        // It is resumed anyway in its turn, or when its head has been read, or when its dead letters have left.
        let needs_no_timer = expires == NEVER
            || queue.is_postponed
            || self.is_awaiting_read(id)
            || cx.unrouted.is_backed_up(ContainerId::Queue(id))
            || (queue.end() <= cx.now.monotonic && expires > queue.end());
        self.set_expiry_timer(id, if needs_no_timer { NEVER } else { expires }, cx);
    }

    /// A timer that is too early is left alone, since moving it for each delivery costs more than one idle firing.
    #[inline]
    pub(super) fn set_expiry_timer(&mut self, id: QueueId, expires: Micros, cx: &mut Context) {
        let queue = &mut self.queues[id];
        if (expires < queue.expiry.at() || expires == NEVER) && !queue.head_has_overtaken {
            cx.schedule.set(queue.expiry_timer(id), &mut queue.expiry, expires);
        }
    }

    /// Takes a ready message out, wherever it is, for a caller that moves it. The caller then resumes the queue.
    pub fn take_out(
        &mut self,
        id: QueueId,
        level: u8,
        entry: RecordId,
        cx: &mut Context,
    ) -> Option<(Entry, Arc<Container>)> {
        let queue = &mut self.queues[id];
        queue.head_has_overtaken &= queue.ready.head().is_some_and(|head| head.id != entry);
        queue.head_since = queue.head_since.max(cx.now.monotonic);
        let QueuedMessage { mut entry, .. } = queue.ready.remove(level, entry, cx.store)?;
        cx.store.take_read(&mut entry);
        Some((entry, queue.container().clone()))
    }
}
