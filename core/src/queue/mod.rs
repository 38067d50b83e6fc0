//! Queues and their consumers. Every rule about what a queue does with a message is in this part.
//!
//! A rule that differs between the types of queue is a method of [`QueueRules`]. The other files each have one step in
//! a message's way through any queue: `enqueue`, `deliver`, `settle` and `evict`.

mod arguments;
mod audit;
mod consumers;
mod definition;
mod deliver;
mod enqueue;
mod evict;
mod kind;
mod latecomers;
mod lease;
mod level;
mod paging;
mod parked;
mod progress;
mod ready;
mod returned;
mod round_robin;
mod send;
mod settings;
mod settle;
mod stall;
mod state;
mod trial;

pub(crate) use arguments::{check_queue_arguments, type_of};
pub(crate) use definition::{Definition, NewQueue};
pub use kind::QueueType;
pub(crate) use kind::{Kind, QueueRules};
pub(crate) use settings::{Overflow, Settings};
pub use state::Counts;
pub(crate) use state::Queue;

use crate::context::Context;
use crate::drops::LateReply;
use crate::events::Reason;
use crate::ids::{Arena, ConsumerId, ContainerId, IdMap, QueueId, RecordId};
use crate::observe::hints::QueueMistake;
use crate::schedule::Timer;
use crate::store::Entry;
use crate::time::NEVER;
use consumers::Consumer;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Index;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Queues {
    queues: Arena<QueueId, Queue>,
    consumers: Arena<ConsumerId, Consumer>,
    /// The queues that have work left from a call whose budget ran out, in turn.
    postponed: VecDeque<QueueId>,
    /// The queues whose first message is being read from disk.
    awaiting_read: BTreeSet<QueueId>,
    /// The messages and pages that queues wait for, so that a read wakes only its own queue.
    awaited: IdMap<RecordId, QueueId>,
    /// The queues to which a long settlement may be bringing messages back.
    settling: BTreeSet<QueueId>,
    /// The queues that have ended and are not deleted yet.
    ending: BTreeSet<QueueId>,
    trial: trial::Trial,
}

impl Queues {
    pub fn create(&mut self, new: NewQueue, cx: &mut Context) -> QueueId {
        let account = cx.store.accounts_mut().open();
        self.queues.insert_with(|id| Queue::new(Definition::new(id, account, new)))
    }

    #[inline]
    pub fn get(&self, id: QueueId) -> Option<&Queue> {
        self.queues.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        self.queues.iter()
    }

    /// Empties a queue at once, and leaves the counting of its messages to later calls.
    pub fn drop_ready(&mut self, id: QueueId, reason: Reason, reply: Option<LateReply>, cx: &mut Context) {
        if let Some(reply) = &reply {
            cx.sessions[reply.channel].set_owes_reply(true);
        }
        let queue = &mut self.queues[id];
        queue.head_has_overtaken = false;
        std::mem::take(&mut queue.latecomers).into_iter().for_each(|latecomer| queue.admit(latecomer, cx.store));
        cx.drops.add_many(queue.ready.take_all(), queue.container().clone(), reason, reply, cx.store);
    }

    /// Deletes a queue and drops its messages, with those in `unrouted`, which had died in it. The messages that are
    /// unacked stay their channels' to settle.
    pub fn remove(&mut self, id: QueueId, unrouted: Vec<Entry>, reply: Option<LateReply>, cx: &mut Context) {
        let mut dead: VecDeque<_> = self.queues[id].parked.clear(id, cx.schedule).collect();
        dead.extend(unrouted);
        if !dead.is_empty() {
            cx.drops.add_many(dead, self.queues[id].container().clone(), Reason::QueueDeleted, None, cx.store);
        }
        self.drop_ready(id, Reason::QueueDeleted, reply, cx);
        self.ending.remove(&id);
        self.settling.remove(&id);
        self.awaiting_read.remove(&id);
        let mut queue = self.queues.remove(id).expect("a live queue");
        cx.schedule.set(queue.expiry_timer(id), &mut queue.expiry, NEVER);
        cx.schedule.set(Timer::Lease(id), &mut queue.lease, NEVER);
        queue.stall_watch.stop(id, cx.schedule);
        cx.store.accounts_mut().close(queue.container().account);
        cx.wake_waiters(ContainerId::Queue(id), |_, _| true);
    }

    /// A new TTL is for the messages that come from now on, and a new timeout for the consumers that do. The caller must
    /// first have [evicted what is due](Self::evict_all_due), since that goes by the old settings.
    pub fn change_settings(&mut self, id: QueueId, settings: Settings, cx: &mut Context) {
        let queue = &mut self.queues[id];
        cx.schedule.set(queue.expiry_timer(id), &mut queue.expiry, NEVER);
        (queue.head_has_overtaken, queue.head_since) = (false, cx.now.monotonic);
        queue.definition = Arc::new(queue.definition.with_settings(settings));
        for &consumer in &queue.attached {
            self.consumers[consumer].definition = queue.definition.clone();
        }
        self.renew_lease(id, cx);
        self.resume(id, cx);
    }

    /// Tells the broker's owner of a likely mistake, unless the queue is gone or has said so lately.
    pub fn hint(&mut self, id: QueueId, mistake: QueueMistake, cx: &mut Context) {
        if let Some(Queue { hints, definition, .. }) = self.queues.get_mut(id) {
            hints.give(mistake, &definition.container, None, cx.now.monotonic, cx.out);
        }
    }
}

impl Index<QueueId> for Queues {
    type Output = Queue;

    #[inline]
    fn index(&self, id: QueueId) -> &Queue {
        &self.queues[id]
    }
}
