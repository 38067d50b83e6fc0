//! Questions to the broker, each passed on to the parts that know the answer.

use super::Broker;
use crate::access::Login;
use crate::config::Config;
use crate::error::{Error, refusal};
use crate::events::{Effects, Progress};
use crate::ids::{ChannelId, ConnectionId, ContainerId, QueueId, RecordId};
use crate::inspect::{self, BindingInfo, ChannelInfo, ExchangeInfo, QueueInfo, UnackedInfo, WaitingInfo};
use crate::observe::Totals;
use crate::ordering::Ordering;
use crate::session::Channel;
use crate::time::Micros;
use crate::topology::{Exchange, Vhost};
use leveret_codec::{BStr, Table};

/// What a host needs in order to run the broker.
impl Broker {
    /// What it was made with.
    #[inline]
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Whether [`advance`](Self::advance) has something to do now.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.store.has_new_reads()
            || self.unrouted.has_routable()
            || self.store.needs_trim()
            || self.drops.can_run()
            || self.containers.queues.has_postponed()
            || self.is_settling()
            || self.schedule.may_have_room()
            || self.pressure.has_eased(&self.store)
            || self.deadline() <= self.now.monotonic
    }

    /// When [`advance`](Self::advance) must next be called, or [`NEVER`](crate::NEVER).
    #[inline]
    pub fn deadline(&self) -> Micros {
        self.schedule.deadline()
    }

    /// As [`deadline`](Self::deadline), without the `x-expires` of queues, which a restart puts off.
    #[inline]
    pub fn lasting_deadline(&self) -> Micros {
        self.schedule.deadline_without_leases()
    }

    /// Whether a client could be waiting for what time alone will bring: a dead letter, an unblock or, if the host
    /// reports drops, a drop. A host keeps its process alive for these.
    pub fn deadline_is_awaited(&self) -> bool {
        let any_expiry_matters =
            self.is_blocking() || (self.observer.reports_drops() && self.sessions.has_connections());
        (self.schedule.will_pass_on() && (self.containers.queues.has_consumers() || any_expiry_matters))
            || (self.schedule.will_drop() && any_expiry_matters)
    }

    /// The highest id given out so far.
    pub fn last_id(&self) -> RecordId {
        self.store.last_id()
    }

    /// Whether all that was due by this time, or accepted up to this [id](Self::last_id), has been done, apart from what
    /// waits for room. A host waits for that before it closes the broker, changes a policy or deletes a virtual host.
    pub fn has_caught_up(&self, time: Micros, last_id: RecordId) -> bool {
        let Self { containers, topology, unrouted, schedule, .. } = self;
        let ordering = Ordering { containers, topology, unrouted, schedule, now: self.now.monotonic };
        self.drops.is_empty() && !self.is_settling() && ordering.has_caught_up(time, last_id)
    }

    /// Whether the messages of a long nack or of a closed channel are still on their way back, or a closed
    /// connection's queues are still being deleted. Until then the counts of those queues are not final.
    #[inline]
    pub fn is_settling(&self) -> bool {
        !self.long_settlements.is_empty() || self.schedule.has_deletions()
    }

    /// [`Progress::Later`] while a channel of the connection, or the one given, is still at work on a command. A host
    /// waits for that before it answers a close, so that the answer comes after all that the client asked for.
    pub fn finish_commands(&self, id: ConnectionId, only: Option<ChannelId>) -> Progress {
        let is_at_work = |channel: &Channel| channel.is_settling() || channel.owes_reply();
        let is_any_at_work = match only {
            Some(channel) => self.sessions.get(channel).is_some_and(is_at_work),
            None => self.sessions.channels_of(id).any(is_at_work),
        };
        if is_any_at_work { Progress::Later } else { Progress::Done }
    }

    /// The bytes that messages take in memory, which [`Config::memory_limit`] bounds.
    #[inline]
    pub fn memory_used(&self) -> u64 {
        self.store.memory_used()
    }

    /// Whether any connection has been told to stop publishing.
    #[inline]
    pub fn is_blocking(&self) -> bool {
        self.pressure.is_blocking()
    }

    /// What is short, in the words of `connection.blocked`.
    pub fn alarm(&self) -> Option<&'static str> {
        self.pressure.alarm(&self.store, &self.config)
    }

    /// Whether the connection has part in transactions so large that a block may never lift before they end.
    pub fn must_reach_commit(&self, id: ConnectionId) -> bool {
        self.pressure.has_large_transactions(&self.config)
            && self.sessions.channels_of(id).filter_map(Channel::transaction).any(|transaction| transaction.bytes > 0)
    }
}

/// Users and their rights.
impl Broker {
    /// Every setting, sorted by kind, virtual host and name.
    pub fn settings(&self) -> impl Iterator<Item = Table<'_>> {
        self.access.settings()
    }

    /// The setting of the user with this name.
    pub fn user(&self, name: &BStr) -> Option<Table<'_>> {
        self.access.user(name)
    }

    /// What to do with a login. `password` is `None` if a certificate vouches for the user.
    pub fn login(&self, user: &BStr, password: Option<&[u8]>, is_loopback: bool) -> Login {
        self.access.login(user, password, is_loopback)
    }

    /// Whether this is the name `guest`, and no user with that name has been defined.
    pub fn is_built_in_guest(&self, user: &BStr) -> bool {
        self.access.is_built_in_guest(user)
    }

    /// Whether any user but `guest` is defined, and so could log in from another machine.
    pub fn has_own_user(&self) -> bool {
        self.access.has_own_user()
    }

    /// Whether the built-in guest may no longer log in. A host then closes the connections on which it has.
    pub fn guest_has_ended(&self) -> bool {
        self.access.guest_has_ended()
    }

    /// Whether a user may connect to a virtual host.
    pub fn may_use(&self, user: &BStr, vhost: &BStr) -> bool {
        self.access.grant(user, vhost).is_ok()
    }

    /// Whether a user may read from a queue, for a host that shows messages by another way than AMQP.
    pub fn may_read(&self, user: &BStr, vhost: &BStr, queue: &BStr) -> bool {
        self.access.grant(user, vhost).and_then(|grant| grant.check_read(queue)).is_ok()
    }
}

/// What an operator looks at.
impl Broker {
    /// The broker's counters.
    pub fn totals(&self) -> &Totals {
        self.observer.totals()
    }

    /// How many messages have been delayed, and have not reached their queues yet.
    pub fn delayed(&self) -> u64 {
        let waiting: usize = self.containers.delays.iter().map(|delay| delay.len()).sum();
        let busy = self.unrouted.busy().filter(|id| matches!(id, ContainerId::Delay(_)));
        (waiting + busy.map(|id| self.unrouted.letters(id).count()).sum::<usize>() + self.awaiting.count_delayed())
            as u64
    }

    /// How many dead letters and delayed messages wait for room in the storage, and how many for memory.
    pub fn awaiting_room(&self) -> (u64, u64) {
        self.awaiting.counts(&self.containers, &self.store)
    }

    /// The names of the virtual hosts.
    pub fn vhosts(&self) -> impl Iterator<Item = &BStr> {
        self.topology.vhosts().map(Vhost::name)
    }

    /// Every exchange but the default ones.
    pub fn exchanges(&self) -> impl Iterator<Item = ExchangeInfo<'_>> {
        self.topology.exchanges().map(|exchange| ExchangeInfo::of(exchange, &self.topology, &self.containers))
    }

    /// Every binding but the implicit ones of the default exchanges.
    pub fn bindings(&self) -> impl Iterator<Item = BindingInfo<'_>> {
        let bindings = self.topology.exchanges().flat_map(Exchange::bindings);
        bindings.map(|binding| BindingInfo::of(binding, &self.topology, &self.containers))
    }

    /// The channels of a connection.
    pub fn channels(&self, id: ConnectionId) -> impl Iterator<Item = ChannelInfo> {
        self.sessions.channels_of(id).map(ChannelInfo::of)
    }

    /// Every queue of every virtual host, in no useful order.
    pub fn queues(&self) -> impl Iterator<Item = QueueInfo<'_>> {
        self.containers.queues.iter().map(|(_, queue)| QueueInfo::of(queue))
    }

    /// The queue with this name, if there is one.
    pub fn queue(&self, vhost: &BStr, name: &BStr) -> Option<QueueInfo<'_>> {
        self.find_queue(vhost, name).ok().map(|id| QueueInfo::of(&self.containers.queues[id]))
    }

    /// A queue's ready messages, in the order in which they would be delivered. A durable broker lists only as many as
    /// it has been [prepared](Self::prepare_peek) for, or more.
    ///
    /// # Errors
    /// There is no such queue.
    pub fn peek(&self, vhost: &BStr, queue: &BStr) -> Result<impl Iterator<Item = WaitingInfo<'_>>, Error> {
        let ready = self.containers.queues[self.find_queue(vhost, queue)?].ready_messages();
        Ok(ready.map(|queued| WaitingInfo::of(queued, &self.store)))
    }

    /// The `limit` messages of a queue that have been unacked the longest, oldest first.
    ///
    /// # Errors
    /// There is no such queue.
    pub fn unacked(&self, vhost: &BStr, queue: &BStr, limit: usize) -> Result<Vec<UnackedInfo<'_>>, Error> {
        Ok(inspect::unacked(
            self.find_queue(vhost, queue)?,
            limit,
            &self.containers.queues,
            &self.sessions,
            &self.store,
        ))
    }

    /// Gives a hint for each durable queue with messages that are not stored because they have no delivery mode. It looks
    /// at every message, so it is meant for tests, before a restart.
    pub fn explain_restart(&self, out: &mut dyn Effects) {
        inspect::explain_restart(&self.containers.queues, &self.sessions, &self.store, out);
    }

    pub(super) fn find_queue(&self, vhost: &BStr, name: &BStr) -> Result<QueueId, Error> {
        let vhost = self.topology.vhost(vhost).ok_or_else(|| refusal!(NotFound, "no vhost '{vhost}'"))?;
        self.topology[vhost].require_queue(name)
    }
}
