//! The messages that have left a queue or a delayed exchange, and have yet to be routed to their next queue.
//!
//! They wait here because one may have to be read from disk first, and because one death can cause the next.

use crate::container::Container;
use crate::events::Reason;
use crate::ids::{ContainerId, IdMap, IdSet, RecordId};
use crate::store::{QueuedMessage, Store};
use crate::time::Micros;
use std::collections::VecDeque;
use std::sync::Arc;

/// The memory that a dead letter is counted with, on top of its message. It is fixed, so that native and wasm agree.
pub(crate) const LETTER_OVERHEAD: u64 = 56;
/// A container stops expiring messages while this many of its dead letters are on their way, since each takes more
/// memory on its way than it did in the queue.
pub(crate) const MOST_ON_THEIR_WAY: usize = 4096;

/// A message that has died, or whose delay is over.
#[derive(Clone)]
pub(crate) struct DeadLetter {
    pub queued: QueuedMessage,
    pub reason: Reason,
    /// When it would have left if the broker had never fallen behind.
    pub died_at: Micros,
    /// As it was at that time, since a policy can change the dead-letter exchange.
    pub source: Arc<Container>,
}

#[derive(Default)]
struct List {
    /// In the order of their deaths.
    unrouted: VecDeque<DeadLetter>,
    /// It is in `Unrouted::routable`.
    is_routable: bool,
    /// How many more have been routed, and wait for room in their targets.
    awaiting_room: usize,
    /// The stored records that list unrouted letters, each with the latest death in it.
    records: VecDeque<(Micros, RecordId)>,
}

#[derive(Default)]
pub(crate) struct Unrouted {
    /// A container gets one with its first dead letter, and keeps it until it is deleted.
    lists: IdMap<ContainerId, List>,
    /// Those that have unrouted letters.
    busy: IdSet<ContainerId>,
    /// Those that can route some now, in turn.
    routable: VecDeque<ContainerId>,
    /// Those whose first letter is being read from disk.
    awaiting_read: Vec<ContainerId>,
    /// The containers that expire no more messages until some of their letters have left.
    backed_up: IdSet<ContainerId>,
}

impl Unrouted {
    /// The letter's source must exist.
    pub fn push(&mut self, letter: DeadLetter, store: &mut Store) {
        store.add_list_memory(LETTER_OVERHEAD);
        let id = letter.source.id;
        let unrouted = &mut self.lists.entry(id).or_default().unrouted;
        match unrouted.back() {
            Some(last) if last.died_at > letter.died_at => {
                unrouted.insert(unrouted.partition_point(|other| other.died_at <= letter.died_at), letter)
            }
            Some(_) => unrouted.push_back(letter),
            None => {
                unrouted.push_back(letter);
                self.busy.insert(id);
                self.make_routable(id);
            }
        }
    }

    pub fn first(&self, id: ContainerId) -> Option<&DeadLetter> {
        self.lists.get(&id)?.unrouted.front()
    }

    /// The letter stays counted in the store's list memory.
    pub fn pop(&mut self, id: ContainerId) -> Option<DeadLetter> {
        self.lists.get_mut(&id)?.unrouted.pop_front()
    }

    /// Undoes a [`pop`](Self::pop).
    pub fn put_back(&mut self, letter: DeadLetter) {
        self.lists.entry(letter.source.id).or_default().unrouted.push_front(letter);
    }

    pub fn letters(&self, id: ContainerId) -> impl DoubleEndedIterator<Item = &DeadLetter> {
        self.lists.get(&id).into_iter().flat_map(|list| &list.unrouted)
    }

    pub fn busy(&self) -> impl Iterator<Item = ContainerId> {
        self.busy.iter().copied()
    }

    pub fn make_routable(&mut self, id: ContainerId) {
        if self.lists.get_mut(&id).is_some_and(|list| !std::mem::replace(&mut list.is_routable, true)) {
            self.routable.push_back(id);
        }
    }

    #[inline]
    pub fn has_routable(&self) -> bool {
        !self.routable.is_empty()
    }

    /// The container whose turn it is. Call [`end_turn`](Self::end_turn) afterwards.
    pub fn next_routable(&mut self) -> Option<ContainerId> {
        loop {
            let id = self.routable.pop_front()?;
            if let Some(list) = self.lists.get_mut(&id) {
                list.is_routable = false;
                return Some(id);
            }
        }
    }

    pub fn end_turn(&mut self, id: ContainerId) {
        if let Some(list) = self.lists.get_mut(&id).filter(|list| list.unrouted.is_empty()) {
            list.unrouted.shrink_to(64);
            self.busy.swap_remove(&id);
        }
    }

    pub fn await_read(&mut self, id: ContainerId) {
        self.awaiting_read.push(id);
    }

    pub fn resume_after_reads(&mut self) {
        std::mem::take(&mut self.awaiting_read).into_iter().for_each(|id| self.make_routable(id));
    }

    /// Whether the container must stop expiring messages for now, which is then noted. Room in the targets may never
    /// come, so the letters that wait for it do not count if a consumer or a command `is_waiting` for the container.
    pub fn back_up_if_full(&mut self, id: ContainerId, most: usize, is_waiting: bool) -> bool {
        let count = |list: &List| list.unrouted.len() + if is_waiting { 0 } else { list.awaiting_room };
        let is_full = self.lists.get(&id).is_some_and(|list| count(list) >= most);
        if is_full {
            self.backed_up.insert(id);
        }
        is_full
    }

    #[inline]
    pub fn is_backed_up(&self, id: ContainerId) -> bool {
        !self.backed_up.is_empty() && self.backed_up.contains(&id)
    }

    pub fn backed_up(&self) -> impl Iterator<Item = ContainerId> {
        self.backed_up.iter().copied()
    }

    /// If the container was backed up, the caller must let it go on.
    pub fn clear_backed_up(&mut self, id: ContainerId) -> bool {
        self.backed_up.swap_remove(&id)
    }

    pub fn awaiting_room(&self, id: ContainerId) -> usize {
        self.lists.get(&id).map_or(0, |list| list.awaiting_room)
    }

    /// The container must exist.
    pub fn add_awaiting_room(&mut self, id: ContainerId, count: usize) {
        self.lists.entry(id).or_default().awaiting_room += count;
    }

    /// False if the container has been deleted.
    pub fn remove_awaiting_room(&mut self, id: ContainerId, count: usize) -> bool {
        self.lists.get_mut(&id).map(|list| list.awaiting_room -= count).is_some()
    }

    /// The container must exist.
    pub fn add_record(&mut self, id: ContainerId, latest_death: Micros, record: RecordId) {
        self.lists.entry(id).or_default().records.push_back((latest_death, record));
    }

    /// Takes the oldest record, if all of its letters have been routed.
    pub fn pop_finished_record(&mut self, id: ContainerId) -> Option<RecordId> {
        let list = self.lists.get_mut(&id)?;
        let &(latest_death, _) = list.records.front()?;
        let is_finished = list.unrouted.front().is_none_or(|first| first.died_at > latest_death);
        is_finished.then(|| list.records.pop_front())?.map(|(_, record)| record)
    }

    /// The container is deleted. Returns its unrouted letters and the records that list them.
    pub fn remove(&mut self, id: ContainerId, store: &mut Store) -> (VecDeque<DeadLetter>, Vec<RecordId>) {
        self.busy.swap_remove(&id);
        self.backed_up.swap_remove(&id);
        let List { unrouted, records, .. } = self.lists.swap_remove(&id).unwrap_or_default();
        store.free_list_memory(unrouted.len() as u64 * LETTER_OVERHEAD);
        (unrouted, records.into_iter().map(|(_, record)| record).collect())
    }
}
