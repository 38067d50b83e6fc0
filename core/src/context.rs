//! What queues and delayed exchanges need during one call: the time, the work budget, the receiver of effects, and the
//! parts that they share.

use crate::budget::Budget;
use crate::config::Config;
use crate::container::{Container, Place};
use crate::drops::{Drops, LateReply, NextDrop};
use crate::events::{DropCause, Durable, Event, LifeEvent, Out, Step};
use crate::ids::{ChannelId, ContainerId, RecordId};
use crate::message::Arrival;
use crate::names::Keys;
use crate::observe::{Observer, Subject};
use crate::schedule::{Need, Schedule, Waiter};
use crate::session::Sessions;
use crate::store::{Copies, Entry, Handle, Store};
use crate::time::{Micros, Time};
use crate::unrouted::Unrouted;
use leveret_codec::{BString, Method};

pub(crate) struct Context<'a> {
    pub now: Time,
    pub budget: Budget,
    pub config: &'a Config,
    pub out: Out<'a>,
    pub store: &'a mut Store,
    pub schedule: &'a mut Schedule,
    pub observer: &'a mut Observer,
    pub sessions: &'a mut Sessions,
    pub unrouted: &'a mut Unrouted,
    pub drops: &'a mut Drops,
}

impl Context<'_> {
    pub fn generate_name(&mut self, prefix: &str) -> BString {
        Keys::new(self.config.seed).generate(prefix, self.store.next_id())
    }

    pub fn reply<'a>(&mut self, channel: ChannelId, method: impl Into<Method<'a>>) {
        self.out.event(self.sessions[channel].address(), Event::Reply(&method.into()));
    }

    /// For a reply which promises that something is stored.
    pub fn reply_after<'a>(&mut self, facts: Durable, channel: ChannelId, method: impl Into<Method<'a>>) {
        self.out.await_storage(self.sessions[channel].address(), facts);
        self.reply(channel, method);
    }

    /// Makes a container's entry for a message that arrives.
    #[inline(always)]
    pub fn make_entry(
        &mut self,
        copies: &mut Copies,
        container: &Container,
        arrival: Arrival,
        is_stored: bool,
        expires: Micros,
    ) -> Entry {
        let entry = self.store.make_entry(copies, container, is_stored, (self.now, expires), self.out);
        if self.observer.is_tracing() {
            self.trace_entry(container, entry, arrival.origin);
        }
        entry
    }

    #[cold]
    fn trace_entry(&mut self, container: &Container, entry: Entry, origin: RecordId) {
        let event = if container.is_delay() { LifeEvent::Delayed } else { LifeEvent::Routed };
        let due = container.is_delay().then(|| self.now.wall_at(entry.expires));
        self.out.trace(Step { due, origin, ..subject(self.store, container, entry).step(event, self.now) });
    }

    /// Traces a message that is on a channel and in no queue: a publish, or a direct reply.
    #[cold]
    pub fn trace_on_channel(&mut self, event: LifeEvent, channel: ChannelId, id: RecordId, message: Handle) {
        let place = (self.sessions.connection_of(channel).vhost_name(), None);
        let step = Subject { id, place, message: self.store.envelope(Some(message)) }.step(event, self.now);
        self.out.trace(Step { client: Some(self.sessions[channel].address()), ..step });
    }

    /// Counts and reports the drop of a message that has no entry, because no queue took it.
    pub fn report_refused(&mut self, message: Handle, origin: RecordId, place: Place, cause: DropCause) {
        let subject = Subject { id: origin, place, message: self.store.envelope(Some(message)) };
        self.observer.dropped(subject, cause, self.now, self.out);
    }

    /// Discards an entry at once.
    pub fn drop_entry(&mut self, mut entry: Entry, source: &Container, cause: DropCause) {
        self.store.take_read(&mut entry);
        self.budget.spend(if self.observer.reports_drops() { self.store.body_size(&entry) as usize } else { 0 });
        self.observer.dropped(subject(self.store, source, entry), cause, self.now, self.out);
        self.store.remove_entry(entry, source.account, self.out);
    }

    /// Discards pending entries until the budget is spent or one has to be read first.
    pub fn run_drops(&mut self) {
        while !self.budget.is_spent() && self.drops.can_run() && self.drops.prepare(self.store, self.out) {
            let is_unread = |entry| self.observer.reports_drops() && !self.store.is_loaded(&entry);
            if self.drops.first_entry().is_some_and(is_unread) {
                self.store.read_ahead(&mut self.drops.entries(), self.store.read_window(), self.out);
                return self.drops.set_awaits_read(true);
            }
            let Some(NextDrop { entry, source, reason, reply, has_more }) = self.drops.next(self.store) else { return };
            if let Some(entry) = entry {
                self.drop_entry(entry, &source, (reason, None));
            }
            if let Some(reply) = reply {
                self.send_late_reply(*reply);
            } else if has_more && self.budget.is_spent() {
                self.drops.rotate();
            }
        }
    }

    fn send_late_reply(&mut self, LateReply { channel: id, method, after, cancelled }: LateReply) {
        let Some(channel) = self.sessions.get_mut(id) else { return };
        channel.set_owes_reply(false);
        let address = channel.address();
        self.reply_after(after, id, method);
        cancelled.iter().for_each(|tag| self.out.event(address, Event::Cancelled(tag.as_ref())));
        self.out.resume(address);
    }

    /// Wakes each waiter on this container whose need is now met.
    pub fn wake_waiters(&mut self, id: ContainerId, is_met: impl Fn(&Self, Need) -> bool) {
        for (need, waiter) in self.schedule.take_waiters(id) {
            match waiter {
                _ if !is_met(self, need) => self.schedule.add_waiter(waiter, (id, need)),
                Waiter::Command(address) => self.out.resume(address),
                Waiter::Routing(source) => self.unrouted.make_routable(source),
                Waiter::AwaitingRoom => self.schedule.set_may_have_room(true),
                Waiter::Deletion(queue) => self.schedule.add_deletion(queue),
            }
        }
    }
}

/// An entry, as reports and the trace describe it.
pub(crate) fn subject<'a>(store: &'a Store, container: &'a Container, entry: Entry) -> Subject<'a> {
    Subject { id: entry.id, place: container.place(), message: store.envelope(entry.body.handle()) }
}
