//! What a queue does with a message that is acked, rejected or given back.

use super::latecomers::Latecomer;
use super::{QueueRules, Queues};
use crate::context::Context;
use crate::events::{LifeEvent, Reason};
use crate::ids::{ChannelId, ConsumerId, QueueId};
use crate::observe::hints::QueueMistake;
use crate::session::{Delivery, Outcome};
use crate::store::QueuedMessage;
use crate::time::Micros;
use crate::unrouted::DeadLetter;
use std::cmp::{Ordering, Reverse};

/// A message that has come back this often is in a loop.
const LOOP_RETURNS: u32 = 100;

impl Queues {
    /// Settles deliveries that have been taken from their channel. As in RabbitMQ, a queue takes back one consumer's
    /// messages at a time, in the order of their tags, and delivers in between.
    #[inline]
    pub fn settle_all(&mut self, channel: ChannelId, deliveries: &mut [Delivery], outcome: Outcome, cx: &mut Context) {
        let from_subscriptions = || deliveries.iter().filter(|it| !self.consumers[it.consumer].is_get()).count();
        cx.sessions[channel].limiter_mut().count_settled(from_subscriptions);
        if deliveries.len() > 1 {
            deliveries.sort_unstable_by(|a, b| self.settling_order(a, b));
        }
        if outcome == Outcome::Requeue {
            for same in deliveries.chunk_by(|a, b| a.consumer == b.consumer) {
                self.evict_all_due(self.consumers[same[0].consumer].queue, cx);
            }
        }
        let mut rest = &*deliveries;
        while let Some(&Delivery { consumer, .. }) = rest.first() {
            // Messages that go to the back of their queue do so one at a time.
            let is_lone = outcome == Outcome::Requeue && self.consumers[consumer].definition.kind().requeues_to_back();
            let count = if is_lone { 1 } else { rest.iter().take_while(|other| other.consumer == consumer).count() };
            let group = rest.split_off(..count).unwrap_or_default();
            group.iter().for_each(|&delivery| self.settle(delivery, outcome, cx));
            if let Some((queue, has_woken)) = self.after_settling(consumer, cx.now.monotonic)
                && (has_woken || outcome != Outcome::Ack)
            {
                self.serve_unless_overdrawn(queue, cx);
            }
        }
        self.resume_throttled(channel, cx);
    }

    /// By queue, then by consumer, and for one consumer by priority and then by tag.
    fn settling_order(&self, a: &Delivery, b: &Delivery) -> Ordering {
        let (first, second) = (&self.consumers[a.consumer], &self.consumers[b.consumer]);
        if a.consumer != b.consumer {
            return (first.queue, &first.tag, a.consumer).cmp(&(second.queue, &second.tag, b.consumer));
        }
        let place =
            |delivery: &Delivery| (Reverse(first.definition.kind().return_priority(&delivery.queued)), delivery.tag);
        place(a).cmp(&place(b))
    }

    /// Acks the channel's oldest deliveries for as long as they are one consumer's and have the tags from `tags`, which
    /// are used up. Whatever they make room for goes to that consumer, so its queue is served only at the end. False if
    /// not even the first tag is that of the oldest delivery.
    #[inline]
    pub fn ack_oldest(&mut self, channel: ChannelId, tags: &mut std::ops::Range<u64>, cx: &mut Context) -> bool {
        let mut consumer = None;
        while !tags.is_empty()
            && let Some(delivery) = cx.sessions[channel].unacked_mut().take_oldest(tags.start, consumer)
        {
            consumer = Some(delivery.consumer);
            tags.start += 1;
            self.settle(delivery, Outcome::Ack, cx);
        }
        if let Some((queue, true)) = consumer.and_then(|consumer| self.after_settling(consumer, cx.now.monotonic)) {
            self.serve(queue, cx);
        }
        consumer.is_some()
    }

    /// Takes back the unacked messages of a closed channel. The caller serves their queues.
    pub fn take_back_abandoned(&mut self, deliveries: &mut [Delivery], cx: &mut Context) {
        // This is the order in which a quorum queue takes them back. A classic one puts each in its old place anyway.
        deliveries.sort_unstable_by_key(|it| (self.consumers[it.consumer].is_get(), it.consumer, it.tag));
        for &delivery in &*deliveries {
            self.settle(delivery, Outcome::Abandon, cx);
            self.after_settling(delivery.consumer, cx.now.monotonic);
        }
    }

    #[inline(always)]
    fn settle(
        &mut self,
        Delivery { mut queued, consumer: consumer_id, .. }: Delivery,
        outcome: Outcome,
        cx: &mut Context,
    ) {
        if cx.observer.is_tracing() && outcome == Outcome::Ack {
            self.trace(LifeEvent::Acked, consumer_id, queued.entry, cx);
        }
        if self.trial.is_of(queued.entry.id) {
            self.end_trial(cx);
        }
        let consumer = &mut self.consumers[consumer_id];
        consumer.unacked -= 1;
        // A queue can be deleted while a consumer still has its messages.
        let exists = self.queues.get_mut(consumer.queue).is_some_and(|queue| {
            queue.unacked -= 1;
            queue.counts.acked += u64::from(outcome == Outcome::Ack);
            // An exclusive queue ends only after its connection's channels have given back their messages.
            queue.end() > cx.now.monotonic || (queue.definition.owner.is_some() && !queue.definition.auto_delete)
        });
        let (id, kind, source) = (consumer.queue, consumer.definition.kind(), &consumer.definition.container);
        if matches!(outcome, Outcome::Reject | Outcome::Abandon) && kind.counts_deliveries() {
            queued.failures = queued.failures.saturating_add(1);
        }
        let reason = match outcome {
            Outcome::Ack => return cx.store.remove_entry(queued.entry, source.account, cx.out),
            _ if !exists => Reason::QueueDeleted,
            Outcome::Reject => Reason::Rejected,
            _ if kind.delivery_limit().is_some_and(|limit| queued.returns >= limit) => Reason::DeliveryLimit,
            _ => return self.put_back(consumer_id, queued, outcome, cx),
        };
        if reason == Reason::DeliveryLimit {
            // If the broker restarts before the message has left, this count says that it must.
            cx.store.record_deliveries(QueuedMessage { returns: queued.returns + 1, ..queued }, false, cx.out);
        }
        let source = source.clone();
        self.evict(id, DeadLetter { queued, reason, died_at: cx.now.monotonic, source }, cx);
    }

    #[inline]
    fn put_back(&mut self, consumer_id: ConsumerId, mut queued: QueuedMessage, outcome: Outcome, cx: &mut Context) {
        let consumer = &self.consumers[consumer_id];
        let queue = &mut self.queues[consumer.queue];
        queued.returns = (queued.returns + 1).min(u32::MAX - 1);
        if queued.returns.is_multiple_of(LOOP_RETURNS) {
            let client = cx.sessions.get(consumer.channel).map(|channel| channel.address());
            let mistake = QueueMistake::RequeueLoop { returns: queued.returns };
            queue.hints.give(mistake, &queue.definition.container, client, cx.now.monotonic, cx.out);
        }
        let kind = queue.definition.kind();
        if kind.counts_deliveries() {
            cx.store.record_deliveries(queued, false, cx.out);
        }
        let place = kind.return_place(&queued, cx.store.next_id(), outcome == Outcome::Requeue);
        let latecomer = Latecomer { queued, place, came_at: cx.now.monotonic };
        if queue.keeps_out() {
            queue.latecomers.push_back(latecomer)
        } else {
            queue.admit(latecomer, cx.store)
        }
        if cx.observer.is_tracing() {
            self.trace(LifeEvent::Requeued, consumer_id, queued.entry, cx);
        }
    }

    /// Returns the consumer's queue if it exists, and whether that may now have someone to deliver to.
    #[inline]
    fn after_settling(&mut self, id: ConsumerId, now: Micros) -> Option<(QueueId, bool)> {
        let consumer = &mut self.consumers[id];
        let queue_id = consumer.queue;
        let woken = self.queues.get_mut(queue_id).map(|queue| {
            queue.offered_at = queue.offered_at.max(now);
            let was_full = consumer.is_subscribed && consumer.rank.is_none() && !consumer.is_throttled;
            if was_full {
                queue.round_robin.join(id, consumer);
            }
            (queue_id, was_full || queue.definition.settings.single_active)
        });
        self.detach_if_done(id);
        woken
    }

    /// A settlement begins that takes several calls. Until it ends the queue delivers nothing, so that its messages come
    /// again in the order in which they would have. The queue may be gone.
    pub fn begin_long_settlement(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(id) {
            queue.settling += 1;
            self.settling.insert(id);
        }
    }

    /// `began` is when the settlement was asked for.
    pub fn end_long_settlement(&mut self, id: QueueId, began: Micros, cx: &mut Context) {
        if let Some(queue) = self.queues.get_mut(id) {
            queue.settling -= 1;
            if queue.settling == 0 {
                self.settling.remove(&id);
            }
            queue.offered_at = queue.offered_at.max(began);
            self.resume_unless_overdrawn(id, cx);
        }
    }
}
