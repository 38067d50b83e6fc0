//! The invariants of queues and consumers.

use super::Queues;
use super::level::Item;
use crate::error::{Error, ensure};
use crate::ids::ContainerId;
use crate::session::{Delivery, Sessions};
use crate::store::Store;
use crate::time::Micros;
use crate::unrouted::Unrouted;
use std::collections::BTreeMap;

impl Queues {
    /// `deliveries` is every unacked delivery in the broker.
    pub fn audit_consumers(&self, deliveries: &[Delivery], sessions: &Sessions) -> Result<(), Error> {
        let mut unacked = BTreeMap::new();
        deliveries.iter().for_each(|delivery| *unacked.entry(delivery.consumer).or_insert(0) += 1);
        for (id, consumer) in self.consumers.iter() {
            ensure(unacked.remove(&id).unwrap_or(0) == consumer.unacked, "a consumer counts its unacked messages")?;
            ensure(consumer.is_subscribed || consumer.unacked > 0, "a finished consumer is forgotten")?;
            let channel = sessions.get(consumer.channel);
            let is_listed = channel.is_some_and(|channel| channel.consumer(consumer.tag.as_ref()) == Some(id));
            ensure(is_listed == consumer.is_subscribed, "a channel lists exactly its subscribers")?;
            let is_attached = self.queues.get(consumer.queue).map(|queue| queue.attached.contains(&id));
            ensure(is_attached.unwrap_or(!consumer.is_subscribed), "a queue lists its consumers")?;
            let is_stuck =
                consumer.is_subscribed && consumer.has_room() && consumer.rank.is_none() && !consumer.is_throttled;
            ensure(!is_stuck, "a consumer with room is in the round robin")?;
            let is_stopped = channel.is_some_and(|it| it.limiter().is_paused() || it.limiter().is_full());
            ensure(!consumer.is_throttled || is_stopped, "only a stopped channel throttles")?;
        }
        ensure(unacked.is_empty(), "a delivery has a consumer")
    }

    pub fn audit_queues(
        &self,
        now: Micros,
        store: &Store,
        unrouted: &Unrouted,
        sessions: &Sessions,
    ) -> Result<(), Error> {
        for (id, queue) in self.queues.iter() {
            let length = queue.ready.items().fold((0, 0), |(len, bytes), item| match item {
                Item::Message(queued) => (len + 1, bytes + u64::from(store.body_size(&queued.entry))),
                Item::Page(page) => (len + page.len, bytes + page.bytes),
            });
            ensure(length == (queue.ready.len(), queue.ready.bytes()), "queue length")?;
            let loaded = queue
                .ready
                .items()
                .filter_map(Item::message)
                .filter(|queued| queued.entry.body.handle().is_some())
                .count() as u32;
            ensure(loaded + queue.ready.on_disk() == queue.ready.len(), "a queue counts its messages on disk")?;
            let consumers = || queue.attached.iter().map(|&id| &self.consumers[id]);
            ensure(consumers().map(|consumer| consumer.unacked).sum::<u32>() == queue.unacked, "unacked count")?;
            let subscribed = consumers().filter(|consumer| consumer.is_subscribed).count();
            ensure(subscribed == queue.subscribed as usize, "consumer count")?;
            let is_behind = queue.is_postponed
                || queue.settling > 0
                || self.is_awaiting_read(id)
                || unrouted.is_backed_up(ContainerId::Queue(id));
            ensure(is_behind || !queue.must_trim(), "length limit")?;
            if let Some(head) = queue.ready.head().filter(|_| !is_behind && queue.end() > now) {
                ensure(queue.expiry.at() <= head.expires || queue.head_has_overtaken, "the head's expiry has a timer")?;
                let may_wait = queue.definition.settings.single_active || self.trial.is_delaying(id);
                ensure(may_wait || queue.round_robin.len() == 0, "nothing waits while a consumer has room")?;
            }
            let owner = queue.definition.owner.filter(|_| queue.ended_at().is_none());
            ensure(owner.is_none_or(|id| sessions.connection(id).is_some()), "a closed connection owns nothing")?;
        }
        Ok(())
    }

    pub fn timer_count(&self) -> usize {
        let deadlines =
            self.queues.values().flat_map(|it| [it.expiry, it.lease, it.parked.retry(), it.stall_watch.check()]);
        deadlines.filter(|deadline| deadline.is_set()).count() + usize::from(self.trial.is_running())
    }
}
