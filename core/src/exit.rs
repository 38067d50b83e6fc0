//! The way out for messages that nobody acknowledged: dead-lettering, or a counted drop.
//!
//! They go through a work list, because one death can cause the next.

use crate::broker::{Broker, Out};
use crate::message::Message;
use crate::publish::Publish;
use crate::queue::{DeadLetter, Definition, Entry, Overflow, QueueId, Ready, Taken};
use crate::routing::Target;
use crate::timers::Timer;
use crate::x_death::Death;
use crate::{ChannelId, DeadLetterFailure, Envelope, Micros, NEVER, Reason};
use leveret_codec::{Content, Method};
use std::sync::Arc;

/// The waits between tries of a parked dead letter double from the first to the longest.
const FIRST_RETRY: Micros = 1_000_000;
const LONGEST_RETRY: Micros = 180_000_000;

/// A reply that is sent once the messages that it counts are gone.
pub(crate) type LateReply = Option<(ChannelId, Method<'static>)>;

pub(crate) enum Leaving {
    One(Taken),
    All(Box<(Ready, LateReply)>),
}

pub(crate) struct Exit {
    pub leaving: Leaving,
    /// The queue may be gone.
    queue: QueueId,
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

    /// The entry is finished with, for good.
    #[inline]
    pub(crate) fn retire(&mut self, entry: Entry) {
        self.totals.retired += 1;
        self.messages.release(entry.message, &mut self.spare_buffers);
    }

    pub(crate) fn run_exits(&mut self, out: Out) {
        while self.fuel > 0
            && let Some(Exit { leaving, queue, definition, reason }) = self.exits.pop_front()
        {
            let mut all = match leaving {
                Leaving::One(taken) => {
                    self.exit(queue, &definition, taken, reason, out);
                    continue;
                }
                Leaving::All(all) => all,
            };
            while self.fuel > 0
                && let Some(taken) = all.0.pop(|entry| self.messages.body_size(entry.message))
            {
                self.exit(queue, &definition, taken, reason, out);
            }
            if all.0.len() > 0 {
                // To the back, so that dead letters do not wait for a long purge.
                self.exits.push_back(Exit { leaving: Leaving::All(all), queue, definition, reason });
            } else if let Some((channel, reply)) = all.1.filter(|(channel, _)| self.channels.get(*channel).is_some()) {
                self.reply(channel, false, reply, out);
            }
        }
    }

    fn exit(&mut self, id: QueueId, definition: &Definition, taken: Taken, reason: Reason, out: Out) {
        let entry = taken.entry;
        self.burn(self.messages.body_size(entry.message) as usize / 8);
        let is_death = !matches!(reason, Reason::Purged | Reason::QueueDeleted);
        let mut failure = None;
        if let Some(rule) = definition.settings.dead_letter.as_ref().filter(|_| is_death) {
            let must_arrive = rule.at_least_once && self.queues.get(id).is_some();
            match self.dead_letter(definition, rule, taken, reason, must_arrive, out) {
                Ok(()) => {
                    if must_arrive {
                        self.queues[id].parked.retries = 0;
                    }
                    return self.retire(entry);
                }
                Err(_) if must_arrive => return self.park(id, taken, reason),
                Err(why) => failure = Some(why),
            }
        }
        let (vhost, queue) = (definition.vhost_name.as_ref(), Some(definition.name.as_ref()));
        self.totals.report(reason, vhost, queue, failure, self.messages.get(entry.message).envelope, out);
        self.retire(entry);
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
        let original = self.messages.get(taken.entry.message);
        let death = Death::record(&original, source.name.as_ref(), reason, self.now.wall / 1_000_000);
        let message = Message {
            envelope: Envelope {
                exchange: rule.exchange.as_ref(),
                routing_key: rule.routing_key.as_ref().map_or(original.envelope.routing_key, AsRef::as_ref),
                content: Content { properties: &death.properties, ..original.envelope.content },
            },
            extra_keys: if rule.routing_key.is_some() { Default::default() } else { original.extra_keys },
            has_died: true,
            failures: original.failures.saturating_add(taken.failures),
            ..original
        };
        let mut targets = Vec::new();
        self.router.route(&self.exchanges, vhost, exchange, &message, &mut targets);
        let failure = if targets.is_empty() { DeadLetterFailure::NoRoute } else { DeadLetterFailure::Cycle };
        targets.retain(|&target| match target {
            Target::Queue(queue) => !death.would_cycle_in(self.queues[queue].definition.name.as_ref()),
            Target::Requester(channel) => channel.is_some(),
        });
        if targets.is_empty() {
            return Err(failure);
        }
        let (size, priority, copy) =
            (message.envelope.content.body.len(), message.priority, message.encode(&mut self.spare_buffers));
        if must_arrive && targets.iter().any(|&target| self.is_full(target, size as u64)) {
            return Err(DeadLetterFailure::NoRoute);
        }
        self.burn(size + 256);
        let publish = Publish { message: self.messages.insert(copy), priority, ttl: NEVER, mandatory: false };
        for target in targets {
            self.hand_over(target, publish, None, out);
        }
        self.messages.release(publish.message, &mut self.spare_buffers);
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

    fn park(&mut self, id: QueueId, taken: Taken, reason: Reason) {
        let queue = &mut self.queues[id];
        queue.parked.entries.push((taken, reason));
        queue.parked.bytes += u64::from(self.messages.body_size(taken.entry.message));
        let wait = (FIRST_RETRY << queue.parked.retries.min(8)).min(LONGEST_RETRY);
        let deadline = queue.retry_at.min(self.now.monotonic + wait);
        self.timers.set(Timer::Retry(id), &mut queue.retry_at, deadline);
        self.enforce_limits(id);
    }

    /// Sends the parked dead letters out again, for their own reasons or for `instead`.
    pub(crate) fn release_parked(&mut self, id: QueueId, instead: Option<Reason>) {
        let queue = &mut self.queues[id];
        self.timers.set(Timer::Retry(id), &mut queue.retry_at, NEVER);
        let (definition, entries) = (queue.definition.clone(), std::mem::take(&mut queue.parked.entries));
        queue.parked.bytes = 0;
        queue.parked.retries += 1;
        for (taken, reason) in entries {
            self.evict(id, definition.clone(), taken, instead.unwrap_or(reason));
        }
        self.enforce_limits(id);
    }
}
