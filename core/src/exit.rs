//! The way out for messages that nobody acknowledged: dead-lettering, or a counted drop.
//!
//! They go through a work list, because one death can cause the next.

use crate::broker::{Broker, Out};
use crate::enqueue::Publish;
use crate::message::{Handle, Message};
use crate::queue::{DeadLetter, Definition, Entry, Overflow, Parked, QueueId, Ready, Taken};
use crate::routing::Target;
use crate::timers::Timer;
use crate::x_death::Death;
use crate::{ChannelId, DeadLetterFailure, Dropped, Envelope, Fact, LifeEvent, Micros, NEVER, Reason, StorageRoom};
use leveret_codec::method::TxCommitOk;
use leveret_codec::{BStr, Content, Method};
use std::sync::Arc;

/// The waits between tries of a parked dead letter double from the first to the longest.
const FIRST_RETRY: Micros = 1_000_000;
const LONGEST_RETRY: Micros = 180_000_000;
const EARLY_RETRIES: u32 = 4;

/// A reply that is sent once the messages that it counts are gone.
pub(crate) type LateReply = Option<(ChannelId, Method<'static>)>;

pub(crate) enum Leaving {
    One(Taken),
    All(Box<(Ready, LateReply)>),
    /// No message: it marks where a transaction's exits end.
    Commit(ChannelId),
}

impl Parked {
    fn timer(&self, queue: QueueId) -> Timer {
        Timer::Retry { queue, is_early: self.retries < EARLY_RETRIES }
    }
}

impl Leaving {
    fn next(&self) -> Option<Entry> {
        match self {
            Self::One(taken) => Some(taken.entry),
            Self::All(all) => all.0.head().copied(),
            Self::Commit(_) => None,
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        let (one, all) = match self {
            Self::One(taken) => (Some(*taken), None),
            Self::All(all) => (None, Some(all.0.iter())),
            Self::Commit(_) => (None, None),
        };
        one.into_iter().chain(all.into_iter().flatten()).map(|taken| taken.entry)
    }
}

/// Why a message is dropped, and why dead-lettering did not save it.
pub(crate) type Cause = (Reason, Option<DeadLetterFailure>);

fn dead_letter_rule(definition: &Definition, reason: Reason) -> Option<&DeadLetter> {
    definition.settings.dead_letter.as_ref().filter(|_| !matches!(reason, Reason::Purged | Reason::QueueDeleted))
}

pub(crate) struct Exit {
    pub leaving: Leaving,
    /// The queue may be gone.
    pub queue: QueueId,
    definition: Arc<Definition>,
    reason: Reason,
}

impl Broker {
    pub(crate) fn evict(&mut self, queue: QueueId, definition: Arc<Definition>, taken: Taken, reason: Reason) {
        self.exits.push_back(Exit { leaving: Leaving::One(taken), queue, definition, reason });
    }

    pub(crate) fn evict_all(&mut self, id: QueueId, reason: Reason, reply: LateReply) {
        let queue = &mut self.queues[id];
        queue.head_has_jumped = false;
        let leaving = Leaving::All(Box::new((queue.ready.take_all(), reply)));
        self.exits.push_back(Exit { leaving, queue: id, definition: queue.definition.clone(), reason });
        self.enforce_limits(id);
        self.watch_head(id);
    }

    /// Answers a commit once its exits, which are those from `first` on, have been recorded.
    pub(crate) fn reply_to_commit(&mut self, id: ChannelId, first: usize, out: Out) {
        match self.exits.get(first) {
            Some(exit) => {
                let marker = Exit { leaving: Leaving::Commit(id), definition: exit.definition.clone(), ..*exit };
                self.exits.push_back(marker);
            }
            None => self.reply(id, false, TxCommitOk {}, out),
        }
    }

    /// The entry is finished with, for good.
    #[inline]
    pub(crate) fn retire(&mut self, entry: Entry, out: Out) {
        self.totals.retired += 1;
        self.messages.let_go(entry.body, &mut self.spare_buffers);
        if entry.body.is_stored() {
            out.record(Fact::Settled { id: entry.id });
        }
        if entry.body.handle().is_none()
            && let Some(Some(fetched)) = self.paging.fetched.remove(&{ entry.id })
        {
            self.messages.release(fetched, &mut self.spare_buffers);
        }
    }

    /// Counts a drop, and reports it if the host wants that.
    pub(crate) fn discard(
        &mut self,
        vhost: &BStr,
        queue: Option<&BStr>,
        cause: Cause,
        message: Option<Handle>,
        out: Out,
    ) {
        let (reason, dead_letter_failure) = cause;
        self.totals.dropped[reason as usize] += 1;
        if self.is_tracing {
            self.trace_exit(LifeEvent::Dropped, (vhost, queue), cause, message, out);
        }
        if let Some(handle) = message.filter(|_| self.reports_drops) {
            out.dropped(Dropped {
                reason,
                dead_letter_failure,
                vhost,
                queue,
                message: self.messages.get(handle).envelope,
            });
        }
    }

    #[inline]
    pub(crate) fn exits_can_run(&self) -> bool {
        !self.exits.is_empty() && !self.paging.exits_wait
    }

    /// Whether a message that is on disk must be read back before it can leave.
    pub(crate) fn exit_needs_message(&self, definition: &Definition, reason: Reason) -> bool {
        self.reports_drops || dead_letter_rule(definition, reason).is_some()
    }

    pub(crate) fn run_exits(&mut self, out: Out) {
        while self.fuel > 0
            && let Some(exit) = self.exits.front_mut()
        {
            let (queue, definition, reason) = (exit.queue, exit.definition.clone(), exit.reason);
            let next = exit.leaving.next();
            if self.storage_room == StorageRoom::Reserved && self.hold_first_exit() {
                continue;
            }
            if next.is_some_and(|entry| self.exit_needs_message(&definition, reason) && !self.paging.has(&entry)) {
                return self.fetch_for_exits(out);
            }
            let (taken, is_last, reply) = match &mut self.exits[0].leaving {
                Leaving::One(taken) => (Some(*taken), true, None),
                Leaving::All(all) => (all.0.pop(|entry| self.messages.body_size(entry.body)), all.0.len() == 0, all.1),
                Leaving::Commit(channel) => (None, true, Some((*channel, TxCommitOk {}.into()))),
            };
            if is_last {
                self.exits.pop_front();
            }
            if let Some(taken) = taken {
                self.exit(queue, &definition, taken, reason, out);
            }
            match reply.filter(|(channel, _)| is_last && self.channels.get(*channel).is_some()) {
                Some((channel, reply)) => self.reply(channel, false, reply, out),
                // To the back, so that dead letters do not wait for a long purge.
                None if !is_last && self.fuel <= 0 => self.exits.rotate_left(1),
                None => {}
            }
        }
    }

    /// A dead letter is written before its original's space comes back. It steps aside, so that purges can pass it.
    /// False if the first exit is to run as it is.
    #[cold]
    fn hold_first_exit(&mut self) -> bool {
        let Exit { leaving, queue, definition, reason } = &mut self.exits[0];
        if let Leaving::Commit(_) = leaving {
            if self.held_exits.is_empty() {
                return false;
            }
        } else {
            let rule = dead_letter_rule(definition, *reason);
            if rule.and_then(|rule| self.vhosts.get(definition.vhost)?.exchange(rule.exchange.as_ref())).is_none() {
                return false;
            }
            // Without its queue it would not outlast a restart, and deleting a queue must be a way to make room.
            if self.queues.get(*queue).is_none() {
                *reason = Reason::QueueDeleted;
                return true;
            }
        }
        let mut exit = self.exits.pop_front().expect("a first exit");
        if let Leaving::One(Taken { entry, .. }) = &mut exit.leaving
            && entry.body.is_stored()
        {
            self.page_in(entry);
            entry.body = self.messages.page_out(entry.body, &mut self.spare_buffers);
        }
        self.held_exits.push_back(exit);
        self.burn(0);
        true
    }

    #[cold]
    pub(crate) fn release_held_exits(&mut self) {
        self.held_exits.append(&mut self.exits);
        self.exits = std::mem::take(&mut self.held_exits);
        self.paging.exits_wait = false;
    }

    fn fetch_for_exits(&mut self, out: Out) {
        let budget = self.read_ahead_budget();
        let entries = self.exits.iter().flat_map(|exit| exit.leaving.entries());
        self.paging.fetch(entries.map(|entry| (entry, self.messages.body_size(entry.body))), budget, out);
        self.paging.exits_wait = true;
    }

    fn exit(&mut self, id: QueueId, definition: &Definition, mut taken: Taken, reason: Reason, out: Out) {
        self.page_in(&mut taken.entry);
        let entry = taken.entry;
        self.burn(if self.reports_drops { self.messages.body_size(entry.body) as usize } else { 0 });
        self.origin = entry.id;
        self.delayed -= u64::from(definition.is_delay);
        let mut failure = None;
        if let Some(rule) = dead_letter_rule(definition, reason) {
            if definition.is_delay {
                self.release_delayed(definition, rule.exchange.as_ref(), entry, out);
                return self.retire(entry, out);
            }
            let must_arrive = rule.at_least_once && self.queues.get(id).is_some();
            match self.dead_letter(definition, rule, taken, reason, must_arrive, out) {
                Ok(()) => {
                    if must_arrive && self.queues[id].retry_at == NEVER {
                        self.queues[id].parked.retries = 0;
                    }
                    return self.retire(entry, out);
                }
                Err(why) => {
                    self.explain_dead_letter(id, rule, why, out);
                    if must_arrive {
                        return self.park(id, taken, reason);
                    }
                    failure = Some(why);
                }
            }
        } else if reason == Reason::DeliveryLimit {
            self.explain_delivery_limit(id, out);
        }
        self.discard(
            definition.vhost_name.as_ref(),
            definition.queue_name(),
            (reason, failure),
            entry.body.handle(),
            out,
        );
        self.retire(entry, out);
    }

    fn dead_letter(
        &mut self,
        source: &Definition,
        rule: &DeadLetter,
        taken: Taken,
        reason: Reason,
        must_arrive: bool,
        out: Out,
    ) -> Result<(), DeadLetterFailure> {
        let vhost = self.vhosts.get(source.vhost).ok_or(DeadLetterFailure::NoExchange)?;
        let exchange = vhost.exchange(rule.exchange.as_ref()).ok_or(DeadLetterFailure::NoExchange)?;
        let original = self.messages.get(taken.entry.body.handle().expect("a loaded message"));
        let mut targets = std::mem::take(&mut self.router.spare_targets);
        let death = Death::record(&original, source.name.as_ref(), reason, self.now.wall / 1_000_000);
        let message = Message {
            envelope: Envelope {
                exchange: rule.exchange.as_ref(),
                routing_key: rule.routing_key.as_ref().map_or(original.envelope.routing_key, AsRef::as_ref),
                content: Content { properties: &death.properties, ..original.envelope.content },
            },
            extra_keys: if rule.routing_key.is_some() { Default::default() } else { original.extra_keys },
            has_died: true,
            is_in_doubt: self.is_in_doubt(taken.entry.id, Some(&original)),
            failures: original.failures.saturating_add(taken.failures),
            ..original
        };
        self.router.route(&self.exchanges, vhost, exchange, &message, &mut targets);
        let failure = if targets.is_empty() { DeadLetterFailure::NoRoute } else { DeadLetterFailure::Cycle };
        targets.retain(|&target| match target {
            Target::Queue(queue) => !death.would_cycle_in(self.queues[queue].definition.name.as_ref()),
            Target::Delay(_) => true,
            Target::Requester(channel) => channel.is_some(),
        });
        if targets.is_empty() {
            return Err(failure);
        }
        let size = message.envelope.content.body.len();
        if must_arrive && targets.iter().any(|&target| self.is_full(target, size as u64)) {
            return Err(DeadLetterFailure::NoRoute);
        }
        // What a quorum queue held stays persistent, whatever its delivery mode says.
        let message = Message { is_persistent: message.is_persistent || source.is_quorum(), ..message };
        let (publish, copy) = (Publish::of(&message), message.encode(&mut self.spare_buffers));
        if self.is_tracing {
            let place = (source.vhost_name.as_ref(), source.queue_name());
            self.trace_exit(LifeEvent::DeadLettered, place, (reason, None), taken.entry.body.handle(), out);
        }
        self.pass_on(copy, publish, &targets, out);
        self.router.spare_targets = targets;
        self.totals.dead_lettered += 1;
        Ok(())
    }

    fn is_full(&self, target: Target, size: u64) -> bool {
        let Target::Queue(id) = target else { return false };
        let queue = &self.queues[id];
        match (queue.definition.settings.overflow, queue.definition.is_quorum()) {
            (Overflow::DropHead, _) => false,
            (_, true) => queue.is_refusing,
            (_, false) => queue.is_over_limit_with(1, size),
        }
    }

    fn park(&mut self, id: QueueId, mut taken: Taken, reason: Reason) {
        self.page_out_if_short(id, &mut taken.entry);
        let queue = &mut self.queues[id];
        queue.parked.entries.push((taken, reason));
        queue.parked.bytes += u64::from(self.messages.body_size(taken.entry.body));
        let wait = (FIRST_RETRY << queue.parked.retries.min(8)).min(LONGEST_RETRY);
        let deadline = queue.retry_at.min(self.now.monotonic + wait);
        self.timers.set(queue.parked.timer(id), &mut queue.retry_at, deadline);
        self.enforce_limits(id);
    }

    /// Sends the parked dead letters out again, for their own reasons or for `instead`.
    pub(crate) fn release_parked(&mut self, id: QueueId, instead: Option<Reason>) {
        let queue = &mut self.queues[id];
        self.timers.set(queue.parked.timer(id), &mut queue.retry_at, NEVER);
        let (definition, entries) = (queue.definition.clone(), std::mem::take(&mut queue.parked.entries));
        queue.parked.bytes = 0;
        queue.parked.retries += 1;
        for (taken, reason) in entries {
            self.evict(id, definition.clone(), taken, instead.unwrap_or(reason));
        }
        self.enforce_limits(id);
    }
}
