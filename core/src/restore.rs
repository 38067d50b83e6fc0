//! Gives a new broker the state that an earlier run has stored.

use crate::container::Container;
use crate::dead_letters::Recorded;
use crate::dispatch::Dispatcher;
use crate::error::Error;
use crate::events::{Fact, StoredDefinition, StoredEntry, StoredPage};
use crate::ids::{AccountId, ContainerId, Id, IdMap, QueueId, RecordId};
use crate::message::Message;
use crate::queue::QueueRules;
use crate::store::{Body, Deliveries, QueuedMessage};
use crate::time::NEVER;
use std::sync::Arc;

/// The argument that marks a queue as made by a salvage. The messages that it was given may have deadlines that meant a
/// delay or a way to another queue, so their deadlines are not kept.
pub const SALVAGED: &str = "x-salvaged";

/// What a queue needs to know of a stored message whose bytes are not in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Summary {
    /// The size of its body.
    pub body_size: u32,
    /// Its `priority` property, or 0.
    pub priority: u8,
}

impl Summary {
    /// No stored message has a larger body.
    pub const LARGEST_BODY: u32 = Body::MAX_SIZE;

    /// `None` if these are not the bytes of a [`Fact::Enqueued`].
    #[inline]
    pub fn of(message: &[u8]) -> Option<Self> {
        let message = Message::decode(message)?;
        let body_size =
            u32::try_from(message.envelope.content.body.len()).ok().filter(|&size| size <= Body::MAX_SIZE)?;
        Some(Self { body_size, priority: message.priority })
    }
}

/// Takes back first the definitions, and then the messages and pages, each in the order of their ids. A page goes by the
/// lowest id in it.
pub struct Restore<'a> {
    parts: Dispatcher<'a>,
    /// By the ids of their definitions, each with whether it is [`SALVAGED`].
    containers: IdMap<RecordId, (Arc<Container>, bool)>,
    dead_letters: Vec<Recorded>,
    /// Which of those records lists each message, and where.
    listed_in: IdMap<RecordId, (usize, usize)>,
    /// The messages with a delivery count that were unacked when the broker stopped.
    were_unacked: Vec<(QueueId, QueuedMessage, Deliveries)>,
}

impl<'a> Restore<'a> {
    pub(crate) fn new(parts: Dispatcher<'a>) -> Self {
        let (containers, listed_in) = Default::default();
        Self { parts, containers, dead_letters: Vec::new(), listed_in, were_unacked: Vec::new() }
    }

    /// Takes back a [`Fact::Defined`].
    ///
    /// # Errors
    /// It cannot exist, as a binding cannot whose queue is lost.
    pub fn definition(&mut self, id: RecordId, definition: StoredDefinition) -> Result<(), Error> {
        if let StoredDefinition::Setting(table) = definition
            && let Some(recorded) = Recorded::read(id, table, self.parts.topology)
        {
            let record = self.dead_letters.len();
            self.listed_in.extend(recorded.ids().iter().enumerate().map(|(place, &letter)| (letter, (record, place))));
            self.dead_letters.push(recorded);
        } else if let Some(container) = self.parts.declarations().restore(id, definition)? {
            let is_salvaged =
                matches!(definition, StoredDefinition::Queue { arguments, .. } if arguments.get(SALVAGED).is_some());
            self.containers
                .extend(self.parts.containers.get(container).map(|found| (id, (found.clone(), is_salvaged))));
        }
        Ok(())
    }

    /// Takes back a page. False if its queue no longer exists.
    pub fn page(&mut self, stored: StoredPage) -> bool {
        let Some((container, is_salvaged)) = self.containers.get(&stored.first.queue) else { return false };
        let ContainerId::Queue(id) = container.id else { return false };
        let page = self.parts.cx.store.restore_page(stored, !is_salvaged, container.account);
        self.parts.containers.queues.restore_page(id, page, stored.level, Deliveries::decode(stored.first.deliveries));
        true
    }

    /// Takes back one queue's copy of a message. False if its queue no longer exists.
    #[inline]
    pub fn message(&mut self, stored: StoredEntry, Summary { body_size, priority }: Summary) -> bool {
        let (found, listed_in) = (self.containers.get(&stored.queue), self.listed_in.get(&stored.id));
        if found.is_none() && listed_in.is_none() {
            return false;
        }
        let (container, is_salvaged) = (found.map(|found| &*found.0), found.is_some_and(|found| found.1));
        let Dispatcher { cx, containers, .. } = &mut self.parts;
        let expires = if is_salvaged { NEVER } else { cx.store.restored_deadline(stored.expires) };
        let account = container.map_or(AccountId::stale(), |container| container.account);
        let entry = cx.store.restore_entry(stored.id, expires, body_size, account);
        match (listed_in, container.map(|container| container.id)) {
            (Some(&(record, place)), _) => {
                self.dead_letters[record].add_found(place, QueuedMessage::fresh(entry, 0), container)
            }
            (None, Some(ContainerId::Delay(id))) => {
                containers.delays.insert(id, entry, cx.now.wall.saturating_sub(stored.expires), cx)
            }
            (None, Some(ContainerId::Queue(id))) => {
                let queued = QueuedMessage::fresh(entry, containers.queues[id].definition().kind().level_for(priority));
                match Deliveries::decode(stored.deliveries) {
                    _ if stored.deliveries == 0 => containers.queues.restore_fresh(id, queued, body_size),
                    deliveries if deliveries.is_unacked => self.were_unacked.push((id, queued, deliveries)),
                    deliveries => containers.queues.restore_delivered(id, queued, deliveries, cx),
                }
            }
            (None, None) => {}
        }
        true
    }

    /// Returns the facts that follow from the restart. What has expired meanwhile is left to
    /// [`Broker::advance`](crate::Broker::advance).
    pub fn finish(mut self) -> Vec<Fact<'static>> {
        let (Dispatcher { cx, containers, awaiting, .. }, mut facts) = (&mut self.parts, Vec::new());
        for recorded in self.dead_letters {
            let container_of = |record| self.containers.get(&record).map(|found| found.0.id);
            facts.extend(recorded.restore(container_of, awaiting, containers, cx).map(|id| Fact::Undefined { id }));
        }
        let count = self.were_unacked.len();
        let suspects = self.were_unacked.iter().filter(|(.., deliveries)| deliveries.is_suspect).count();
        for (id, queued, deliveries) in self.were_unacked {
            let is_to_blame = count == 1 || (suspects == 1 && deliveries.is_suspect);
            let judged = deliveries.after_stop(is_to_blame, containers.queues[id].definition().kind().delivery_limit());
            facts.push(Fact::Delivered { id: queued.entry.id, count: judged.encode() });
            containers.queues.restore_delivered(id, queued, judged, cx);
        }
        for (container, _) in self.containers.values() {
            if let ContainerId::Queue(id) = container.id {
                containers.queues.finish_restoring(id, cx.now.monotonic);
            }
        }
        cx.store.review_restored();
        facts
    }
}
