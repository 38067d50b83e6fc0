//! Ack, nack, reject and recover, and the transactions that defer them.

use crate::broker::{Broker, Out};
use crate::channel::Mode;
use crate::consume::{Consumer, ConsumerId};
use crate::hints::LOOP_RETURNS;
use crate::queue::{QueueId, Taken};
use crate::sorted::sort_by_key;
use crate::unacked::Delivery;
use crate::{ChannelId, Error, LifeEvent, Reason, refusal};
use leveret_codec::method::TxRollbackOk;
use std::cmp::Reverse;
use std::ops::Range;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Ack,
    Requeue,
    Reject,
    /// Its channel closed.
    Abandon,
}

impl Outcome {
    pub fn refused(requeue: bool) -> Self {
        if requeue { Self::Requeue } else { Self::Reject }
    }
}

impl Broker {
    #[inline]
    pub(crate) fn settle(
        &mut self,
        id: ChannelId,
        tag: u64,
        multiple: bool,
        mut outcome: Outcome,
        out: Out,
    ) -> Result<(), Error> {
        let unacked = &mut self.channels[id].unacked;
        // Taking them is the only step that can fail, so a bad tag changes nothing.
        let (mut one, mut many);
        let taken = if multiple {
            many = unacked.take_up_to(tag);
            many.as_deref_mut()
        } else {
            one = unacked.take(tag);
            one.as_mut().map(std::slice::from_mut)
        };
        let Some(deliveries) = taken else {
            self.explain_unknown_tag(id, tag, out);
            return Err(refusal!(PreconditionFailed, "unknown delivery tag {tag}"));
        };
        if self.faults.lost_acks > 0 && outcome == Outcome::Ack {
            self.faults.lost_acks -= 1;
            outcome = Outcome::Requeue;
        }
        match &mut self.channels[id].mode {
            Mode::Transactional(transaction) => match transaction.settlements.last_mut() {
                Some((last, earlier)) if *last == outcome => earlier.extend_from_slice(deliveries),
                _ => transaction.settlements.push((outcome, deliveries.to_vec())),
            },
            _ => self.finish_all(id, deliveries, outcome, out),
        }
        Ok(())
    }

    /// While the acks are one consumer's, whatever they make room for goes to that consumer, so its queue need not be
    /// served in between.
    pub(crate) fn ack_run(&mut self, id: ChannelId, mut tags: Range<u64>, out: Out) -> Result<(), Error> {
        let channel = &self.channels[id];
        let is_simple =
            channel.window.limit == 0 && self.faults.lost_acks == 0 && !matches!(channel.mode, Mode::Transactional(_));
        while !tags.is_empty() {
            let mut run = None;
            while is_simple
                && !tags.is_empty()
                && let Some(delivery) = self.channels[id].unacked.take_oldest(tags.start, run)
            {
                run = Some(delivery.consumer);
                tags.start += 1;
                self.finish(delivery, Outcome::Ack, out);
            }
            match run.map(|consumer| self.after_settling(consumer)) {
                Some(Some((queue, true))) => self.serve(queue, out),
                Some(_) => {}
                None => self.settle(id, tags.next().unwrap_or_default(), false, Outcome::Ack, out)?,
            }
        }
        Ok(())
    }

    pub(crate) fn recover(&mut self, id: ChannelId, requeue: bool, out: Out) -> Result<(), Error> {
        if !requeue {
            return Err(refusal!(NotImplemented, "requeue=false"));
        }
        let mut deliveries = self.channels[id].unacked.take_up_to(0).unwrap_or_default();
        self.finish_all(id, &mut deliveries, Outcome::Requeue, out);
        Ok(())
    }

    /// As in RabbitMQ, a queue takes back one consumer's messages at a time, in the order of their tags, and delivers
    /// in between.
    #[inline]
    fn finish_all(&mut self, id: ChannelId, deliveries: &mut [Delivery], outcome: Outcome, out: Out) {
        let window = &mut self.channels[id].window;
        if window.limit != 0 && window.used != 0 {
            window.used -= deliveries.iter().filter(|held| !self.consumers[held.consumer].is_get()).count() as i64;
        }
        if deliveries.len() > 1 {
            sort_by_key(deliveries, |delivery| {
                let consumer = &self.consumers[delivery.consumer];
                let priority = if consumer.definition.is_quorum() { 0 } else { delivery.taken.level };
                (consumer.queue, &consumer.tag, delivery.consumer, Reverse(priority), delivery.tag)
            });
        }
        let mut rest = &*deliveries;
        while let Some(&Delivery { consumer, .. }) = rest.first() {
            let definition = &self.consumers[consumer].definition;
            // What goes to the back of a quorum queue goes one message at a time.
            let is_lone =
                outcome == Outcome::Requeue && definition.is_quorum() && definition.settings.delivery_limit == u32::MAX;
            let count = if is_lone { 1 } else { rest.iter().take_while(|other| other.consumer == consumer).count() };
            let group = rest.split_off(..count).unwrap_or_default();
            group.iter().for_each(|&delivery| self.finish(delivery, outcome, out));
            if let Some((queue, has_woken)) = self.after_settling(consumer)
                && (has_woken || outcome != Outcome::Ack)
            {
                self.serve_unless_spent(queue, out);
            }
        }
        self.resume_throttled(id, out);
    }

    #[inline]
    pub(crate) fn finish(
        &mut self,
        Delivery { mut taken, consumer: holder, .. }: Delivery,
        outcome: Outcome,
        out: Out,
    ) {
        if self.is_tracing && outcome == Outcome::Ack {
            self.trace_delivery(LifeEvent::Acked, holder, taken.entry, out);
        }
        let consumer = &mut self.consumers[holder];
        consumer.held -= 1;
        let id = consumer.queue;
        // A queue can be deleted while a consumer still holds its messages.
        let exists = self.queues.get_mut(id).is_some_and(|queue| {
            queue.unacked -= 1;
            queue.counts.acked += u64::from(outcome == Outcome::Ack);
            true
        });
        if matches!(outcome, Outcome::Reject | Outcome::Abandon) && consumer.definition.is_quorum() {
            taken.failures = taken.failures.saturating_add(1);
        }
        let reason = match outcome {
            Outcome::Ack => return self.retire(taken.entry, out),
            _ if !exists => Reason::QueueDeleted,
            Outcome::Reject => Reason::Rejected,
            _ if taken.returns >= consumer.definition.settings.delivery_limit => Reason::DeliveryLimit,
            _ => return self.put_back(holder, taken, outcome, out),
        };
        let definition = consumer.definition.clone();
        self.evict(id, definition, taken, reason);
    }

    fn put_back(&mut self, holder: ConsumerId, mut taken: Taken, outcome: Outcome, out: Out) {
        let Consumer { queue: id, channel, .. } = self.consumers[holder];
        taken.returns = (taken.returns + 1).min(u32::MAX - 1);
        if taken.returns.is_multiple_of(LOOP_RETURNS) {
            self.explain_loop(id, channel, taken.returns, out);
        }
        if self.is_tracing {
            self.trace_delivery(LifeEvent::Requeued, holder, taken.entry, out);
        }
        let serial = self.next_serial();
        let queue = &mut self.queues[id];
        // With no limit to end it, a message that is always requeued would otherwise hold up the rest for ever.
        let to_back = outcome == Outcome::Requeue && queue.definition.settings.delivery_limit == u32::MAX;
        queue.head_has_jumped = false;
        queue.ready.put_back(taken, self.messages.body_size(taken.entry.body), serial, to_back);
    }

    /// Returns the consumer's queue if it exists, and whether that may now have someone to deliver to.
    #[inline]
    pub(crate) fn after_settling(&mut self, id: ConsumerId) -> Option<(QueueId, bool)> {
        let consumer = &mut self.consumers[id];
        let queue_id = consumer.queue;
        let woken = self.queues.get_mut(queue_id).map(|queue| {
            let was_full = consumer.is_subscribed && consumer.rank.is_none() && !consumer.is_throttled;
            if was_full {
                queue.rota.join(id, consumer);
            }
            (queue_id, was_full || queue.definition.settings.single_active)
        });
        self.detach_if_done(id);
        woken
    }

    pub(crate) fn commit(&mut self, id: ChannelId, out: Out) -> Result<(), Error> {
        let transaction = self.channels[id].take_transaction()?;
        let (mut all_accepted, first_exit) = (true, self.exits.len());
        for routed in transaction.publishes {
            all_accepted &= self.distribute(id, routed.message, routed.publish, &routed.targets, out).accepted;
        }
        for (outcome, mut deliveries) in transaction.settlements {
            self.finish_all(id, &mut deliveries, outcome, out);
        }
        if !all_accepted {
            return Err(refusal!(PreconditionFailed, "partial tx completion"));
        }
        self.reply_to_commit(id, first_exit, out);
        Ok(())
    }

    pub(crate) fn rollback(&mut self, id: ChannelId) -> Result<TxRollbackOk, Error> {
        let channel = &mut self.channels[id];
        let transaction = channel.take_transaction()?;
        transaction.publishes.iter().for_each(|routed| self.messages.release(routed.message, &mut self.spare_buffers));
        // Backwards, so that what was taken from the front goes back at the front.
        let settled = transaction.settlements.into_iter().flat_map(|(_, deliveries)| deliveries);
        settled.rev().for_each(|delivery| channel.unacked.restore(delivery));
        Ok(TxRollbackOk {})
    }
}
