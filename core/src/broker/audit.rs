//! Has each part check its invariants, and checks that the parts agree with each other.

use super::Broker;
use crate::delay::Delay;
use crate::error::{Error, ensure};
use crate::session::{Channel, Delivery};
use crate::store::Entry;
use crate::topology::Vhost;
use crate::unrouted::LETTER_OVERHEAD;

impl Broker {
    /// Checks every invariant by walking the whole broker. It is meant for tests and fuzzers.
    ///
    /// # Errors
    /// Names the first one that is broken.
    pub fn audit(&self) -> Result<(), Error> {
        let (queues, channels) = (&self.containers.queues, || self.sessions.channels());
        let deliveries: Vec<_> =
            channels().flat_map(Channel::deliveries).chain(self.long_settlements.abandoned()).copied().collect();
        self.audit_store(&deliveries)?;
        queues.audit_consumers(&deliveries, &self.sessions)?;
        queues.audit_queues(self.now.monotonic, &self.store, &self.unrouted, &self.sessions)?;
        self.sessions.audit()?;
        self.topology.audit(|id| queues.get(id).is_some())?;

        ensure(self.pressure.blocked().all(|id| self.sessions.connection(id).is_some()), "a block has a connection")?;
        ensure(self.unrouted.busy().all(|id| self.unrouted.first(id).is_some()), "a busy list has an unrouted letter")?;
        let requesters: usize = self.topology.vhosts().map(Vhost::requester_count).sum();
        ensure(requesters == channels().filter_map(Channel::reply_consumer).count(), "a reply name has a channel")?;
        let timers = queues.timer_count()
            + channels().filter(|channel| channel.has_ack_timer()).count()
            + self.containers.delays.iter().filter(|delay| delay.has_timer()).count();
        ensure(timers == self.schedule.timer_count(), "a timer has an owner")
    }

    fn audit_store(&self, deliveries: &[Delivery]) -> Result<(), Error> {
        let unrouted = self.unrouted.busy().flat_map(|id| self.unrouted.letters(id)).map(|letter| letter.queued.entry);
        let mut entries: Vec<Entry> = unrouted.chain(self.awaiting.entries()).collect();
        let delayed: Vec<Entry> = self.containers.delays.iter().flat_map(Delay::entries).collect();
        let list_memory = entries.len() as u64 * LETTER_OVERHEAD;
        self.store.audit_list_memory(list_memory + self.drops.list_memory())?;
        entries.extend(delayed.into_iter().chain(self.drops.entries()));
        entries.extend(deliveries.iter().map(|delivery| delivery.queued.entry));
        for (_, queue) in self.containers.queues.iter() {
            entries.extend(
                queue.unpaged_messages().chain(queue.parked().map(|(queued, _)| queued)).map(|queued| queued.entry),
            );
        }
        let transactions = self.sessions.channels().filter_map(Channel::transaction);
        self.store
            .audit(&entries, transactions.flat_map(|transaction| &transaction.publishes).map(|routed| routed.message))
    }
}
