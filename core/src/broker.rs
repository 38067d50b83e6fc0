//! The state machine's parts, and the way into it.

use crate::arena::Arena;
use crate::channel::Channel;
use crate::connection::Connection;
use crate::consume::Consumer;
use crate::exit::Exit;
use crate::faults::Faults;
use crate::inspect::Totals;
use crate::message::{Messages, SpareBuffers};
use crate::names::{Keys, NameMap};
use crate::paging::Paging;
use crate::queue::{Queue, QueueId};
use crate::routing::{Binding, Exchange, Router};
use crate::settings::{Key, Setting};
use crate::settle::Outcome;
use crate::sorted::{SortedMap, SortedSet};
use crate::timers::Timers;
use crate::topology::{Vhost, VhostId};
use crate::{Address, ChannelId, Config, ConnectionId, Effects, Error, RecordId, StorageRoom, Time, refusal};
use leveret_codec::method::*;
use leveret_codec::{BString, Content};
use std::collections::VecDeque;
use std::ops::Range;

pub(crate) type Out<'a> = &'a mut dyn Effects;

/// How much one call may do beyond its command, in bytes of messages handled.
const FUEL: i64 = 96 << 10;
/// How far deliveries to many queues at once may overdraw that.
pub(crate) const MOST_DEBT: i64 = -(4 << 20);
/// What handling a message costs on top of its size.
const HANDLING: i64 = 96;

/// A whole broker. See the [crate](crate) for an example.
pub struct Broker {
    pub(crate) config: Config,
    pub(crate) keys: Keys,
    pub(crate) now: Time,
    pub(crate) fuel: i64,
    /// The last number given to an entry or a generated name.
    pub(crate) serial: u64,
    pub(crate) reports_drops: bool,
    pub(crate) is_tracing: bool,
    /// For the trace: the id of the publish or the entry that the message in hand comes from.
    pub(crate) origin: RecordId,
    pub(crate) faults: Faults,
    /// How many messages delayed exchanges hold.
    pub(crate) delayed: u64,

    /// Whether it reports facts.
    pub(crate) is_durable: bool,
    /// The id of the definition that is being restored.
    pub(crate) restoring: Option<RecordId>,
    /// Entries up to this one may have been delivered before a crash.
    pub(crate) in_doubt: RecordId,
    pub(crate) stored_bindings: SortedMap<Binding, RecordId>,
    /// How many queues the message in hand goes to, until its first stored copy has been reported.
    pub(crate) unreported_copies: Option<usize>,
    pub(crate) storage_room: StorageRoom,
    pub(crate) paging: Paging,
    /// Messages have been loaded, or room for them made, since the last [`advance`](Self::advance).
    pub(crate) has_loaded: bool,

    pub(crate) settings: SortedMap<Key, Setting>,
    pub(crate) vhost_names: NameMap<VhostId>,
    pub(crate) vhosts: Arena<Vhost>,
    pub(crate) exchanges: Arena<Exchange>,
    pub(crate) queues: Arena<Queue>,
    pub(crate) connections: Arena<Connection>,
    pub(crate) channels: Arena<Channel>,
    pub(crate) consumers: Arena<Consumer>,
    pub(crate) messages: Messages,
    pub(crate) spare_buffers: SpareBuffers,
    pub(crate) timers: Timers,
    pub(crate) router: Router,

    /// Messages that have left their queues and are yet to be dead-lettered or dropped.
    pub(crate) exits: VecDeque<Exit>,
    /// Those that would write a copy, and wait for room in the storage.
    pub(crate) held_exits: VecDeque<Exit>,
    /// Queues that ran out of fuel.
    pub(crate) postponed: VecDeque<QueueId>,
    /// Connections that have been told to stop publishing.
    pub(crate) blocked: SortedSet<ConnectionId>,
    pub(crate) totals: Totals,
}

impl Broker {
    /// A broker with the virtual host `/` and nothing in it but the standard exchanges.
    pub fn new(config: Config) -> Self {
        let keys = Keys::new(config.seed);
        let mut broker = Self {
            config,
            keys,
            now: Time::default(),
            fuel: 0,
            serial: 0,
            reports_drops: false,
            is_tracing: false,
            origin: 0,
            delayed: 0,
            faults: Faults::default(),
            is_durable: false,
            restoring: None,
            in_doubt: 0,
            stored_bindings: SortedMap::default(),
            unreported_copies: None,
            storage_room: StorageRoom::Plenty,
            paging: Paging::default(),
            has_loaded: false,
            settings: SortedMap::default(),
            vhost_names: NameMap::with_hasher(keys),
            vhosts: Arena::default(),
            exchanges: Arena::default(),
            queues: Arena::default(),
            connections: Arena::default(),
            channels: Arena::default(),
            consumers: Arena::default(),
            messages: Messages::default(),
            spare_buffers: SpareBuffers::default(),
            timers: Timers::default(),
            router: Router::default(),
            exits: VecDeque::new(),
            held_exits: VecDeque::new(),
            postponed: VecDeque::new(),
            blocked: SortedSet::default(),
            totals: Totals::default(),
        };
        broker.create_vhost("/".into());
        broker
    }

    /// What it was made with.
    #[inline]
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Says whether [`Effects::dropped`] is wanted. A message that is on disk is read back for it.
    pub fn report_drops(&mut self, enabled: bool) {
        self.reports_drops = enabled;
    }

    /// Runs any method of a channel except publish, open and close, and sends its reply.
    ///
    /// # Errors
    /// A refusal has closed the channel, or the connection unless its code [is soft](crate::Code::is_soft), and the
    /// close has been sent.
    pub fn call(&mut self, now: Time, channel: ChannelId, method: &Method, out: &mut dyn Effects) -> Result<(), Error> {
        self.command(now, channel, || method.id(), out, |broker, out| broker.run(channel, method, out))
    }

    /// Acks each of these tags, with the same outcome as one [`call`](Self::call) for each, and in less time.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    pub fn ack_each(
        &mut self,
        now: Time,
        channel: ChannelId,
        tags: Range<u64>,
        out: &mut dyn Effects,
    ) -> Result<(), Error> {
        self.command(now, channel, || BasicAck::ID, out, |broker, out| broker.ack_run(channel, tags, out))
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
        self.command(
            now,
            channel,
            || BasicPublish::ID,
            out,
            |broker, out| broker.accept(channel, publish, content, out),
        )
    }

    /// Checks a publish by its announced size, so that a host need not collect a body that will be refused.
    ///
    /// # Errors
    /// As for [`call`](Self::call).
    pub fn admit(&mut self, now: Time, channel: ChannelId, body_size: u64, out: &mut dyn Effects) -> Result<(), Error> {
        self.command(now, channel, || BasicPublish::ID, out, |broker, _| broker.check_size(body_size))
    }

    /// Fires the timers that are due, and goes on with what earlier calls left.
    pub fn advance(&mut self, now: Time, out: &mut dyn Effects) {
        if self.has_loaded {
            self.resume_starved(now, out);
        }
        self.step(now, out, |broker, out| {
            for _ in 0..broker.postponed.len() {
                // Half of the fuel is kept for timers and exits, so that a long backlog cannot starve them.
                if broker.fuel < FUEL / 2 {
                    break;
                }
                let Some(id) = broker.postponed.pop_front() else { break };
                if let Some(queue) = broker.queues.get_mut(id) {
                    queue.is_postponed = false;
                    broker.serve(id, out);
                }
            }
            broker.fuel = broker.fuel.max(FUEL / 2);
            broker.fire_timers(out);
            broker.fuel = broker.fuel.max(FUEL / 2);
        });
    }

    /// Whether [`advance`](Self::advance) has something to do now.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.has_loaded || self.exits_can_run() || !self.postponed.is_empty() || self.deadline() <= self.now.monotonic
    }

    #[inline]
    pub(crate) fn step<T>(&mut self, now: Time, out: Out, run: impl FnOnce(&mut Self, Out) -> T) -> T {
        (self.now, self.fuel) = (now, FUEL);
        let result = run(self, out);
        if self.exits_can_run() {
            self.run_exits(out);
        }
        self.resume_if_roomy();
        if !self.blocked.is_empty() {
            self.unblock_if_relieved(out);
        }
        result
    }

    #[inline]
    fn command(
        &mut self,
        now: Time,
        channel: ChannelId,
        cause: impl FnOnce() -> (u16, u16),
        out: Out,
        run: impl FnOnce(&mut Self, Out) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.channels.get(channel).is_none() {
            return Err(refusal!(ChannelError, "the channel is closed"));
        }
        self.step(now, out, |broker, out| {
            run(broker, out).inspect_err(|error| broker.fail(channel, error, cause(), out))
        })
    }

    fn run(&mut self, id: ChannelId, method: &Method, out: Out) -> Result<(), Error> {
        self.authorize(id, method)?;
        let (reply, no_wait): (Method, bool) = match *method {
            Method::BasicAck(ack) => return self.settle(id, ack.delivery_tag, ack.multiple, Outcome::Ack, out),
            Method::BasicNack(nack) => {
                return self.settle(id, nack.delivery_tag, nack.multiple, Outcome::refused(nack.requeue), out);
            }
            Method::BasicReject(reject) => {
                return self.settle(id, reject.delivery_tag, false, Outcome::refused(reject.requeue), out);
            }
            Method::BasicGet(get) => return self.get(id, get, out),
            Method::BasicConsume(consume) => return self.consume(id, consume, out),
            Method::BasicCancel(cancel) => return self.cancel(id, cancel, out),
            Method::BasicQos(qos) => return self.set_qos(id, qos, out),
            Method::QueueDeclare(declare) => return self.declare_queue(id, declare, out),
            Method::QueuePurge(purge) => return self.purge(id, purge, out),
            Method::QueueDelete(delete) => return self.delete_named_queue(id, delete, out),
            Method::BasicRecoverAsync(recover) => return self.recover(id, recover.requeue, out),
            Method::BasicRecover(recover) => {
                (self.recover(id, recover.requeue, out).map(|()| BasicRecoverOk {})?.into(), false)
            }
            Method::QueueBind(bind) => (self.bind_queue(id, bind, out)?.into(), bind.no_wait),
            Method::QueueUnbind(unbind) => (self.unbind_queue(id, unbind, out)?.into(), false),
            Method::ExchangeDeclare(declare) => (self.declare_exchange(id, declare, out)?.into(), declare.no_wait),
            Method::ExchangeDelete(delete) => (self.delete_named_exchange(id, delete, out)?.into(), delete.no_wait),
            Method::ExchangeBind(bind) => (self.bind_exchange(id, bind, out)?.into(), bind.no_wait),
            Method::ExchangeUnbind(unbind) => (self.unbind_exchange(id, unbind, out)?.into(), unbind.no_wait),
            Method::ConfirmSelect(select) => (self.channels[id].select_confirms()?.into(), select.no_wait),
            Method::TxSelect(_) => (self.channels[id].select_transactions()?.into(), false),
            Method::TxCommit(_) => return self.commit(id, out),
            Method::TxRollback(_) => (self.rollback(id)?.into(), false),
            Method::ChannelFlow(flow) => return self.set_flow(id, flow.active, out),
            Method::AccessRequest(_) => (AccessRequestOk { ticket: 1 }.into(), false),
            // Some clients answer the broker's cancel.
            Method::BasicCancelOk(_) => return Ok(()),
            Method::ChannelOpen(_) => return Err(refusal!(ChannelError, "second 'channel.open' seen")),
            _ => return Err(refusal!(CommandInvalid, "unimplemented method")),
        };
        self.reply(id, no_wait, reply, out);
        Ok(())
    }

    pub(crate) fn reply<'a>(&self, id: ChannelId, no_wait: bool, method: impl Into<Method<'a>>, out: Out) {
        if !no_wait {
            out.send(self.channels[id].address, &method.into(), None);
        }
    }

    /// Closes the channel, or its whole connection, and tells the client why.
    #[cold]
    pub(crate) fn fail(&mut self, id: ChannelId, error: &Error, cause: (u16, u16), out: Out) {
        let Channel { mut address, connection, .. } = self.channels[id];
        if error.code.is_soft() {
            self.remove_channels(&[id], out);
        } else {
            address = Address { channel: 0, ..address };
            self.remove_connection(connection, out);
        }
        error.with_close(address.channel, cause, |close| out.send(address, close, None));
    }

    #[inline]
    pub(crate) fn burn(&mut self, bytes: usize) {
        self.fuel -= HANDLING + bytes as i64;
    }

    #[inline]
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(crate) fn generate_name(&mut self, prefix: &str) -> BString {
        self.keys.generate(prefix, self.next_serial())
    }
}
