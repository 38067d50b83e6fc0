//! Decides which consumer gets a queue's next message, and when.

use super::consumers::Consumer;
use super::{QueueRules, Queues};
use crate::context::Context;
use crate::error::Error;
use crate::events::Progress;
use crate::ids::{ChannelId, ConsumerId, QueueId};
use crate::session::Sessions;
use crate::store::QueuedMessage;
use crate::time::Micros;
use leveret_codec::method::BasicGetEmpty;

/// Messages that have been given to consumers and not sent yet, each with its place in that order.
type Dealt = Vec<(ConsumerId, usize, QueuedMessage)>;

impl Queues {
    /// As [`resume`](Self::resume), when a consumer may just have got room.
    #[inline]
    pub fn serve(&mut self, id: QueueId, cx: &mut Context) {
        self.queues[id].offered_at = cx.now.monotonic;
        self.resume(id, cx);
    }

    /// As [`serve`](Self::serve), for a call that wakes any number of queues.
    #[inline]
    pub fn serve_unless_overdrawn(&mut self, id: QueueId, cx: &mut Context) {
        self.queues[id].offered_at = cx.now.monotonic;
        self.resume_unless_overdrawn(id, cx);
    }

    /// Each queue that is resumed sends at least one message, however large. With many queues that could add up.
    pub(super) fn resume_unless_overdrawn(&mut self, id: QueueId, cx: &mut Context) {
        if cx.budget.is_overdrawn() && self.queues[id].ready.len() > 0 {
            self.queues[id].owes_deliveries |= !self.queues[id].must_trim() && self.has_taker(id, cx.sessions);
            self.postpone(id);
        } else {
            self.resume(id, cx);
        }
    }

    /// Delivers, expires and trims until there is nothing left to do or the budget is spent.
    #[inline]
    pub fn resume(&mut self, id: QueueId, cx: &mut Context) {
        let queue = &self.queues[id];
        if queue.is_taking_back() && (queue.settling > 0 || !self.admit_latecomers(id, cx)) {
            return;
        }
        let queue = &self.queues[id];
        let (kind, was_postponed) = (queue.definition.kind(), queue.is_postponed);
        let has_limit = queue.definition.settings.has_length_limit() || queue.is_trimming || queue.is_refusing;
        if queue.head_has_overtaken {
            self.clear_due_expiry(id, cx);
        }
        if self.queues[id].definition.settings.single_active {
            self.choose_active_consumer(id);
        }
        // Deliveries that the queue owes would have left by now, so they must not count against its limits.
        let delivers_first = kind.delivers_before_trimming() || self.queues[id].owes_deliveries;
        if has_limit && (!delivers_first || self.queues[id].is_trimming) {
            self.enforce_limits(id, cx);
        }
        let mut dealt = (kind.deals_in_batches() && self.queues[id].round_robin.len() > 1).then(Dealt::new);
        let mut is_finished = !self.queues[id].is_trimming;
        // One message always moves. A postponed queue moves no more, so that a command does not wait for its backlog.
        while is_finished && self.move_head(id, dealt.as_mut(), cx) {
            if was_postponed || cx.budget.is_spent() {
                self.postpone(id);
                is_finished = false;
            }
        }
        if let Some(mut dealt) = dealt {
            dealt.sort_unstable_by_key(|&(consumer, place, _)| (consumer, place));
            dealt.into_iter().for_each(|(consumer, _, queued)| self.send(consumer, queued, cx));
        }
        let is_finished = self.queues[id].ready.len() == 0 || (is_finished && !self.is_awaiting_read(id));
        self.queues[id].owes_deliveries =
            !is_finished && !self.queues[id].is_trimming && self.has_taker(id, cx.sessions);
        if has_limit && delivers_first && is_finished {
            self.enforce_limits(id, cx);
        }
        self.watch_head(id, cx);
        self.watch_for_stall(id, cx);
        self.wake_waiters(id, cx);
    }

    /// Expires or delivers the first message. False if it stays.
    #[inline(always)]
    fn move_head(&mut self, id: QueueId, dealt: Option<&mut Dealt>, cx: &mut Context) -> bool {
        if self.queues[id].ready.len() == 0 {
            return false;
        }
        if self.head_must_expire(id, cx) {
            return self.expire_head(id, cx);
        }
        if self.queues[id].round_robin.len() == 0 || self.head_waits_for_trial(id, cx) || !self.head_is_loaded(id, cx) {
            return false;
        }
        let Some(consumer) = self.next_consumer(id, cx.sessions) else { return false };
        let Some(queued) = self.take_head(id, self.queues[id].offered_at, cx) else { return false };
        self.assign(consumer, queued, cx);
        match dealt {
            Some(dealt) => dealt.push((consumer, dealt.len(), queued)),
            None => self.send(consumer, queued, cx),
        }
        true
    }

    /// `at` is when the head was due to leave. If it is in a page, that is read first, and the queue is then resumed.
    #[inline]
    pub(super) fn take_head(&mut self, id: QueueId, at: Micros, cx: &mut Context) -> Option<QueuedMessage> {
        let queue = &mut self.queues[id];
        let Some(mut queued) = queue.ready.pop(cx.store) else {
            if queue.ready.len() > 0 {
                self.await_head_page(id, cx);
            }
            return None;
        };
        (queue.head_has_overtaken, queue.read_again_in) = (false, queue.read_again_in.saturating_sub(1));
        queue.head_since = queue.head_since.max(at);
        cx.store.take_read(&mut queued.entry);
        Some(queued)
    }

    /// Whether some consumer could take a message now.
    pub(super) fn has_taker(&self, id: QueueId, sessions: &Sessions) -> bool {
        let queue = &self.queues[id];
        let can_take = |id: ConsumerId| self.consumers[id].has_room() && !is_stopped(&self.consumers[id], sessions);
        match queue.definition.settings.single_active {
            true => queue.active.is_some_and(can_take) && !queue.active_is_yielding,
            false => queue.round_robin.iter().any(can_take),
        }
    }

    /// Whose turn it is. A consumer leaves the round robin only when it is found full, which decides its place on return.
    #[inline]
    pub(super) fn next_consumer(&mut self, id: QueueId, sessions: &mut Sessions) -> Option<ConsumerId> {
        let queue = &mut self.queues[id];
        if queue.definition.settings.single_active {
            let active = queue.active.filter(|_| !queue.active_is_yielding)?;
            return can_take(active, &mut self.consumers[active], sessions).then_some(active);
        }
        loop {
            let first = queue.round_robin.first()?;
            let consumer = &mut self.consumers[first];
            let can_take = can_take(first, consumer, sessions);
            let will_be_full = !consumer.no_ack && consumer.unacked + 1 >= consumer.prefetch;
            let stays = can_take && !(will_be_full && consumer.definition.kind().deals_in_batches());
            if !stays || queue.round_robin.len() > 1 {
                queue.round_robin.leave(consumer);
            }
            if stays {
                queue.round_robin.join(first, consumer);
            }
            if can_take {
                return Some(first);
            }
        }
    }

    /// The active consumer stays, unless the queue's type prefers another. That one takes over once all is settled.
    fn choose_active_consumer(&mut self, id: QueueId) {
        let queue = &mut self.queues[id];
        let (Some(active), Some(first)) = (queue.active, queue.round_robin.first()) else {
            queue.active = queue.round_robin.first();
            return;
        };
        let active = &self.consumers[active];
        queue.active_is_yielding |=
            queue.definition.kind().ranks_single_active() && self.consumers[first].priority > active.priority;
        if queue.active_is_yielding && active.unacked == 0 {
            (queue.active, queue.active_is_yielding) = (Some(first), false);
        }
    }

    /// Gives the queues that the channel has throttled a turn each, for as long as it has room.
    #[inline]
    pub fn resume_throttled(&mut self, channel: ChannelId, cx: &mut Context) {
        for _ in 0..cx.sessions[channel].limiter().throttled_queues() {
            let Some((queue, consumers)) = cx.sessions[channel].limiter_mut().next_to_resume() else { return };
            for id in consumers {
                self.consumers[id].is_throttled = false;
                self.queues[queue].round_robin.join(id, &mut self.consumers[id]);
            }
            self.serve_unless_overdrawn(queue, cx);
        }
    }

    /// `basic.get`. [`Progress::Later`] means that the caller must wait for the queue's head.
    pub fn get_one(
        &mut self,
        id: QueueId,
        channel: ChannelId,
        no_ack: bool,
        cx: &mut Context,
    ) -> Result<Progress, Error> {
        let definition = &self.queues[id].definition;
        let kind = definition.kind();
        kind.check_get(definition.settings.single_active, definition.resource())?;
        self.renew_lease(id, cx);
        if !self.queues[id].latecomers.is_empty() {
            return Ok(Progress::Later);
        }
        self.clear_due_expiry(id, cx);
        while !self.queues[id].is_trimming && self.expire_head(id, cx) && !cx.budget.is_spent() {}
        if self.head_has_expired(id, cx) || self.queues[id].must_trim() || !self.head_is_loaded(id, cx) {
            self.postpone(id);
            return Ok(Progress::Later);
        }
        let queued = if self.head_waits_for_trial(id, cx) { None } else { self.take_head(id, cx.now.monotonic, cx) };
        match queued {
            None => cx.reply(channel, BasicGetEmpty::default()),
            Some(queued) => {
                while kind.expires_before_counting(no_ack) && !cx.budget.is_spent() && self.expire_head(id, cx) {}
                let getter = self.attach(id, channel, no_ack, cx);
                self.assign(getter, queued, cx);
                self.send(getter, queued, cx);
                self.detach_if_done(getter);
            }
        }
        self.resume(id, cx);
        Ok(Progress::Done)
    }
}

#[inline(always)]
fn is_stopped(consumer: &Consumer, sessions: &Sessions) -> bool {
    let limiter = sessions[consumer.channel].limiter();
    limiter.is_paused() || (limiter.is_full() && consumer.definition.kind().obeys_global_prefetch())
}

/// If only its channel stops the consumer, it is noted there, to be resumed.
#[inline(always)]
fn can_take(id: ConsumerId, consumer: &mut Consumer, sessions: &mut Sessions) -> bool {
    if !consumer.has_room() {
        return false;
    }
    let is_stopped = is_stopped(consumer, sessions);
    if is_stopped && !std::mem::replace(&mut consumer.is_throttled, true) {
        sessions[consumer.channel].limiter_mut().throttle(consumer.queue, id);
    }
    !is_stopped
}
