//! Carries out one call: it takes a command to the parts that it concerns, in the right order, and sends the reply.

mod closing;
mod consuming;
mod deferred;
mod transactions;

use crate::access::Access;
use crate::command::{Command, Settle};
use crate::containers::Containers;
use crate::context::Context;
use crate::dead_letters::{AwaitingRoom, Forwarder};
use crate::declare::{Author, Declarations};
use crate::drops::LateReply;
use crate::error::Error;
use crate::events::{Durable, Progress};
use crate::faults::{Fault, Faults};
use crate::ids::{ChannelId, QueueId};
use crate::names::{REPLY_TO, is_reply_name, without_line_breaks};
use crate::ordering::Ordering;
use crate::pressure::Pressure;
use crate::publish::Publisher;
use crate::settle::{LongSettlements, Settler};
use crate::topology::Topology;
use leveret_codec::method::*;
use leveret_codec::{BStr, BString};

/// Every part, lent for one call. Each step is given only the parts that it needs.
pub(crate) struct Dispatcher<'a> {
    pub cx: Context<'a>,
    pub containers: &'a mut Containers,
    pub topology: &'a mut Topology,
    pub access: &'a mut Access,
    pub pressure: &'a mut Pressure,
    pub awaiting: &'a mut AwaitingRoom,
    pub long_settlements: &'a mut LongSettlements,
    pub faults: &'a mut Faults,
}

impl<'a> Dispatcher<'a> {
    #[inline]
    pub fn publisher(&mut self) -> Publisher<'_, 'a> {
        let Self { containers, topology, access, pressure, faults, cx, .. } = self;
        Publisher { containers, topology, access, pressure, nacks: &mut faults.nacks, cx }
    }

    #[inline]
    pub fn settler(&mut self) -> Settler<'_, 'a> {
        let Self { containers, long_settlements: long, faults, cx, .. } = self;
        Settler { queues: &mut containers.queues, long, lost_acks: &mut faults.lost_acks, cx }
    }

    pub fn declarations(&mut self) -> Declarations<'_, 'a> {
        let Self { containers, topology, access, awaiting, cx, .. } = self;
        Declarations { containers, topology, access, awaiting, cx }
    }

    fn forwarder(&mut self) -> Forwarder<'_, 'a> {
        let Self { containers, topology, pressure, awaiting, cx, .. } = self;
        Forwarder { containers, topology, pressure, awaiting, cx }
    }

    /// Runs a method, unless it would overtake earlier work.
    #[inline]
    pub fn call(&mut self, id: ChannelId, method: &Method) -> Result<Progress, Error> {
        let channel = &self.cx.sessions[id];
        match Settle::from_method(method) {
            _ if channel.is_settling() => Ok(Progress::Later),
            Some(settle) => self.settler().settle(id, settle).map(|()| Progress::Done),
            None if channel.owes_reply() => Ok(Progress::Later),
            None => self.run_in_order(id, method),
        }
    }

    fn run_in_order(&mut self, id: ChannelId, method: &Method) -> Result<Progress, Error> {
        let channel = &self.cx.sessions[id];
        let (vhost, last_declared) = (channel.vhost(), channel.last_declared().clone());
        let (command, reply) = Command::from_method(method, last_declared.as_ref())?;
        self.access.authorize(channel.connection(), &command, &self.topology[vhost])?;
        let came = channel.waiting_since().unwrap_or((self.cx.now.monotonic, self.cx.store.last_id()));
        let obstacle = match command {
            Command::Commit => self.obstacle_to_commit(id),
            _ => Ordering::new(self.containers, self.topology, &self.cx).obstacle_to(&command, vhost, came),
        };
        if let Some(obstacle) = obstacle {
            self.containers.defer_command(id, obstacle, &mut self.cx);
            return Ok(Progress::Later);
        }
        if self.run(id, command)? == Progress::Later {
            return Ok(Progress::Later);
        }
        self.cx.sessions[id].stop_waiting();
        match reply {
            Some(reply) if command.defines() => self.cx.reply_after(Durable::Definitions, id, reply),
            Some(reply) => self.cx.reply(id, reply),
            None => {}
        }
        Ok(Progress::Done)
    }

    fn run(&mut self, id: ChannelId, command: Command) -> Result<Progress, Error> {
        let channel = &mut self.cx.sessions[id];
        let (vhost, author) = (channel.vhost(), Author::Client(channel.connection()));
        match command {
            Command::Get(get) => return self.get(id, get),
            Command::Consume(consume) => self.consume(id, consume)?,
            Command::Cancel(cancel) => self.cancel(id, cancel),
            Command::RequeueAll => self.settler().requeue_all(id),
            Command::SetPrefetch { count, is_global } => self.set_prefetch(id, count, is_global),
            Command::SetFlow(active) => self.set_flow(id, active),
            Command::DeclareQueue(declare) => self.declare_queue(id, declare)?,
            Command::PurgeQueue(purge) => self.purge(id, purge)?,
            Command::DeleteQueue(delete) => self.delete_queue(id, delete)?,
            Command::DeclareExchange(declare) => self.declarations().declare_exchange(vhost, declare)?,
            Command::DeleteExchange(delete) => self.declarations().delete_exchange(vhost, delete)?,
            Command::Bind(binding) => self.declarations().bind(vhost, binding, author)?,
            Command::Unbind(binding) => self.declarations().unbind(vhost, binding, author)?,
            Command::SelectConfirms => channel.select_confirms()?,
            Command::SelectTransactions => channel.select_transactions()?,
            Command::Commit => self.commit(id)?,
            Command::Rollback => self.rollback(id)?,
            Command::Nothing => {}
        }
        Ok(Progress::Done)
    }

    /// The queue, if it exists and this channel may use it.
    fn usable_queue(&mut self, id: ChannelId, name: &BStr) -> Result<QueueId, Error> {
        let (vhost, connection) = (self.cx.sessions[id].vhost(), self.cx.sessions[id].connection());
        self.declarations().usable_queue(vhost, name, Some(connection))
    }

    fn declare_queue(&mut self, id: ChannelId, declare: QueueDeclare) -> Result<(), Error> {
        let (vhost, author) = (self.cx.sessions[id].vhost(), Author::Client(self.cx.sessions[id].connection()));
        let name = &*without_line_breaks(declare.queue);
        let (name, message_count, consumer_count): (BString, _, _) = if name.starts_with(REPLY_TO.as_bytes()) {
            // This is how a server asks whether a requester is still there.
            if name != REPLY_TO && self.topology[vhost].requester(name).is_none() {
                return Err(self.topology[vhost].queue_resource(name).not_found());
            }
            (name.into(), 0, 1)
        } else {
            let queue = self.declarations().declare_queue(vhost, declare, author)?;
            let queue = &self.containers.queues[queue];
            (queue.definition().name().into(), queue.ready_count(), queue.reported_consumers())
        };
        if !declare.no_wait {
            let reply = QueueDeclareOk { queue: name.as_ref(), message_count, consumer_count };
            self.cx.reply_after(Durable::Definitions, id, reply);
        }
        self.cx.sessions[id].set_last_declared(name);
        Ok(())
    }

    fn purge(&mut self, id: ChannelId, purge: QueuePurge) -> Result<(), Error> {
        if !is_reply_name(purge.queue) {
            let queue = self.usable_queue(id, purge.queue)?;
            let reply = QueuePurgeOk { message_count: self.containers.queues[queue].ready_count() };
            self.declarations().purge(queue, (!purge.no_wait).then(|| LateReply::new(id, reply, Durable::Everything)));
        } else if !purge.no_wait {
            self.cx.reply(id, QueuePurgeOk::default());
        }
        Ok(())
    }

    fn delete_queue(&mut self, id: ChannelId, delete: QueueDelete) -> Result<(), Error> {
        match self.usable_queue(id, &without_line_breaks(delete.queue)) {
            Ok(queue) => {
                let reply = QueueDeleteOk { message_count: self.containers.queues[queue].ready_count() };
                let reply = (!delete.no_wait).then(|| LateReply::new(id, reply, Durable::Definitions));
                self.declarations().delete_on_request(queue, delete, reply)?;
            }
            Err(Error::NotFound(_)) if delete.no_wait => {}
            Err(Error::NotFound(_)) => {
                self.cx.reply_after(Durable::Definitions, id, QueueDeleteOk { message_count: 0 })
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn inject(&mut self, fault: Fault) {
        match fault {
            Fault::NackPublishes(count) => self.faults.nacks.set(count),
            Fault::LoseAcks(count) => self.faults.lost_acks.set(count),
            Fault::Block(is_blocking) => self.pressure.force(is_blocking, &mut self.cx),
        }
    }
}
