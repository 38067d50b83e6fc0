//! The invariants that hold between any two calls.

use crate::broker::Broker;
use crate::channel::Mode;
use crate::queue::{Entry, Overflow};
use crate::{Error, NEVER, refusal};
use std::collections::{BTreeMap, BTreeSet};

fn ensure(holds: bool, invariant: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(refusal!(InternalError, "broken invariant: {invariant}")) }
}

impl Broker {
    /// Checks every invariant by walking the whole broker. It is meant for tests and fuzzers.
    ///
    /// # Errors
    /// Names the first one that is broken.
    pub fn audit(&self) -> Result<(), Error> {
        self.audit_messages()?;
        self.audit_consumers()?;
        self.audit_queues()?;
        self.audit_owners()
    }

    fn audit_messages(&self) -> Result<(), Error> {
        let mut entries: Vec<Entry> = Vec::new();
        let mut holders = BTreeMap::new();
        for (_, queue) in self.queues.iter() {
            entries.extend(queue.ready.iter().map(|taken| taken.entry));
            entries.extend(queue.parked.entries.iter().map(|parked| parked.0.entry));
        }
        for (_, channel) in self.channels.iter() {
            entries.extend(channel.deliveries().map(|delivery| delivery.taken.entry));
            if let Mode::Transactional(transaction) = &channel.mode {
                transaction.publishes.iter().for_each(|routed| *holders.entry(routed.message).or_insert(0) += 1);
            }
        }
        entries.extend(self.exits.iter().chain(&self.held_exits).flat_map(|exit| exit.leaving.entries()));
        let ids: BTreeSet<u64> = entries.iter().map(|entry| entry.id).collect();
        ensure(ids.len() == entries.len(), "a message is in one place only")?;
        ensure(self.totals.entered - self.totals.retired == ids.len() as u64, "every message is accounted for")?;
        entries
            .iter()
            .filter_map(|entry| self.paging.handle(entry))
            .for_each(|handle| *holders.entry(handle).or_insert(0) += 1);
        ensure(self.paging.fetched.keys().all(|id| ids.contains(id)), "only a live message is fetched")?;
        ensure(self.messages.holders().eq(holders), "a message lives exactly as long as something holds it")?;
        ensure(
            (self.messages.memory() == 0) == (entries.is_empty() && self.messages.holders().next().is_none()),
            "memory is counted",
        )
    }

    fn audit_consumers(&self) -> Result<(), Error> {
        let mut held = BTreeMap::new();
        for delivery in self.channels.iter().flat_map(|(_, channel)| channel.deliveries()) {
            *held.entry(delivery.consumer).or_insert(0) += 1;
        }
        for (id, consumer) in self.consumers.iter() {
            ensure(held.remove(&id).unwrap_or(0) == consumer.held, "a consumer counts what it holds")?;
            ensure(consumer.is_subscribed || consumer.held > 0, "a finished consumer is forgotten")?;
            let channel = self.channels.get(consumer.channel);
            let is_listed = channel.map(|channel| channel.consumers.get(&consumer.tag) == Some(&id));
            ensure(is_listed == Some(consumer.is_subscribed), "a channel lists exactly its subscribers")?;
            let queue = self.queues.get(consumer.queue);
            ensure(queue.map_or(!consumer.is_subscribed, |queue| queue.rota.attached.contains(&id)), "attachment")?;
            let is_stuck =
                consumer.is_subscribed && consumer.has_room() && consumer.rank.is_none() && !consumer.is_throttled;
            ensure(!is_stuck, "a consumer with room is in line")?;
            let is_stopped = channel.is_some_and(|channel| channel.is_paused || channel.window_is_full());
            ensure(!consumer.is_throttled || is_stopped, "only a stopped channel throttles")?;
        }
        ensure(held.is_empty(), "a delivery has a consumer")
    }

    fn audit_queues(&self) -> Result<(), Error> {
        for (id, queue) in self.queues.iter() {
            let sizes: Vec<u64> =
                queue.ready.iter().map(|taken| self.messages.body_size(taken.entry.body).into()).collect();
            ensure(
                (sizes.len() as u32, sizes.iter().sum()) == (queue.ready.len(), queue.ready.bytes()),
                "queue length",
            )?;
            let consumers = || queue.rota.attached.iter().map(|&id| &self.consumers[id]);
            ensure(consumers().map(|consumer| consumer.held).sum::<u32>() == queue.unacked, "unacked count")?;
            let subscribed = consumers().filter(|consumer| consumer.is_subscribed).count();
            ensure(subscribed == queue.rota.subscribed as usize, "consumer count")?;
            let settings = &queue.definition.settings;
            ensure(settings.overflow != Overflow::DropHead || !queue.is_over_limit_with(0, 0), "length limit")?;
            if let Some(head) = queue.ready.head().filter(|_| !queue.is_postponed && !self.paging.starved.contains(&id))
            {
                ensure(queue.head_expires <= head.expires || queue.head_has_jumped, "the head's expiry has a timer")?;
                ensure(
                    settings.single_active || queue.rota.line.is_empty(),
                    "nothing waits while a consumer has room",
                )?;
            }
        }
        Ok(())
    }

    fn audit_owners(&self) -> Result<(), Error> {
        let listed: usize = self.connections.iter().map(|(_, connection)| connection.channels.len()).sum();
        ensure(listed == self.channels.len(), "a channel has a connection")?;
        let mut owners =
            self.queues.iter().filter_map(|(_, queue)| queue.definition.owner).chain(self.blocked.iter().copied());
        ensure(owners.all(|id| self.connections.get(id).is_some()), "a closed connection owns nothing")?;
        let requesters: usize = self.vhosts.iter().map(|(_, vhost)| vhost.requesters.len()).sum();
        let repliers = self.channels.iter().filter(|(_, channel)| channel.reply_consumer.is_some()).count();
        ensure(requesters == repliers, "a reply name has a channel")?;

        let queue_timers = self
            .queues
            .iter()
            .flat_map(|(_, queue)| [queue.head_expires, queue.lease_ends, queue.retry_at, queue.watch.stall_check]);
        let deadlines = queue_timers.chain(self.channels.iter().map(|(_, channel)| channel.ack_deadline));
        ensure(deadlines.filter(|&deadline| deadline != NEVER).count() == self.timers.len(), "a timer has an owner")?;
        let outbound: BTreeSet<_> =
            self.exchanges.iter().flat_map(|(_, exchange)| exchange.routes.bindings().iter()).collect();
        let to_queues = self.queues.iter().flat_map(|(_, queue)| queue.inbound.iter());
        let inbound =
            to_queues.chain(self.exchanges.iter().flat_map(|(_, exchange)| exchange.inbound.iter())).collect();
        ensure(outbound == inbound, "a binding has both ends")
    }
}
