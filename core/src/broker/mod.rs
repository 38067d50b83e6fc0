//! The broker owns the other parts, and lends them to one call at a time. It has no rule of its own.

mod admin;
mod audit;
mod queries;

use crate::access::Access;
use crate::budget::Budget;
use crate::config::Config;
use crate::containers::Containers;
use crate::context::Context;
use crate::dead_letters::{AwaitingRoom, record_all};
use crate::dispatch::Dispatcher;
use crate::drops::Drops;
use crate::error::{Error, refusal};
use crate::events::{Effects, NoEffects, Out, PagedEntry, Progress};
use crate::faults::Faults;
use crate::ids::{ChannelId, ConnectionId, RecordId};
use crate::names::Keys;
use crate::observe::Observer;
use crate::pressure::Pressure;
use crate::publish::check_size;
use crate::restore::Restore;
use crate::schedule::Schedule;
use crate::session::{Client, Sessions};
use crate::settle::LongSettlements;
use crate::store::{Body, StorageRoom, Store};
use crate::time::Time;
use crate::topology::Topology;
use crate::unrouted::Unrouted;
use leveret_codec::method::{BasicAck, BasicPublish};
use leveret_codec::{Content, Method};
use std::ops::Range;

/// A whole broker. See the [crate](crate) for an example.
pub struct Broker {
    config: Config,
    /// The time of the last call.
    now: Time,
    store: Store,
    schedule: Schedule,
    observer: Observer,
    sessions: Sessions,
    unrouted: Unrouted,
    drops: Drops,
    containers: Containers,
    topology: Topology,
    access: Access,
    pressure: Pressure,
    awaiting: AwaitingRoom,
    long_settlements: LongSettlements,
    faults: Faults,
}

impl Broker {
    /// A broker with the virtual host `/` and nothing in it but the standard exchanges.
    pub fn new(config: Config) -> Self {
        Self {
            now: Time::default(),
            store: Store::new(&config),
            schedule: Schedule::default(),
            observer: Observer::default(),
            sessions: Sessions::default(),
            unrouted: Unrouted::default(),
            drops: Drops::default(),
            containers: Containers::default(),
            topology: Topology::new(Keys::new(config.seed)),
            access: Access::new(config.guest),
            pressure: Pressure::default(),
            awaiting: AwaitingRoom::default(),
            long_settlements: LongSettlements::default(),
            faults: Faults::default(),
            config: Config {
                max_message_size: config.max_message_size.min(Body::MAX_SIZE),
                work_per_call: config.work_per_call.max(2),
                ..config
            },
        }
    }

    #[inline(always)]
    fn lend<'a>(&'a mut self, now: Time, out: Out<'a>) -> Dispatcher<'a> {
        self.now = now;
        let Self { config, store, schedule, observer, sessions, unrouted, drops, .. } = self;
        let budget = Budget::new(config.work_per_call);
        Dispatcher {
            cx: Context { now, budget, config, out, store, schedule, observer, sessions, unrouted, drops },
            containers: &mut self.containers,
            topology: &mut self.topology,
            access: &mut self.access,
            pressure: &mut self.pressure,
            awaiting: &mut self.awaiting,
            long_settlements: &mut self.long_settlements,
            faults: &mut self.faults,
        }
    }

    #[inline(always)]
    fn step<T>(&mut self, now: Time, out: Out, run: impl FnOnce(&mut Dispatcher) -> T) -> T {
        let mut dispatcher = self.lend(now, out);
        let result = run(&mut dispatcher);
        dispatcher.finish();
        result
    }

    /// A step for a channel, which an error closes. `cause` gives the id of the method.
    #[inline(always)]
    fn channel_step<T>(
        &mut self,
        now: Time,
        channel: ChannelId,
        cause: impl FnOnce() -> (u16, u16),
        out: Out,
        run: impl FnOnce(&mut Dispatcher) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.sessions.get(channel).is_none() {
            return Err(refusal!(ChannelError, "the channel is closed"));
        }
        self.step(now, out, |parts| run(parts).inspect_err(|error| parts.fail(channel, error, cause())))
    }

    /// Starts a connection.
    ///
    /// # Errors
    /// There is no such virtual host, or the user has no permission in it.
    pub fn connect(&mut self, client: Client) -> Result<ConnectionId, Error> {
        let vhost = self
            .topology
            .vhost(client.vhost)
            .ok_or_else(|| refusal!(NotAllowed, "vhost {} not found", client.vhost))?;
        let grant = (!client.is_trusted).then(|| self.access.grant(client.user, client.vhost)).transpose()?;
        let id = self.sessions.connect(client, vhost);
        if let Some(grant) = grant {
            self.access.restrict(id, grant);
        }
        self.observer.count_connection();
        Ok(id)
    }

    /// Ends a connection, if it is open. Its unacked messages are requeued and its exclusive queues deleted.
    pub fn disconnect(&mut self, now: Time, id: ConnectionId, out: &mut dyn Effects) {
        self.step(now, out, |parts| parts.disconnect(id));
    }

    /// Stops or resumes deliveries to a connection's consumers, as a host does for a client that reads slowly.
    pub fn set_paused(&mut self, now: Time, id: ConnectionId, is_paused: bool, out: &mut dyn Effects) {
        self.step(now, out, |parts| parts.set_paused(id, is_paused));
    }

    /// Starts a channel. `number` only comes back in its [`Address`](crate::Address).
    ///
    /// # Errors
    /// The connection is closed.
    pub fn open_channel(&mut self, id: ConnectionId, number: u16) -> Result<ChannelId, Error> {
        self.sessions.open_channel(id, number).inspect(|_| self.observer.count_channel())
    }

    /// Ends a channel, if it is open. Its unacked messages are requeued.
    pub fn close_channel(&mut self, now: Time, id: ChannelId, out: &mut dyn Effects) {
        if self.sessions.get(id).is_some() {
            self.step(now, out, |parts| parts.close_channels(&[id]));
        }
    }

    /// Runs any method of a channel except publish, open and close, and sends its reply. If earlier work must come
    /// first, it does that too, however much there is.
    ///
    /// # Errors
    /// A refusal has closed the channel, or the connection unless its code [is soft](crate::Code::is_soft), and the
    /// close has been sent. A host with storage must use [`try_call`](Self::try_call), since this cannot wait for a read.
    pub fn call(&mut self, now: Time, channel: ChannelId, method: &Method, out: &mut dyn Effects) -> Result<(), Error> {
        self.until_done(now, out, |broker, out| broker.try_call(now, channel, method, out))
    }

    /// As [`call`](Self::call), for a host that wants each call to be short.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    #[inline]
    pub fn try_call(
        &mut self,
        now: Time,
        channel: ChannelId,
        method: &Method,
        out: &mut dyn Effects,
    ) -> Result<Progress, Error> {
        self.channel_step(now, channel, || method.id(), out, |parts| parts.call(channel, method))
    }

    /// Acks each of these tags, with the same outcome as one [`try_call`](Self::try_call) for each, and in less time.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    #[inline]
    pub fn ack_each(
        &mut self,
        now: Time,
        channel: ChannelId,
        tags: Range<u64>,
        out: &mut dyn Effects,
    ) -> Result<Progress, Error> {
        if self.sessions.get(channel).is_some_and(|channel| channel.is_settling()) {
            return Ok(Progress::Later);
        }
        self.channel_step(now, channel, || BasicAck::ID, out, |parts| parts.settler().ack_each(channel, tags))?;
        Ok(Progress::Done)
    }

    /// Publishes a message.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    pub fn publish(
        &mut self,
        now: Time,
        channel: ChannelId,
        publish: BasicPublish,
        content: Content,
        out: &mut dyn Effects,
    ) -> Result<(), Error> {
        self.until_done(now, out, |broker, out| broker.try_publish(now, channel, publish, content, out))
    }

    /// As [`publish`](Self::publish), for a host that wants each call to be short.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    #[inline]
    pub fn try_publish(
        &mut self,
        now: Time,
        channel: ChannelId,
        publish: BasicPublish,
        content: Content,
        out: &mut dyn Effects,
    ) -> Result<Progress, Error> {
        self.channel_step(
            now,
            channel,
            || BasicPublish::ID,
            out,
            |parts| parts.publisher().publish(channel, publish, content),
        )
    }

    fn until_done(
        &mut self,
        now: Time,
        out: Out,
        mut attempt: impl FnMut(&mut Self, Out) -> Result<Progress, Error>,
    ) -> Result<(), Error> {
        let mut was_idle = false;
        while attempt(self, out)? == Progress::Later {
            if std::mem::replace(&mut was_idle, !self.has_work()) && was_idle {
                return Err(refusal!(ResourceError, "the command must wait for stored messages to be read"));
            }
            self.advance(now, out);
        }
        Ok(())
    }

    /// Checks a publish by its announced size, so that a host need not collect a body that will be refused.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    pub fn admit(&mut self, now: Time, channel: ChannelId, body_size: u64, out: &mut dyn Effects) -> Result<(), Error> {
        self.channel_step(now, channel, || BasicPublish::ID, out, |parts| check_size(body_size, parts.cx.config))
    }

    /// Whether a publish with these encoded properties would add to a shortage for which its connection is blocked. A host
    /// can then stop reading before the body, until [`Event::Unblocked`](crate::Event::Unblocked) or
    /// [`Event::Exempt`](crate::Event::Exempt).
    pub fn adds_to_block(
        &mut self,
        now: Time,
        channel: ChannelId,
        publish: BasicPublish,
        properties: &[u8],
        out: &mut dyn Effects,
    ) -> bool {
        self.lend(now, out).publisher().adds_to_block(channel, publish, properties) == Some(true)
    }

    /// Fires the timers that are due, and goes on with what earlier calls left.
    pub fn advance(&mut self, now: Time, out: &mut dyn Effects) {
        self.step(now, out, |parts| parts.advance());
    }

    /// Makes the broker report [`Fact`](crate::Fact)s from now on, and starts to take back those of an earlier run.
    ///
    /// `last_id` is the highest id that run can have used. Copies up to `in_doubt` may have been delivered without
    /// that being stored, and come back marked as redelivered.
    pub fn restore(&mut self, now: Time, last_id: RecordId, in_doubt: RecordId) -> Restore<'_> {
        self.store.make_durable(now, last_id, in_doubt);
        // `NoEffects` has no size, so nothing is allocated or leaked.
        Restore::new(self.lend(now, Box::leak(Box::new(NoEffects))))
    }

    /// Moves out of memory what the cache has no room for, as [`advance`](Self::advance) does. Call it after restoring.
    pub fn trim_cache(&mut self, out: &mut dyn Effects) {
        self.lend(self.now, out).trim_cache();
    }

    /// Hands over a message that [`Effects::fetch`] asked for. Call [`advance`](Self::advance) after a batch of them.
    ///
    /// Give `None` for one that is damaged. That copy then leaves its queue, and is never settled.
    pub fn load(&mut self, id: RecordId, message: Option<&[u8]>) {
        self.store.load(id, message);
    }

    /// As [`load`](Self::load), for [`Effects::fetch_page`]. Give no entries for a page that is damaged.
    pub fn load_page(&mut self, id: RecordId, entries: Vec<PagedEntry>) {
        self.store.load_page(id, entries);
    }

    /// Says how full the storage is, and how many bytes one message or transaction may take. It takes effect with the
    /// next call.
    #[inline]
    pub fn set_storage_room(&mut self, room: StorageRoom, free_bytes: u64) {
        let has_more = free_bytes > self.store.free_bytes() && !self.awaiting.is_empty();
        self.pressure.note_eased(room > self.store.room() || has_more);
        self.store.set_room(room, free_bytes);
    }

    /// Records every dead letter that has not arrived. A host calls it last, before it closes its storage.
    pub fn record_dead_letters(&mut self, out: &mut dyn Effects) {
        let Dispatcher { awaiting, containers, mut cx, .. } = self.lend(self.now, out);
        record_all(awaiting, containers, &mut cx);
    }
}
