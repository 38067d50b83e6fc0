//! Takes a message into a queue: a publish, a dead letter, or a stored message of an earlier run.

use super::kind::Refusal;
use super::latecomers::Latecomer;
use super::returned::ReturnedPage;
use super::{Overflow, QueueRules, Queues};
use crate::context::Context;
use crate::events::Reason;
use crate::ids::{ChannelId, QueueId, RecordId};
use crate::message::Arrival;
use crate::store::{Copies, Deliveries, Page, QueuedMessage};
use crate::time::{Micros, NEVER};
use crate::unrouted::DeadLetter;

/// AMQP counts a queue's messages in 32 bits. This leaves room for those that come back.
const LONGEST_QUEUE: u32 = 4_000_000_000;

impl Queues {
    /// False if the queue refuses the message. A dead letter has no `publisher`.
    #[inline(always)]
    pub fn enqueue(
        &mut self,
        id: QueueId,
        copies: &mut Copies,
        arrival: Arrival,
        publisher: Option<ChannelId>,
        cx: &mut Context,
    ) -> bool {
        let (queue, now) = (&self.queues[id], cx.now.monotonic);
        let settings = &queue.definition.settings;
        let due_at = arrival.due_at.min(now);
        // A dead letter can arrive late. In a queue that only passes it on, its TTL runs from when it was due, so that it
        // is through before a later `x-expires`. Anywhere else it gets its whole TTL, so that a consumer can still get it.
        let only_passes_on = queue.subscribed == 0 && settings.dead_letter.is_some();
        let start = if only_passes_on { due_at } else { now };
        let expires = start.saturating_add(arrival.ttl.min(settings.message_ttl));
        let is_late = start < now && arrival.ttl == NEVER && expires != NEVER;
        // A large message to many consumers is sent over several calls, unless waiting could cost it its place.
        let can_wait = cx.budget.is_overdrawn() && expires == NEVER && !settings.has_length_limit();
        let level = settings.kind.level_for(arrival.priority);
        if level > 0 {
            self.evict_all_due(id, cx);
            // A message that overtakes leaves the timer as it is, and a queue that was behind has none yet.
            self.set_expiry_timer(id, self.queues[id].ready.head_expires(), cx);
        }
        if self.refuses(id, arrival.size, publisher, cx) {
            self.overflow(id, copies, arrival, due_at, cx);
            return false;
        }
        let queue = &mut self.queues[id];
        let is_stored = queue.container().stores(arrival.is_persistent);
        let mut entry = cx.make_entry(copies, queue.container(), arrival, is_stored, expires);
        queue.counts.enqueued += 1;
        // Going straight to a consumer is what lets a message pass a TTL or a length limit of zero.
        if queue.ready.len() == 0
            && !can_wait
            && !queue.is_taking_back()
            && !self.trial.delays(id, entry.id, cx.store)
            && let Some(consumer) = self.next_consumer(id, cx.sessions)
        {
            self.queues[id].ready.count_turn(level);
            self.assign(consumer, QueuedMessage::fresh(entry, level), cx);
            self.send(consumer, QueuedMessage::fresh(entry, level), cx);
            self.watch_for_stall(id, cx);
            return true;
        }
        if cx.store.is_durable() {
            self.unload_if_far_back(id, &mut entry, level, cx);
        }
        if level > 0 && self.queues[id].keeps_out() {
            let (queued, place) = (QueuedMessage::fresh(entry, level), (level, entry.id));
            self.queues[id].latecomers.push_back(Latecomer { queued, place, came_at: now });
            return true;
        }
        let queue = &mut self.queues[id];
        if is_late {
            queue.ready.push_late(entry, level, arrival.size);
            queue.head_since = queue.head_since.min(due_at);
            self.watch_head(id, cx);
        } else {
            queue.ready.push(entry, level, arrival.size);
        }
        if entry.body.handle().is_none() {
            self.page_out_tail(id, level, cx);
        }
        match can_wait {
            true => self.postpone(id),
            false => self.after_push(id, entry.id, level, due_at, cx),
        }
        true
    }

    #[inline(always)]
    fn after_push(&mut self, id: QueueId, entry: RecordId, level: u8, due_at: Micros, cx: &mut Context) {
        let queue = &mut self.queues[id];
        let defers_ttl = queue.definition.kind().defers_ttl_on_overtaking();
        if level > 0 {
            queue.note_overtaking(entry);
        }
        // Behind a message that no consumer could take, a new one changes nothing unless it overflows the queue.
        let may_be_head = queue.ready.len() == 1 || (!defers_ttl && queue.ready.head_expires() != NEVER);
        let is_over_limit = queue.is_over_limit_with(0, 0);
        if is_over_limit {
            queue.head_since = queue.head_since.max(due_at);
        }
        if queue.is_postponed {
            self.resume(id, cx);
        } else if may_be_head || is_over_limit {
            self.enforce_limits(id, cx);
            self.resume(id, cx);
        }
    }

    #[inline(always)]
    fn refuses(&self, id: QueueId, size: u32, publisher: Option<ChannelId>, cx: &mut Context) -> bool {
        let queue = &self.queues[id];
        if queue.ready.len() >= LONGEST_QUEUE {
            return true;
        }
        if queue.definition.settings.overflow == Overflow::DropHead
            || queue.definition.kind().refusal() == Refusal::AtTheLimit
        {
            return queue.is_full(size);
        }
        // A quorum queue refuses a channel only if it has been found past its limit since that channel first published.
        let Some(publisher) = publisher else { return false };
        let first = if queue.is_over_limit_with(0, 0) { 0 } else { queue.overflows };
        let known = cx.sessions[publisher].known_overflows(id, first, |other| self.queues.get(other).is_some());
        queue.is_refusing && known < queue.overflows
    }

    #[cold]
    fn overflow(&mut self, id: QueueId, copies: &mut Copies, arrival: Arrival, died_at: Micros, cx: &mut Context) {
        let source = self.queues[id].container().clone();
        if self.queues[id].definition.settings.overflow == Overflow::RejectPublishDlx {
            let queued = QueuedMessage::fresh(cx.make_entry(copies, &source, arrival, false, NEVER), 0);
            self.evict(id, DeadLetter { queued, reason: Reason::Maxlen, died_at, source }, cx);
        } else {
            cx.report_refused(copies.message(), arrival.origin, source.place(), (Reason::Maxlen, None));
        }
    }

    /// Takes back a stored message that had not been delivered. They come in the order of their ids.
    #[inline]
    pub fn restore_fresh(&mut self, id: QueueId, queued: QueuedMessage, size: u32) {
        self.queues[id].ready.push(queued.entry, queued.level, size);
    }

    /// Takes back a page, in its turn among those messages. All its messages have the same deliveries.
    pub fn restore_page(&mut self, id: QueueId, page: Page, level: u8, Deliveries { returns, stops, .. }: Deliveries) {
        let (queue, first) = (&mut self.queues[id], QueuedMessage::fresh(page.first, level));
        if returns == 0 && stops == 0 {
            return queue.ready.add_page(&page, level).push_page(page);
        }
        let (level, position) = queue.definition.kind().return_place(&first, first.entry.id, false);
        let history = QueuedMessage { level, returns, stops, ..first };
        queue
            .ready
            .add_page(&page, level)
            .returned
            .insert_page(position, ReturnedPage { page, history, is_by_id: true });
    }

    /// Takes back a stored message that had been delivered.
    pub fn restore_delivered(&mut self, id: QueueId, queued: QueuedMessage, deliveries: Deliveries, cx: &mut Context) {
        let queued = QueuedMessage { returns: deliveries.returns, stops: deliveries.stops, ..queued };
        let queue = &mut self.queues[id];
        let kind = queue.definition.kind();
        if kind.delivery_limit().is_some_and(|limit| queued.returns > limit) {
            let (reason, died_at, source) = (Reason::DeliveryLimit, cx.now.monotonic, queue.container().clone());
            return self.evict(id, DeadLetter { queued, reason, died_at, source }, cx);
        }
        queue.ready.put_back(
            queued,
            kind.return_place(&queued, queued.entry.id, false),
            cx.store.body_size(&queued.entry),
        );
        if deliveries.is_suspect {
            cx.store.add_suspect(queued.entry.id);
        }
    }

    /// All messages are back. What has expired meanwhile is left to later calls.
    pub fn finish_restoring(&mut self, id: QueueId, now: Micros) {
        self.queues[id].head_since = now;
        self.postpone(id);
    }
}
