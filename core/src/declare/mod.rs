//! Making, changing and deleting what clients and operators define. Each such step keeps several parts in agreement.

mod bindings;
mod exchanges;
mod queues;
mod restore;
mod settings;

use crate::access::Access;
use crate::command::Command;
use crate::containers::Containers;
use crate::context::Context;
use crate::dead_letters::AwaitingRoom;
use crate::error::{Error, refusal};
use crate::events::{Reason, StoredDefinition, undefine};
use crate::ids::{ConnectionId, ContainerId, DelayId, VhostId};
use crate::names::check_length;
use crate::store::Entry;
use crate::topology::Topology;
use leveret_codec::{BStr, Method};

/// Who defines something.
#[derive(Clone, Copy)]
pub(crate) enum Author {
    Client(ConnectionId),
    /// The broker's owner, who has no connection.
    Operator,
}

impl Author {
    fn connection(self) -> Option<ConnectionId> {
        if let Self::Client(id) = self { Some(id) } else { None }
    }
}

/// The parts that definitions are kept in.
pub(crate) struct Declarations<'a, 'c> {
    pub containers: &'a mut Containers,
    pub topology: &'a mut Topology,
    pub access: &'a mut Access,
    pub awaiting: &'a mut AwaitingRoom,
    pub cx: &'a mut Context<'c>,
}

impl Declarations<'_, '_> {
    /// Runs a declare or a bind without a channel.
    pub fn define(&mut self, vhost: VhostId, method: &Method, author: Author) -> Result<(), Error> {
        match Command::from_method(method, Default::default())?.0 {
            Command::DeclareQueue(declare) => self.declare_queue(vhost, declare, author).map(|_| ()),
            Command::DeclareExchange(declare) => self.declare_exchange(vhost, declare),
            Command::Bind(binding) => self.bind(vhost, binding, author),
            _ => Err(refusal!(CommandInvalid, "the method defines nothing")),
        }
    }

    /// Creates a virtual host, unless it exists.
    pub fn add_vhost(&mut self, name: &BStr) -> Result<VhostId, Error> {
        if name.is_empty() || check_length(name).is_err() {
            return Err(refusal!(PreconditionFailed, "a virtual host's name must have 1 to 255 bytes"));
        }
        Ok(self.topology.vhost(name).unwrap_or_else(|| {
            self.topology.add_vhost(name, self.cx.store.define(StoredDefinition::Vhost(name), self.cx.out))
        }))
    }

    /// Deletes a virtual host with all that is in it. Its connections must have been closed.
    pub fn delete_vhost(&mut self, id: VhostId) {
        while let Some(queue) = { self.topology[id].queues().next_back() } {
            self.delete_queue(queue, None);
        }
        while let Some(exchange) = { self.topology[id].exchanges().next_back() } {
            self.change_routes(|topology, cx| topology.remove_exchange(exchange, cx.out));
        }
        let name = self.topology[id].name().to_owned();
        self.unset_where(|[_, vhost, _]| *vhost == name);
        self.topology.remove_vhost(id, self.cx.out);
    }

    /// Removes bindings or exchanges. `change` returns the delays of the exchanges that have gone.
    fn change_routes(&mut self, change: impl FnOnce(&mut Topology, &mut Context) -> Vec<DelayId>) {
        // After a restart, the letters that wait for room could not be routed to the same queues again.
        self.awaiting.record(self.containers, self.cx);
        for id in change(self.topology, self.cx) {
            let unrouted = self.drop_dead_letters(ContainerId::Delay(id));
            self.containers.delays.remove(id, unrouted, self.cx);
        }
    }

    /// A container is about to be deleted. Drops the dead letters that are bound for it, and returns its own unrouted
    /// ones, which died after the deletion was asked for.
    fn drop_dead_letters(&mut self, id: ContainerId) -> Vec<Entry> {
        self.awaiting.drop_bound_for(id, Reason::QueueDeleted, self.containers, self.cx);
        let (unrouted, records) = self.cx.unrouted.remove(id, self.cx.store);
        records.into_iter().for_each(|record| undefine(Some(record), self.cx.out));
        unrouted.into_iter().map(|letter| letter.queued.entry).collect()
    }
}
