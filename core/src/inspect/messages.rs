//! The messages in a queue, as an operator sees them.

use crate::events::{Address, Envelope, Out};
use crate::ids::{IdMap, IdSet, QueueId, RecordId};
use crate::message::Message;
use crate::observe::hints;
use crate::queue::Queues;
use crate::session::{Channel, Sessions};
use crate::store::{QueuedMessage, Store};
use crate::time::{Micros, NEVER};
use leveret_codec::BStr;

/// A message that has been delivered and not settled.
#[derive(Debug, Clone, Copy)]
pub struct UnackedInfo<'a> {
    /// The channel that must settle it.
    pub channel: Address,
    /// `None` for a `get`.
    pub consumer_tag: Option<&'a BStr>,
    /// The tag to settle.
    pub delivery_tag: u64,
    /// When it was delivered.
    pub since: Micros,
    /// The message.
    pub waiting: WaitingInfo<'a>,
}

/// A message in a queue.
#[derive(Debug, Clone, Copy)]
pub struct WaitingInfo<'a> {
    /// Whether it has been requeued.
    pub redelivered: bool,
    /// When its TTL ends.
    pub expires: Option<Micros>,
    /// Whether the broker has dead-lettered it, so that its `x-death` is not a client's. False while it is on disk.
    pub has_died: bool,
    /// The size of its body.
    pub size: u32,
    /// The record to read, and to give to [`with_stored`](Self::with_stored), if the message is missing.
    pub id: RecordId,
    /// `None` if it is only on disk.
    pub message: Option<Envelope<'a>>,
}

impl WaitingInfo<'_> {
    /// The same with the bytes of its stored message, or with none. `None` if they are not those of a message.
    pub fn with_stored<'a>(self, stored: Option<&'a [u8]>) -> Option<WaitingInfo<'a>> {
        let message = stored.map_or(Some(None), |bytes| Message::decode(bytes).map(Some))?;
        Some(WaitingInfo {
            redelivered: self.redelivered || message.is_some_and(|it| it.is_in_doubt),
            has_died: message.is_some_and(|it| it.has_died),
            message: message.map(|it| it.envelope),
            expires: self.expires,
            size: self.size,
            id: self.id,
        })
    }
}

impl<'a> WaitingInfo<'a> {
    pub(crate) fn of(queued: QueuedMessage, store: &'a Store) -> Self {
        let (entry, message) = (queued.entry, store.handle(&queued.entry).map(|handle| store.message(handle)));
        Self {
            redelivered: queued.returns > 0 || queued.stops > 0 || store.is_in_doubt(entry.id, message.as_ref()),
            id: entry.id,
            has_died: message.is_some_and(|message| message.has_died),
            size: store.body_size(&entry),
            expires: Some(entry.expires).filter(|&expires| expires != NEVER),
            message: message.map(|message| message.envelope),
        }
    }
}

/// The `limit` messages of a queue that have been unacked the longest, oldest first.
#[cold]
pub(crate) fn unacked<'a>(
    id: QueueId,
    limit: usize,
    queues: &'a Queues,
    sessions: &Sessions,
    store: &'a Store,
) -> Vec<UnackedInfo<'a>> {
    let mut all = Vec::new();
    for channel in queues.channels_with_unacked(id).collect::<IdSet<_>>().into_iter().filter_map(|id| sessions.get(id))
    {
        let deliveries = channel.deliveries().filter(|delivery| queues.consumer(delivery.consumer).queue() == id);
        all.extend(deliveries.take(limit).map(|delivery| UnackedInfo {
            channel: channel.address(),
            consumer_tag: queues.consumer(delivery.consumer).tag(),
            delivery_tag: delivery.tag,
            since: delivery.sent_at,
            waiting: WaitingInfo::of(delivery.queued, store),
        }));
    }
    all.sort_unstable_by_key(|info| (info.since, info.channel, info.delivery_tag));
    all.truncate(limit);
    all
}

/// Gives a hint for each durable queue with messages that are not stored because they have no delivery mode.
#[cold]
pub(crate) fn explain_restart(queues: &Queues, sessions: &Sessions, store: &Store, out: Out) {
    let ready = queues.iter().flat_map(|(id, queue)| queue.unpaged_messages().map(move |queued| (id, queued.entry)));
    let deliveries = sessions.channels().flat_map(Channel::deliveries);
    let unacked = deliveries.map(|delivery| (queues.consumer(delivery.consumer).queue(), delivery.queued.entry));
    let mut counts = IdMap::default();
    for (id, entry) in ready.chain(unacked).filter(|(_, entry)| !entry.body.is_stored()) {
        if entry.body.handle().is_some_and(|handle| store.message(handle).properties().delivery_mode.is_none()) {
            *counts.entry(id).or_default() += 1;
        }
    }
    for (id, count) in counts {
        if let Some(queue) = queues.get(id).filter(|queue| queue.definition().durable) {
            hints::lost_in_restart(queue.container(), count, out);
        }
    }
}
