//! Sends a message to the consumer that has been chosen for it.

use super::{QueueRules, Queues};
use crate::context::{Context, subject};
use crate::events::{Durable, Envelope, Event, Fact, LifeEvent, Step};
use crate::ids::ConsumerId;
use crate::session::Delivery;
use crate::store::{Entry, QueuedMessage};
use leveret_codec::Content;
use leveret_codec::method::{BasicDeliver, BasicGetOk};

/// What delivering a message adds to its cost in a call's [budget](crate::budget).
const DELIVERY_COST: usize = 64;

impl Queues {
    /// Counts a message against a consumer's prefetch. [`send`](Self::send) must follow in the same call.
    #[inline(always)]
    pub(super) fn assign(&mut self, id: ConsumerId, queued: QueuedMessage, cx: &mut Context) {
        let consumer = &mut self.consumers[id];
        consumer.unacked += u32::from(!consumer.no_ack);
        if cx.store.is_suspect(queued.entry.id) && !consumer.no_ack {
            self.trial.start(consumer.queue, queued, cx);
        }
        cx.budget.spend(cx.store.body_size(&queued.entry) as usize + DELIVERY_COST);
    }

    #[inline]
    pub(super) fn send(&mut self, id: ConsumerId, mut queued: QueuedMessage, cx: &mut Context) {
        if cx.observer.is_tracing() {
            self.trace(LifeEvent::Delivered, id, queued.entry, cx);
            if self.consumers[id].no_ack {
                self.trace(LifeEvent::Acked, id, queued.entry, cx);
            }
        }
        let Entry { id: entry_id, body, .. } = queued.entry;
        let message = cx.store.message(body.handle().expect("a loaded message"));
        let consumer = &self.consumers[id];
        let (channel, queue) = (&mut cx.sessions[consumer.channel], &mut self.queues[consumer.queue]);
        let kind = consumer.definition.kind();
        let count =
            if kind.counts_deliveries() && queued.returns == 0 { message.failures.into() } else { queued.returns };
        let redelivered = count > 0 || queued.stops > 0 || cx.store.is_in_doubt(entry_id, Some(&message));
        let (delivery_tag, Envelope { exchange, routing_key, mut content }) = (channel.next_tag(), message.envelope);
        let counted;
        if count > 0 && kind.counts_deliveries() {
            counted = message.properties_with("x-delivery-count", count.into());
            content = Content { properties: &counted, ..content };
        }
        if kind.counts_deliveries() && body.is_stored() {
            // After a crash, this delivery may be about to cause the next crash. So its count is stored before it goes.
            let counts_first = cx.store.is_in_doubt(entry_id, None) && kind.delivery_limit().is_some();
            cx.out.await_storage(
                channel.address(),
                if counts_first { Durable::ThisCall } else { Durable::Entry(entry_id) },
            );
        }
        let event = match consumer.tag() {
            Some(consumer_tag) => Event::Delivered(
                BasicDeliver { consumer_tag, delivery_tag, redelivered, exchange, routing_key },
                content,
            ),
            None => {
                let message_count = queue.ready.len();
                Event::Got(BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count }, content)
            }
        };
        cx.out.event(channel.address(), event);

        queue.counts.delivered += 1;
        queue.counts.redelivered += u64::from(redelivered);
        if consumer.no_ack {
            queue.counts.acked += 1;
            return cx.store.remove_entry(queued.entry, consumer.definition.container.account, cx.out);
        }
        if kind.counts_deliveries() {
            cx.store.record_deliveries(queued, true, cx.out);
        } else if body.is_stored() && queued.returns == 0 {
            cx.out.record(Fact::Delivered { id: entry_id, count: 1 });
        }
        if body.is_written() && cx.store.cache_is_full() {
            cx.store.unload(&mut queued.entry);
        }
        queue.unacked += 1;
        channel.unacked_mut().push(Delivery { tag: delivery_tag, queued, consumer: id, sent_at: cx.now.monotonic });
        channel.watch_for_ack(cx.now.monotonic, consumer.timeout, cx.schedule);
        if kind.obeys_global_prefetch() && !consumer.is_get() {
            channel.limiter_mut().count_delivery();
        }
    }

    /// Traces a step that a consumer has a part in.
    #[cold]
    pub(super) fn trace(&self, event: LifeEvent, id: ConsumerId, entry: Entry, cx: &mut Context) {
        let consumer = &self.consumers[id];
        cx.out.trace(Step {
            client: cx.sessions.get(consumer.channel).map(|channel| channel.address()),
            consumer_tag: consumer.tag(),
            ..subject(cx.store, &consumer.definition.container, entry).step(event, cx.now)
        });
    }
}
