//! The messages that wait in a queue, in the order in which they will leave it.

use super::level::{Item, Level, Paging};
use super::{Kind, QueueRules};
use crate::drops::Backlog;
use crate::events::Out;
use crate::ids::{AccountId, RecordId};
use crate::store::{Entry, Page, QueuedMessage, Store};
use crate::time::{Micros, NEVER};

/// About what a message takes in memory on top of its body.
const LOAD_OVERHEAD: u64 = 128;

fn load_of(count: u32, bytes: u64) -> u64 {
    bytes + u64::from(count) * LOAD_OVERHEAD
}

pub(super) struct Ready {
    /// The priorities that have been used, highest first.
    levels: Vec<Level>,
    kind: Kind,
    /// See [`QueueRules::next_turn`].
    turn: u8,
    len: u32,
    /// How many have a TTL.
    expiring: u32,
    /// How many have their message only on disk, with those in pages.
    on_disk: u32,
    bytes: u64,
    /// The pages that are being read.
    requested: Vec<RecordId>,
}

impl Ready {
    pub fn new(kind: Kind) -> Self {
        Self { levels: Vec::new(), kind, turn: 0, len: 0, expiring: 0, on_disk: 0, bytes: 0, requested: Vec::new() }
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub fn on_disk(&self) -> u32 {
        self.on_disk
    }

    pub fn has_expiring(&self) -> bool {
        self.expiring > 0
    }

    /// The sum of the bodies' sizes.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The messages of one priority. It is added if it has not been used yet.
    #[inline(always)]
    pub fn level(&mut self, priority: u8) -> &mut Level {
        let index = self.levels.partition_point(|level| level.priority > priority);
        if self.levels.get(index).is_none_or(|level| level.priority != priority) {
            self.levels.reserve_exact(1);
            self.levels.insert(index, Level::new(priority));
        }
        &mut self.levels[index]
    }

    /// Counts an entry that is about to join the level which it returns.
    #[inline(always)]
    fn add(&mut self, entry: Entry, priority: u8, size: u32) -> &mut Level {
        self.expiring += u32::from(entry.expires != NEVER);
        self.on_disk += u32::from(entry.body.handle().is_none());
        self.len += 1;
        self.bytes += u64::from(size);
        let level = self.level(priority);
        level.load += load_of(1, size.into());
        level
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry, level: u8, size: u32) {
        self.add(entry, level, size).push(entry);
    }

    /// See [`Level::push_late`].
    pub fn push_late(&mut self, entry: Entry, level: u8, size: u32) {
        self.add(entry, level, size).push_late(entry);
    }

    /// Counts a page that is about to join the level which it returns.
    pub fn add_page(&mut self, page: &Page, level: u8) -> &mut Level {
        (self.len, self.on_disk) = (self.len + page.len, self.on_disk + page.len);
        (self.expiring, self.bytes) = (self.expiring + page.expiring, self.bytes + page.bytes);
        let level = self.level(level);
        level.load += load_of(page.len, page.bytes);
        level
    }

    /// Puts back a message that has been delivered, at a level and a position.
    #[inline]
    pub fn put_back(&mut self, queued: QueuedMessage, (level, position): (u8, u64), size: u32) {
        self.add(queued.entry, level, size).returned.insert(position, QueuedMessage { level, ..queued });
    }

    /// Which level is next, given each level's priority and the position of its head.
    #[inline]
    fn choose(&self, turn: u8, heads: impl Iterator<Item = (u8, Option<u64>)>) -> Option<usize> {
        let mut heads = heads.enumerate().filter_map(|(index, (priority, head))| Some((index, priority, head?)));
        let (index, priority, position) = heads.next()?;
        if self.kind.yields(priority, turn) {
            return heads.next().filter(|normal| normal.2 < position).map(|normal| normal.0).or(Some(index));
        }
        Some(index)
    }

    #[inline]
    fn next_level(&self) -> Option<usize> {
        if self.levels.len() == 1 {
            return Some(0);
        }
        self.choose(self.turn, self.levels.iter().map(|level| (level.priority, level.head().map(|head| head.0))))
    }

    #[inline]
    pub fn head(&self) -> Option<&Entry> {
        Some(self.levels[self.next_level()?].head()?.1)
    }

    #[inline]
    pub fn head_expires(&self) -> Micros {
        if self.expiring == 0 { NEVER } else { self.head().map_or(NEVER, |head| head.expires) }
    }

    /// `None` also if the head is in a page.
    #[inline(always)]
    pub fn pop(&mut self, store: &Store) -> Option<QueuedMessage> {
        let index = self.next_level()?;
        let queued = self.levels[index].pop()?;
        self.subtract(index, &queued.entry, store);
        self.count_turn(queued.level);
        Some(queued)
    }

    /// Takes out a message that is in memory. The time that this takes grows with the number of messages ahead of it.
    pub fn remove(&mut self, level: u8, id: RecordId, store: &Store) -> Option<QueuedMessage> {
        let index = self.levels.iter().position(|it| it.priority == level)?;
        let queued = self.levels[index].remove(id)?;
        self.subtract(index, &queued.entry, store);
        Some(queued)
    }

    #[inline(always)]
    fn subtract(&mut self, level: usize, entry: &Entry, store: &Store) {
        let size = store.body_size(entry).into();
        self.on_disk -= u32::from(entry.body.handle().is_none());
        self.len -= 1;
        self.expiring -= u32::from(entry.expires != NEVER);
        self.bytes -= size;
        self.levels[level].load -= load_of(1, size);
    }

    /// A message has left, or has gone straight to a consumer.
    #[inline]
    pub fn count_turn(&mut self, level: u8) {
        self.turn = self.kind.next_turn(self.turn, level);
    }

    /// Leaves it empty.
    pub fn take_all(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.kind))
    }

    /// The messages and pages in the order in which they would leave. After the first page that order is only rough.
    pub fn items(&self) -> Box<dyn Iterator<Item = Item<'_>> + '_> {
        let mut levels: Vec<_> = self.levels.iter().map(|level| (level.priority, level.iter().peekable())).collect();
        let mut turn = self.turn;
        Box::new(std::iter::from_fn(move || {
            let heads = levels.iter_mut().map(|(priority, items)| (*priority, items.peek().map(|head| head.0)));
            let index = self.choose(turn, heads)?;
            let (priority, items) = &mut levels[index];
            turn = self.kind.next_turn(turn, *priority);
            Some(items.next()?.1)
        }))
    }

    /// The messages that would leave before the first page, in that order.
    pub fn iter(&self) -> impl Iterator<Item = QueuedMessage> {
        self.items().map_while(Item::message)
    }

    /// The page that the head is in, if it is in one.
    #[inline]
    pub fn head_page(&self) -> Option<RecordId> {
        self.levels[self.next_level()?].head_page()
    }

    /// Asks for the pages that hold any of the first messages, up to so many and so many bytes. False if there are none.
    pub fn request_pages(&mut self, (mut count, mut bytes): (u32, u64), store: &mut Store, out: Out) -> bool {
        let mut pages = Vec::new();
        for item in self.items() {
            let (len, size) = match item {
                _ if count == 0 || bytes == 0 => break,
                Item::Message(queued) => (1, store.body_size(&queued.entry).into()),
                Item::Page(page) => {
                    pages.push(page.id);
                    (page.len, page.bytes)
                }
            };
            (count, bytes) = (count.saturating_sub(len), bytes.saturating_sub(size));
        }
        self.requested.extend(pages.iter().filter(|&&id| store.request_page(id, out)));
        !pages.is_empty()
    }

    pub fn requested_pages(&self) -> &[RecordId] {
        &self.requested
    }

    /// Takes in the pages that have come, and says whether any had. About `keep` entries of each stay in memory.
    pub fn take_pages(&mut self, keep: usize, paging: &mut Paging) -> bool {
        let (come, awaited) = self.requested.iter().partition::<Vec<_>, _>(|&&id| paging.store.page_has_come(id));
        self.requested = awaited;
        for &id in &come {
            let mut levels = self.levels.iter_mut();
            let (level, (page, entries)) =
                levels.find_map(|level| level.page_in(id, keep, paging).map(|found| (level, found))).expect("a page");
            // A damaged page brings less than it was counted with.
            let len = entries.len() as u32;
            let bytes = entries.iter().map(|entry| u64::from(paging.store.body_size(entry))).sum();
            let expiring = entries.iter().filter(|entry| entry.expires != NEVER).count() as u32;
            level.load = level.load + load_of(len, bytes) - load_of(page.len, page.bytes);
            (self.len, self.on_disk) = (self.len - page.len + len, self.on_disk - page.len + len);
            (self.expiring, self.bytes) = (self.expiring - page.expiring + expiring, self.bytes - page.bytes + bytes);
        }
        !come.is_empty()
    }

    pub fn cache_use(&self, store: &Store) -> u64 {
        self.levels.iter().map(|level| level.cache_use(store)).sum()
    }

    /// Keeps only the first messages in memory, up to `share` bytes. `needed` stays in any case.
    pub fn trim(&mut self, mut share: u64, needed: Option<RecordId>, paging: &mut Paging) {
        let mut unload = |entry: &mut Entry, Paging { store, account, out }: &mut Paging| {
            share = share.saturating_sub(store.cache_use(entry));
            if share > 0 || needed == Some(entry.id) {
                return false;
            }
            if entry.body.handle().is_none() {
                store.forget_read(entry);
                return true;
            }
            store.spill(entry, *account, *out);
            self.on_disk += u32::from(entry.body.handle().is_none());
            entry.body.handle().is_none()
        };
        self.levels.iter_mut().for_each(|level| level.trim(&mut unload, paging));
    }
}

impl Backlog for Ready {
    fn first(&self) -> Option<Entry> {
        self.head().copied()
    }

    fn prepare(&mut self, account: AccountId, store: &mut Store, out: Out) -> bool {
        if self.head_page().is_some() {
            self.take_pages(usize::MAX, &mut Paging { store, account, out });
            self.request_pages((2 * store.page_size(), u64::MAX), store, out);
        }
        self.head_page().is_none()
    }

    fn pop_first(&mut self, store: &Store) -> Option<Entry> {
        self.pop(store).map(|queued| queued.entry)
    }

    fn entries(&self) -> Box<dyn Iterator<Item = Entry> + '_> {
        Box::new(self.items().filter_map(Item::message).map(|queued| queued.entry))
    }
}
