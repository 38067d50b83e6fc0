//! Messages that are to be discarded. Each is counted, and reported if the host wants that.
//!
//! They go through a work list, because a purge can be long and a report may have to read its message from disk.

use crate::container::Container;
use crate::events::{Durable, Out, Reason};
use crate::ids::{AccountId, ChannelId};
use crate::store::{Entry, Store};
use leveret_codec::{BString, Method};
use std::collections::VecDeque;
use std::sync::Arc;

/// The memory that a place in the list is counted with. It is fixed, so that native and wasm agree.
const BATCH_OVERHEAD: u64 = 56;

/// A collection of entries that can be dropped as it is, so that a purge takes no time to start.
pub(crate) trait Backlog: Send + Sync {
    fn first(&self) -> Option<Entry>;
    /// Whether the first entry can be taken now. If not, it is being read.
    fn prepare(&mut self, _account: AccountId, _store: &mut Store, _out: Out) -> bool {
        true
    }
    fn pop_first(&mut self, store: &Store) -> Option<Entry>;
    fn entries(&self) -> Box<dyn Iterator<Item = Entry> + '_>;
}

impl Backlog for VecDeque<Entry> {
    fn first(&self) -> Option<Entry> {
        self.front().copied()
    }

    fn pop_first(&mut self, _: &Store) -> Option<Entry> {
        self.pop_front()
    }

    fn entries(&self) -> Box<dyn Iterator<Item = Entry> + '_> {
        Box::new(self.iter().copied())
    }
}

/// The reply to a purge, a delete or a commit, which is sent once the messages that it has dropped are gone.
pub(crate) struct LateReply {
    pub channel: ChannelId,
    pub method: Method<'static>,
    pub after: Durable,
    /// The tags of that channel's consumers which the delete has ended. RabbitMQ cancels them after its reply.
    pub cancelled: Vec<BString>,
}

impl LateReply {
    pub fn new(channel: ChannelId, method: impl Into<Method<'static>>, after: Durable) -> Self {
        Self { channel, method: method.into(), after, cancelled: Vec::new() }
    }
}

enum Entries {
    One(Entry),
    Many(Box<dyn Backlog>),
}

/// Entries that leave one container for one reason.
struct Batch {
    entries: Entries,
    source: Arc<Container>,
    reason: Reason,
    reply: Option<Box<LateReply>>,
}

impl Batch {
    fn first(&self) -> Option<Entry> {
        match &self.entries {
            Entries::One(entry) => Some(*entry),
            Entries::Many(backlog) => backlog.first(),
        }
    }
}

/// One step of the work: an entry to drop, and a reply that is due after it.
pub(crate) struct NextDrop {
    pub entry: Option<Entry>,
    pub source: Arc<Container>,
    pub reason: Reason,
    pub reply: Option<Box<LateReply>>,
    /// The batch has more entries.
    pub has_more: bool,
}

#[derive(Default)]
pub(crate) struct Drops {
    batches: VecDeque<Batch>,
    /// The next entry is in a page that is being read, or its message is being read for its report.
    awaits_read: bool,
}

impl Drops {
    pub fn add_one(&mut self, entry: Entry, source: Arc<Container>, reason: Reason, store: &mut Store) {
        self.push(Batch { entries: Entries::One(entry), source, reason, reply: None }, store);
    }

    pub fn add_many(
        &mut self,
        backlog: impl Backlog + 'static,
        source: Arc<Container>,
        reason: Reason,
        reply: Option<LateReply>,
        store: &mut Store,
    ) {
        let entries = Entries::Many(Box::new(backlog));
        self.push(Batch { entries, source, reason, reply: reply.map(Box::new) }, store);
    }

    /// Puts a reply behind the drops that are pending, of which there must be some.
    pub fn add_reply(&mut self, reply: LateReply, store: &mut Store) {
        self.add_many(VecDeque::new(), self.batches[0].source.clone(), Reason::Rejected, Some(reply), store);
    }

    fn push(&mut self, batch: Batch, store: &mut Store) {
        store.add_list_memory(BATCH_OVERHEAD);
        self.batches.push_back(batch);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    #[inline]
    pub fn can_run(&self) -> bool {
        !(self.batches.is_empty() || self.awaits_read)
    }

    pub fn set_awaits_read(&mut self, awaits_read: bool) {
        self.awaits_read = awaits_read;
    }

    /// Whether the next entry can be taken now. If not, it is being read, and other batches go first.
    pub fn prepare(&mut self, store: &mut Store, out: Out) -> bool {
        let Some(Batch { entries: Entries::Many(backlog), source, .. }) = self.batches.front_mut() else { return true };
        let is_ready = backlog.prepare(source.account, store, out);
        if !is_ready {
            self.awaits_read = true;
            self.rotate();
        }
        is_ready
    }

    pub fn first_entry(&self) -> Option<Entry> {
        self.batches.front()?.first()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.batches.iter().flat_map(|batch| match &batch.entries {
            Entries::One(entry) => Box::new(std::iter::once(*entry)),
            Entries::Many(backlog) => backlog.entries(),
        })
    }

    pub fn next(&mut self, store: &mut Store) -> Option<NextDrop> {
        let batch = self.batches.front_mut()?;
        let (entry, has_more) = match &mut batch.entries {
            Entries::One(entry) => (Some(*entry), false),
            Entries::Many(backlog) => (backlog.pop_first(store), backlog.first().is_some()),
        };
        if has_more {
            return Some(NextDrop { entry, source: batch.source.clone(), reason: batch.reason, reply: None, has_more });
        }
        store.free_list_memory(BATCH_OVERHEAD);
        let Batch { source, reason, reply, .. } = self.batches.pop_front()?;
        Some(NextDrop { entry, source, reason, reply, has_more })
    }

    /// Sends the first batch to the back, so that a short purge does not wait for a long one.
    pub fn rotate(&mut self) {
        self.batches.rotate_left(1);
    }

    pub fn list_memory(&self) -> u64 {
        self.batches.len() as u64 * BATCH_OVERHEAD
    }
}
