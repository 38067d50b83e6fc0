//! Moves messages from the head of a queue: to consumers, or out because they expired or overflowed.

use crate::broker::{Broker, MOST_DEBT, Out};
use crate::consume::ConsumerId;
use crate::queue::{Entry, Overflow, QueueId, Taken};
use crate::sorted::sort_by_key;
use crate::timers::Timer;
use crate::unacked::Delivery;
use crate::{ChannelId, Envelope, Fact, NEVER, Reason};
use leveret_codec::Content;
use leveret_codec::method::{BasicDeliver, BasicGetOk};

impl Broker {
    /// Brings a queue to rest: within its limits, with a live head, and with nothing that a consumer could take.
    pub(crate) fn serve(&mut self, id: QueueId, out: Out) {
        let queue = &self.queues[id];
        let (is_quorum, was_postponed) = (queue.definition.is_quorum(), queue.is_postponed);
        if queue.definition.settings.single_active {
            self.choose_active_consumer(id);
        }
        if !is_quorum {
            self.enforce_limits(id);
        }
        // A quorum queue deals the messages out, and then sends each consumer its share at once.
        let mut shares = (is_quorum && self.queues[id].rota.line.len() > 1).then(Vec::new);
        // One step is always made. A postponed queue makes no more, so that commands do not wait for its backlog.
        while self.move_head(id, shares.as_mut(), out) {
            if was_postponed || self.fuel <= 0 {
                self.postpone(id);
                break;
            }
        }
        if let Some(mut shares) = shares {
            sort_by_key(&mut shares, |share| share.0);
            shares.into_iter().for_each(|(consumer, taken)| self.send(consumer, taken, out));
        }
        if is_quorum {
            self.enforce_limits(id);
        }
        self.watch_head(id);
        self.watch_for_stall(id);
    }

    #[inline(always)]
    fn move_head(&mut self, id: QueueId, shares: Option<&mut Vec<(ConsumerId, Taken)>>, out: Out) -> bool {
        if self.queues[id].ready.len() == 0 {
            return false;
        }
        if self.head_has_expired(id) {
            return self.expire_head(id, out);
        }
        if self.queues[id].rota.line.is_empty() || !self.head_is_loaded(id, out) {
            return false;
        }
        let Some(consumer) = self.next_consumer(id) else { return false };
        let Some(taken) = self.take_head(id) else { return false };
        self.assign(consumer, taken);
        match shares {
            Some(shares) => shares.push((consumer, taken)),
            None => self.send(consumer, taken, out),
        }
        true
    }

    /// For a call that wakes any number of queues, each of which would make one step however large its message.
    pub(crate) fn serve_unless_spent(&mut self, id: QueueId, out: Out) {
        if self.fuel < MOST_DEBT && self.queues[id].ready.len() > 0 {
            self.enforce_limits(id);
            self.postpone(id);
        } else {
            self.serve(id, out);
        }
    }

    pub(crate) fn postpone(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if queue.ready.len() > 0 && !std::mem::replace(&mut queue.is_postponed, true) {
            self.postponed.push_back(id);
        }
    }

    #[inline]
    pub(crate) fn take_head(&mut self, id: QueueId) -> Option<Taken> {
        let queue = &mut self.queues[id];
        (queue.head_has_jumped, queue.fetch_again_in) = (false, queue.fetch_again_in.saturating_sub(1));
        let mut taken = queue.ready.pop(|entry| self.messages.body_size(entry.body))?;
        self.page_in(&mut taken.entry);
        Some(taken)
    }

    /// Messages expire only at the head, as in RabbitMQ.
    #[inline(always)]
    pub(crate) fn head_has_expired(&self, id: QueueId) -> bool {
        let queue = &self.queues[id];
        queue.ready.head_expires() <= self.now.monotonic && !queue.head_has_jumped
    }

    #[inline]
    pub(crate) fn expire_head(&mut self, id: QueueId, out: Out) -> bool {
        self.head_has_expired(id)
            && !self.must_wait_for_room(id)
            && (!self.exit_needs_message(&self.queues[id].definition, Reason::Expired) || self.head_is_loaded(id, out))
            && self.evict_head(id, Reason::Expired)
    }

    fn evict_head(&mut self, id: QueueId, reason: Reason) -> bool {
        let Some(taken) = self.take_head(id) else { return false };
        self.burn(0);
        self.evict(id, self.queues[id].definition.clone(), taken, reason);
        true
    }

    #[inline]
    pub(crate) fn enforce_limits(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        if queue.definition.settings.overflow == Overflow::DropHead {
            while self.queues[id].is_over_limit_with(0, 0) && self.evict_head(id, Reason::Maxlen) {}
        } else if queue.is_over_limit_with(0, 0) {
            queue.is_refusing = true;
            queue.overflows += 1;
        } else if queue.is_refusing && queue.is_well_under_limit() {
            queue.is_refusing = false;
        }
    }

    /// A timer that is too early is left alone, since moving it for each delivery costs more than one idle firing.
    #[inline]
    pub(crate) fn watch_head(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        let expires = match queue.ready.head_expires() {
            // It is served again anyway: in its turn, or when its head has been read from disk.
            expires if queue.is_postponed || (expires != NEVER && self.paging.starved.contains(&id)) => NEVER,
            expires => expires,
        };
        if (expires < queue.head_expires || expires == NEVER) && !queue.head_has_jumped {
            let timer = Timer::Expiry { queue: id, dead_letters: queue.definition.settings.dead_letter.is_some() };
            self.timers.set(timer, &mut queue.head_expires, expires);
        }
    }

    /// Whose turn it is. A consumer leaves the line only when it is found full, which decides its place on return.
    #[inline]
    pub(crate) fn next_consumer(&mut self, id: QueueId) -> Option<ConsumerId> {
        let queue = &self.queues[id];
        if queue.definition.settings.single_active {
            let holder = queue.rota.holder.filter(|_| !queue.rota.holder_is_yielding)?;
            return self.can_take(holder).then_some(holder);
        }
        loop {
            let first = self.queues[id].rota.first()?;
            let can_take = self.can_take(first);
            let (rota, consumer) = (&mut self.queues[id].rota, &mut self.consumers[first]);
            // A quorum queue notices at once that this delivery fills the consumer.
            let will_be_full = !consumer.no_ack && consumer.held + 1 >= consumer.prefetch;
            let stays = can_take && !(will_be_full && consumer.definition.is_quorum());
            if !stays || rota.line.len() > 1 {
                rota.leave(consumer);
            }
            if stays {
                rota.join(first, consumer);
            }
            if can_take {
                return Some(first);
            }
        }
    }

    /// If only its channel stops it, the consumer is noted there, to be resumed.
    #[inline(always)]
    fn can_take(&mut self, id: ConsumerId) -> bool {
        let consumer = &mut self.consumers[id];
        if !consumer.has_room() {
            return false;
        }
        let channel = &mut self.channels[consumer.channel];
        let is_stopped = channel.is_paused || (channel.window_is_full() && !consumer.definition.is_quorum());
        if is_stopped && !std::mem::replace(&mut consumer.is_throttled, true) {
            channel.throttled.get_or_insert_with(consumer.queue, Vec::new).push(id);
        }
        !is_stopped
    }

    /// A classic queue keeps its active consumer. A quorum queue changes to a higher priority once all is settled.
    fn choose_active_consumer(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        let (rota, is_quorum) = (&mut queue.rota, queue.definition.is_quorum());
        let (Some(holder), Some(first)) = (rota.holder, rota.first()) else {
            rota.holder = rota.first();
            return;
        };
        let holder = &self.consumers[holder];
        rota.holder_is_yielding |= is_quorum && self.consumers[first].priority > holder.priority;
        if rota.holder_is_yielding && holder.held == 0 {
            (rota.holder, rota.holder_is_yielding) = (Some(first), false);
        }
    }

    /// Gives the channel's throttled queues a turn each, for as long as it has room.
    #[inline]
    pub(crate) fn resume_throttled(&mut self, id: ChannelId, out: Out) {
        for _ in 0..self.channels[id].throttled.len() {
            let channel = &mut self.channels[id];
            let later = channel
                .last_resumed
                .and_then(|last| channel.throttled.iter_from(&last).find(|(queue, _)| **queue != last));
            let Some((&queue, _)) = later
                .or_else(|| channel.throttled.iter().next())
                .filter(|_| !channel.is_paused && !channel.window_is_full())
            else {
                return;
            };
            channel.last_resumed = Some(queue);
            for waiting in channel.throttled.remove(&queue).unwrap_or_default() {
                let consumer = &mut self.consumers[waiting];
                consumer.is_throttled = false;
                self.queues[queue].rota.join(waiting, consumer);
            }
            self.serve_unless_spent(queue, out);
        }
    }

    #[inline]
    pub(crate) fn deliver(&mut self, id: ConsumerId, taken: Taken, out: Out) {
        self.assign(id, taken);
        self.send(id, taken, out);
    }

    #[inline(always)]
    fn assign(&mut self, id: ConsumerId, taken: Taken) {
        let consumer = &mut self.consumers[id];
        consumer.held += u32::from(!consumer.no_ack);
        self.burn(self.messages.body_size(taken.entry.body) as usize + 64);
    }

    fn send(&mut self, id: ConsumerId, mut taken: Taken, out: Out) {
        if self.is_tracing {
            self.trace_send(id, taken.entry, out);
        }
        let (Entry { id: entry_id, body, .. }, cache_is_full) = (taken.entry, self.cache_is_full());
        let message = self.messages.get(body.handle().expect("a loaded message"));
        let is_in_doubt = self.is_in_doubt(entry_id, Some(&message));
        let consumer = &self.consumers[id];
        let (channel, queue) = (&mut self.channels[consumer.channel], &mut self.queues[consumer.queue]);
        let is_quorum = consumer.definition.is_quorum();
        channel.last_tag += 1;
        let count = if is_quorum && taken.returns == 0 { message.failures.into() } else { taken.returns };
        let (delivery_tag, redelivered) = (channel.last_tag, count > 0 || is_in_doubt);
        let Envelope { exchange, routing_key, mut content } = message.envelope;
        let counted;
        if count > 0 && is_quorum {
            counted = message.properties_with("x-delivery-count", count.into());
            content = Content { properties: &counted, ..content };
        }
        let method = match consumer.is_get() {
            true => {
                BasicGetOk { delivery_tag, redelivered, exchange, routing_key, message_count: queue.ready.len() }.into()
            }
            false => {
                BasicDeliver { consumer_tag: consumer.tag.as_ref(), delivery_tag, redelivered, exchange, routing_key }
                    .into()
            }
        };
        out.send(channel.address, &method, Some(content));

        queue.counts.delivered += 1;
        queue.counts.redelivered += u64::from(redelivered);
        if consumer.no_ack {
            queue.counts.acked += 1;
            self.retire(taken.entry, out);
        } else {
            if body.is_stored() && (is_quorum || taken.returns == 0) {
                out.record(Fact::Delivered { id: entry_id, count: taken.returns + 1 });
            }
            if body.is_stored() && cache_is_full {
                taken.entry.body = self.messages.page_out(body, &mut self.spare_buffers);
            }
            let sent_at = self.now.monotonic;
            channel.unacked.push(Delivery { tag: delivery_tag, taken, consumer: id, sent_at });
            channel.window.used += i64::from(!is_quorum && !consumer.is_get());
            queue.unacked += 1;
            if consumer.timeout != NEVER {
                channel.shortest_timeout = channel.shortest_timeout.min(consumer.timeout);
                let deadline = channel.ack_deadline.min(sent_at.saturating_add(consumer.timeout));
                self.timers.set(Timer::AckTimeout(consumer.channel), &mut channel.ack_deadline, deadline);
            }
        }
    }
}
