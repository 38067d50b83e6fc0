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

    #[inline]
    pub(super) fn admit(&mut self, Latecomer { queued, place, came_at }: Latecomer, store: &Store) {
        self.ready.put_back(queued, place, store.body_size(&queued.entry));
        if queued.returns > 0 {
            (self.head_since, self.head_has_overtaken) = (self.head_since.max(came_at), false);
        } else {
            self.note_overtaking(queued.entry.id);
        }
    }
}

impl Queues {
    /// The caller has [evicted what is due](Self::evict_all_due), as far as that was in memory.
    #[inline]
    pub(super) fn take_back(&mut self, id: QueueId, latecomer: Latecomer, cx: &mut Context) {
        if self.keeps_out(id, cx) {
            self.queues[id].latecomers.push_back(latecomer);
        } else {
            self.queues[id].admit(latecomer, cx.store);
        }
    }

    /// Whether a message that would get ahead of others must be a latecomer.
    #[inline]
    pub(super) fn keeps_out(&mut self, id: QueueId, cx: &Context) -> bool {
        !self.queues[id].latecomers.is_empty() || self.has_due_page(id, cx)
    }

    #[inline]
    fn has_due_page(&mut self, id: QueueId, cx: &Context) -> bool {
        let queue = &self.queues[id];
        queue.ready.on_disk() > 0
            && queue.ready.head_page().is_some()
            && (queue.is_trimming || self.head_must_expire(id, cx))
    }

    /// Evicts what was due before each latecomer, and then lets that in. False if some must go on waiting.
    #[cold]
    pub(super) fn admit_latecomers(&mut self, id: QueueId, cx: &mut Context) -> bool {
        let (now, mut last_came_at) = (cx.now, None);
        while let Some(&next) = self.queues[id].latecomers.front() {
            cx.now = Time { monotonic: next.came_at, ..now };
            if last_came_at.replace(next.came_at) != Some(next.came_at) {
                if self.head_must_expire(id, cx) && !self.may_expire_more(id, cx) {
                    break;
                }
                self.evict_due_in_memory(id, cx);
                if self.has_due_page(id, cx) {
                    break;
                }
            }
            self.set_expiry_timer(id, self.queues[id].ready.head_expires(), cx);
            self.queues[id].latecomers.pop_front();
            self.queues[id].admit(next, cx.store);
        }
        cx.now = now;
        self.queues[id].latecomers.is_empty()
    }
}
