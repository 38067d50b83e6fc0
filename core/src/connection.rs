//! Connections: their start and end, and the two ways of holding one back.

use crate::arena::Id;
use crate::broker::{Broker, Out};
use crate::channel::{Channel, Mode};
use crate::delay::DELAY_OVERHEAD;
use crate::exit::Exit;
use crate::queue::QueueId;
use crate::settings::Permission;
use crate::sorted::SortedSet;
use crate::topology::VhostId;
use crate::{Address, ChannelId, Effects, Error, Time, refusal};
use leveret_codec::method::{ConnectionBlocked, ConnectionUnblocked};
use leveret_codec::{BStr, BString};
use std::sync::Arc;

/// Names a connection until it closes.
pub type ConnectionId = Id<Connection>;

/// Who is connecting. The host has checked their password.
#[derive(Debug, Clone, Copy)]
pub struct Client<'a> {
    /// The host's own number for the connection, which comes back in each [`Address`].
    pub peer: u32,
    /// The virtual host to use.
    pub vhost: &'a BStr,
    /// What a message's `user_id` must be.
    pub user: &'a BStr,
    /// Permissions do not apply, as for the program that owns the broker.
    pub is_trusted: bool,
}

impl Client<'_> {
    /// The user `guest`, trusted, on the virtual host `/`.
    pub fn guest(peer: u32) -> Self {
        Self { peer, vhost: "/".into(), user: "guest".into(), is_trusted: true }
    }
}

/// How much space the host's storage has left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StorageRoom {
    /// Enough.
    Plenty,
    /// Publishers are blocked.
    Low,
    /// What is left is kept for acks, so a message that would be stored is refused.
    Reserved,
}

pub struct Connection {
    pub(crate) address: Address,
    pub(crate) vhost: VhostId,
    pub(crate) user: BString,
    pub(crate) is_trusted: bool,
    /// `None` allows everything.
    pub(crate) permission: Option<Arc<Permission>>,
    /// The last exchange that the permission let it publish to.
    pub(crate) last_written: Option<BString>,
    pub(crate) channels: SortedSet<ChannelId>,
    pub(crate) exclusive_queues: SortedSet<QueueId>,
    pub(crate) is_paused: bool,
}

impl Broker {
    /// Starts a connection.
    ///
    /// # Errors
    /// There is no such virtual host, or the user has no permission in it.
    pub fn connect(&mut self, Client { peer, vhost, user, is_trusted }: Client) -> Result<ConnectionId, Error> {
        let &id = self.vhost_names.get(vhost).ok_or_else(|| refusal!(NotAllowed, "vhost {vhost} not found"))?;
        let permission = if is_trusted { None } else { self.permission(user, vhost)? };
        self.totals.connections_opened += u64::from(self.restoring.is_none());
        Ok(self.connections.insert(Connection {
            address: Address { peer, channel: 0 },
            vhost: id,
            user: user.into(),
            is_trusted,
            permission,
            last_written: None,
            channels: SortedSet::default(),
            exclusive_queues: SortedSet::default(),
            is_paused: false,
        }))
    }

    /// Ends a connection, if it is open. Its unacked messages are requeued and its exclusive queues deleted.
    pub fn disconnect(&mut self, now: Time, id: ConnectionId, out: &mut dyn Effects) {
        self.step(now, out, |broker, out| broker.remove_connection(id, out));
    }

    /// Stops or resumes deliveries to a connection's consumers, as a host does for a client that reads slowly.
    pub fn set_paused(&mut self, now: Time, id: ConnectionId, is_paused: bool, out: &mut dyn Effects) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        connection.is_paused = is_paused;
        let channels = connection.channels.to_vec();
        self.step(now, out, |broker, out| {
            for channel in channels {
                broker.channels[channel].is_paused = is_paused || !broker.channels[channel].is_flowing;
                broker.resume_throttled(channel, out);
            }
        });
    }

    /// The bytes that messages take in memory, which [`Config::memory_limit`](crate::Config::memory_limit) bounds.
    #[inline]
    pub fn memory_used(&self) -> u64 {
        let exits = self.exits.len() + self.held_exits.len();
        self.messages.memory() + (exits * size_of::<Exit>()) as u64 + self.delayed * DELAY_OVERHEAD
    }

    /// Whether any connection has been told to stop publishing.
    #[inline]
    pub fn is_blocking(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// Whether the connection has part in transactions so large that a block may never lift before they end.
    #[cold]
    pub fn must_reach_commit(&self, id: ConnectionId) -> bool {
        let uncommitted = |channel: &Channel| match &channel.mode {
            Mode::Transactional(transaction) => transaction.bytes,
            _ => 0,
        };
        self.connections[id].channels.iter().any(|&channel| uncommitted(&self.channels[channel]) > 0)
            && self.channels.iter().map(|(_, channel)| uncommitted(channel)).sum::<u64>() > self.config.memory_limit / 8
    }

    /// Takes effect with the next call.
    pub fn set_storage_room(&mut self, room: StorageRoom) {
        self.storage_room = room;
        if room != StorageRoom::Reserved && !self.held_exits.is_empty() {
            self.release_held_exits();
        }
    }

    pub(crate) fn remove_connection(&mut self, id: ConnectionId, out: Out) {
        let Some(connection) = self.connections.remove(id) else { return };
        self.blocked.remove(&id);
        self.remove_channels(&connection.channels.to_vec(), out);
        for &queue in connection.exclusive_queues.iter() {
            self.delete_queue(queue, None, out);
        }
    }

    /// Why a connection that published now would be blocked, in the words of `connection.blocked`.
    #[inline]
    pub fn alarm(&self) -> Option<&'static str> {
        if self.storage_room != StorageRoom::Plenty {
            return Some("low on disk");
        }
        let is_short = self.memory_used() > self.config.memory_limit || self.faults.is_blocking;
        (is_short || !self.blocked.is_empty()).then_some("low on memory")
    }

    /// Blocks a connection that has just published, if memory or storage is short. Its acks and its consumers go on.
    #[inline]
    pub(crate) fn block_if_short(&mut self, id: ConnectionId, out: Out) {
        if let Some(reason) = self.alarm()
            && self.blocked.insert(id)
        {
            out.send(self.connections[id].address, &ConnectionBlocked { reason: reason.into() }.into(), None);
        }
    }

    /// Waits for a tenth of the limit to be free, so that publishers are not stopped and started for each message.
    pub(crate) fn unblock_if_relieved(&mut self, out: Out) {
        if self.storage_room == StorageRoom::Plenty
            && !self.faults.is_blocking
            && self.memory_used() <= self.config.memory_limit - self.config.memory_limit / 10
        {
            for &id in std::mem::take(&mut self.blocked).iter() {
                out.send(self.connections[id].address, &ConnectionUnblocked {}.into(), None);
            }
        }
    }
}
