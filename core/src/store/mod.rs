//! Messages, in memory or on disk: their ids, the space that they take, and the facts that make them durable.

mod accounts;
mod buffer_pool;
mod cache;
mod deliveries;
mod entry;
mod messages;
mod pages;
mod reads;

pub(crate) use accounts::{Accounts, Space, fair_share};
pub(crate) use deliveries::Deliveries;
pub(crate) use entry::{Entry, QueuedMessage};
pub(crate) use messages::{Body, ENTRY_OVERHEAD, Handle};
pub(crate) use pages::Page;

use crate::config::Config;
use crate::container::Container;
use crate::error::{Error, ensure};
use crate::events::{Fact, NoEffects, Out, PagedEntry, StoredDefinition, StoredEntry};
use crate::ids::{AccountId, IdMap, IdSet, RecordId};
use crate::message::Message;
use crate::time::{Micros, NEVER, Time};
use cache::Cache;
use messages::Messages;
use reads::Read;
use std::collections::{BTreeMap, BTreeSet};

/// How much space the host's storage has left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum StorageRoom {
    /// What is left is kept for acks, so a blocked publisher's message is refused if it would be stored.
    Reserved,
    /// Publishers are blocked.
    Low,
    /// Enough.
    Plenty,
}

/// The copies that are being made of one message. The message's bytes are stored once, with the first stored copy.
pub(crate) struct Copies {
    message: Handle,
    /// The most copies that there will be, until one has been stored.
    unstored: Option<usize>,
}

impl Copies {
    #[inline]
    pub fn new(message: Handle, most: usize) -> Self {
        Self { message, unstored: Some(most) }
    }

    /// The storage makes room for every copy with the first, so the bound should be close.
    pub fn expect_stored(&mut self, most: usize) {
        self.unstored = Some(most);
    }

    #[inline]
    pub fn message(&self) -> Handle {
        self.message
    }

    #[inline]
    pub fn any_is_stored(&self) -> bool {
        self.unstored.is_none()
    }
}

pub(crate) struct Store {
    messages: Messages,
    accounts: Accounts,
    /// The last id that was given out.
    last_id: RecordId,
    /// How many entries are in memory, wherever they are.
    entries: u64,
    /// What other parts take for their lists of entries.
    list_memory: u64,

    /// Whether facts are reported.
    is_durable: bool,
    /// Entries up to this one may have been delivered before a crash.
    in_doubt: RecordId,
    /// See [`Deliveries`].
    suspects: IdSet<RecordId>,
    room: StorageRoom,
    /// The most bytes that a message or a transaction may take in the storage.
    free_bytes: u64,
    /// When the broker became durable. The deadlines of earlier runs count from here.
    opened: Time,

    cache: Cache,
    /// The messages that the host has been asked for.
    fetched: IdMap<RecordId, Read>,
    /// The pages that it has been asked for, each with its entries once they have come.
    fetched_pages: IdMap<RecordId, Option<Vec<PagedEntry>>>,
    /// The messages and pages that have come since somebody last asked.
    new_reads: Vec<RecordId>,
}

impl Store {
    pub fn new(config: &Config) -> Self {
        Self {
            messages: Messages::default(),
            accounts: Accounts::default(),
            last_id: 0,
            entries: 0,
            list_memory: 0,
            is_durable: false,
            in_doubt: 0,
            suspects: IdSet::default(),
            room: StorageRoom::Plenty,
            free_bytes: u64::MAX,
            opened: Time::default(),
            cache: Cache::new(config),
            fetched: IdMap::default(),
            fetched_pages: IdMap::default(),
            new_reads: Vec::new(),
        }
    }

    /// Goes on from an earlier run, and reports facts from now on.
    pub fn make_durable(&mut self, now: Time, last_id: RecordId, in_doubt: RecordId) {
        (self.last_id, self.in_doubt, self.is_durable) = (self.last_id.max(last_id), in_doubt, true);
        self.opened = now;
    }

    #[inline]
    pub fn is_durable(&self) -> bool {
        self.is_durable
    }

    /// A deadline that an earlier run has stored, on this run's clock. One that has passed is due at the opening.
    #[inline]
    pub fn restored_deadline(&self, wall: Micros) -> Micros {
        if wall == NEVER { NEVER } else { self.opened.monotonic.saturating_add(wall.saturating_sub(self.opened.wall)) }
    }

    #[inline]
    pub fn next_id(&mut self) -> RecordId {
        self.last_id += 1;
        self.last_id
    }

    #[inline]
    pub fn last_id(&self) -> RecordId {
        self.last_id
    }

    /// Reports a definition under a new id. `None` if the broker is not durable.
    pub fn define(&mut self, definition: StoredDefinition, out: Out) -> Option<RecordId> {
        let id = self.is_durable.then(|| self.next_id())?;
        out.record(Fact::Defined { id, definition });
        Some(id)
    }

    /// The caller must [release](Self::release) the message, once it has made the entries that it wants.
    #[inline(always)]
    pub fn insert(&mut self, message: &Message) -> Handle {
        self.messages.insert(message)
    }

    /// As [`insert`](Self::insert), for a changed copy of a message in the store. `change` passes the copy on.
    #[inline]
    pub fn insert_copy(&mut self, of: Handle, change: impl FnOnce(Message, &mut dyn FnMut(&Message))) -> Handle {
        self.messages.insert_copy(of, change)
    }

    #[inline]
    pub fn release(&mut self, message: Handle) {
        self.messages.release(message);
    }

    #[inline(always)]
    pub fn message(&self, handle: Handle) -> Message<'_> {
        self.messages.get(handle)
    }

    /// At least what a message with so many copies takes in the storage.
    pub fn stored_size(&self, message: Handle, copies: usize) -> u64 {
        (self.messages.bytes(message).len() + 16 + 32 * copies) as u64
    }

    #[inline(always)]
    pub fn body_size(&self, entry: &Entry) -> u32 {
        self.messages.body_size(entry.body)
    }

    /// Makes a container's entry for a message, and reports it if it is to be stored.
    #[inline(always)]
    pub fn make_entry(
        &mut self,
        copies: &mut Copies,
        container: &Container,
        is_stored: bool,
        (now, expires): (Time, Micros),
        out: Out,
    ) -> Entry {
        let id = self.next_id();
        if is_stored && let Some(queue) = container.record {
            let expires = if expires == NEVER { NEVER } else { now.wall_at(expires) };
            let (entry, first_of) = (StoredEntry { id, queue, expires, deliveries: 0 }, copies.unstored.take());
            out.record(Fact::Enqueued { entry, message: self.messages.bytes(copies.message), first_of });
        }
        let body = self.messages.retain(copies.message, is_stored);
        self.count(Entry { id, expires, body }, container.account)
    }

    /// Makes the entry for a stored message of an earlier run.
    #[inline]
    pub fn restore_entry(&mut self, id: RecordId, expires: Micros, body_size: u32, account: AccountId) -> Entry {
        let body = self.messages.on_disk(body_size, true);
        self.count(Entry { id, expires, body }, account)
    }

    #[inline(always)]
    fn count(&mut self, entry: Entry, account: AccountId) -> Entry {
        self.entries += 1;
        self.accounts.charge(account, self.messages.cost(entry.body));
        entry
    }

    /// Ends an entry for good: it has been acked, dropped or passed on.
    #[inline(always)]
    pub fn remove_entry(&mut self, entry: Entry, account: AccountId, out: Out) {
        self.entries -= 1;
        self.accounts.refund(account, self.messages.cost(entry.body));
        self.messages.release_body(entry.body);
        if entry.body.is_written() {
            out.record(Fact::Settled { id: entry.id });
            if !self.suspects.is_empty() {
                self.suspects.swap_remove(&{ entry.id });
            }
            self.forget_read(&entry);
        }
    }

    /// Forgets an entry whose message is damaged. It stays in the storage, for a check or a salvage to find.
    #[cold]
    pub fn set_aside(&mut self, entry: Entry, account: AccountId) {
        self.remove_entry(entry, account, &mut NoEffects);
    }

    /// Whether a crash may have undone a delivery of this entry, or of one that was made from it.
    #[inline(always)]
    pub fn is_in_doubt(&self, id: RecordId, message: Option<&Message>) -> bool {
        id <= self.in_doubt || message.is_some_and(|message| message.is_in_doubt)
    }

    pub fn add_suspect(&mut self, id: RecordId) {
        self.suspects.insert(id);
    }

    #[inline]
    pub fn is_suspect(&self, id: RecordId) -> bool {
        !self.suspects.is_empty() && self.suspects.contains(&id)
    }

    /// Reports a message's delivery count, if the message is stored.
    #[inline]
    pub fn record_deliveries(&self, queued: QueuedMessage, is_unacked: bool, out: Out) {
        let QueuedMessage { returns, stops, entry: Entry { id, body, .. }, .. } = queued;
        if body.is_stored() {
            let count = Deliveries { returns, stops, is_suspect: self.is_suspect(id), is_unacked }.encode();
            out.record(Fact::Delivered { id, count });
        }
    }

    /// The bytes that messages, and the lists of them, take in memory.
    #[inline]
    pub fn memory_used(&self) -> u64 {
        self.messages.memory() + self.list_memory
    }

    #[inline]
    pub fn add_list_memory(&mut self, bytes: u64) {
        self.list_memory += bytes;
    }

    #[inline]
    pub fn free_list_memory(&mut self, bytes: u64) {
        self.list_memory -= bytes;
    }

    /// The memory that an entry for this message would be charged for.
    pub fn memory_cost(&self, message: Handle, is_stored: bool) -> u64 {
        self.messages.cost_of(message, is_stored)[Space::Memory as usize]
    }

    #[inline]
    pub fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    pub fn accounts_mut(&mut self) -> &mut Accounts {
        &mut self.accounts
    }

    #[inline]
    pub fn room(&self) -> StorageRoom {
        self.room
    }

    #[inline]
    pub fn free_bytes(&self) -> u64 {
        self.free_bytes
    }

    #[inline]
    pub fn set_room(&mut self, room: StorageRoom, free_bytes: u64) {
        (self.room, self.free_bytes) = (room, free_bytes);
    }

    /// Checks the store against every entry in the broker, and the messages of uncommitted transactions.
    pub fn audit(&self, entries: &[Entry], uncommitted: impl Iterator<Item = Handle>) -> Result<(), Error> {
        let ids: BTreeSet<RecordId> = entries.iter().map(|entry| entry.id).collect();
        ensure(ids.len() == entries.len(), "a message is in one place only")?;
        ensure(self.entries == ids.len() as u64, "every message is accounted for")?;
        ensure(self.fetched.keys().all(|id| ids.contains(id)), "only a live message is fetched")?;
        let mut references = BTreeMap::new();
        for handle in entries.iter().filter_map(|entry| self.handle(entry)).chain(uncommitted) {
            *references.entry(handle).or_insert(0) += 1;
        }
        ensure((self.messages.memory() == 0) == (entries.is_empty() && references.is_empty()), "memory is counted")?;
        ensure(self.messages.reference_counts().eq(references), "a message lives as long as it is referenced")
    }

    pub fn audit_list_memory(&self, expected: u64) -> Result<(), Error> {
        ensure(self.list_memory == expected, "the lists of drops and dead letters are counted")
    }
}
