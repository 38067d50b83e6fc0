//! Messages that come back to a queue, or would overtake by their priority, while it is still reading others that were
//! due to leave it.
//!
//! Only the head expires or is dropped. So a message that went to the head at once would be dropped in their place, or
//! would keep them from expiring.

use super::{Queue, Queues};
use crate::context::Context;
use crate::ids::QueueId;
use crate::store::{QueuedMessage, Store};
use crate::time::{Micros, Time};

#[derive(Clone, Copy)]
pub(super) struct Latecomer {
    pub queued: QueuedMessage,
    /// Its level and its position there.
    pub place: (u8, u64),
    pub came_at: Micros,
}

impl Queue {
    /// Whether messages are on their way back to it. Meanwhile it delivers nothing.
    #[inline]
    pub(super) fn is_taking_back(&self) -> bool {
        self.settling > 0 || !self.latecomers.is_empty()
    }

    /// Whether a message that would get ahead of others must be a latecomer. The caller has
    /// [evicted what is due](Queues::evict_all_due).
    #[inline]
    pub(super) fn keeps_out(&self) -> bool {
        self.has_due_page || !self.latecomers.is_empty()
    }

    #[inline]
    pub(super) fn admit(&mut self, Latecomer { queued, place, came_at }: Latecomer, store: &mut Store) {
        let size = store.body_size(&queued.entry);
        if queued.returns == 0 {
            return self.ready.push(queued.entry, place.0, size);
        }
        self.ready.put_back(queued, place, size);
        store.note_requeue();
        (self.head_since, self.head_has_overtaken) = (self.head_since.max(came_at), false);
    }
}

impl Queues {
    /// Evicts what was due before each latecomer, and then lets that in. False if some must go on waiting.
    #[cold]
    pub(super) fn admit_latecomers(&mut self, id: QueueId, cx: &mut Context) -> bool {
        let (now, mut last_came_at) = (cx.now, None);
        while let Some(&next) = self.queues[id].latecomers.front() {
            cx.now = Time { monotonic: next.came_at, ..now };
            let (entry, is_fresh) = (next.queued.entry.id, next.queued.returns == 0);
            // Messages that came back together get in together.
            if last_came_at.replace(next.came_at) != Some(next.came_at) || is_fresh {
                if self.head_must_expire(id, cx) && !self.may_expire_more(id, cx) {
                    break;
                }
                self.evict_due_in_memory(id, cx);
                if self.queues[id].has_due_page {
                    break;
                }
            }
            // Messages that have come since then were never ahead of it.
            let may_overtake = is_fresh && self.queues[id].ready.head().is_some_and(|head| head.id < entry);
            if may_overtake {
                self.set_expiry_timer(id, self.queues[id].ready.head_expires(), cx);
            }
            self.queues[id].latecomers.pop_front();
            self.queues[id].admit(next, cx.store);
            if may_overtake {
                self.queues[id].note_overtaking(entry);
            }
        }
        cx.now = now;
        self.queues[id].latecomers.is_empty()
    }
}
