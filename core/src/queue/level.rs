//! The waiting messages of one priority, in memory and in pages.

use super::returned::Returned;
use crate::events::Out;
use crate::ids::{AccountId, RecordId};
use crate::store::{Entry, Page, QueuedMessage, Store};
use crate::time::{Micros, NEVER};
use std::collections::VecDeque;

/// Growing by chunks wastes no half-empty buffer, and never copies a backlog.
const CHUNK: usize = 1024;
/// Behind this many chunks, pages are longer. Each page costs memory and time at opening, but a short one is read sooner.
const DEEP: usize = 64;

enum Chunk {
    Entries(VecDeque<Entry>),
    /// With the late entries that belong somewhere inside it. They find their places when it is read.
    Page(Page, VecDeque<Entry>),
}

impl Chunk {
    #[inline]
    fn first(&self) -> Option<&Entry> {
        match self {
            Self::Entries(entries) => entries.front(),
            Self::Page(page, _) => Some(&page.first),
        }
    }

    #[inline]
    fn in_memory(&self) -> &VecDeque<Entry> {
        let (Self::Entries(entries) | Self::Page(_, entries)) = self;
        entries
    }

    fn page(&self) -> Option<&Page> {
        if let Self::Page(page, _) = self { Some(page) } else { None }
    }

    fn last_expiry(&self) -> Option<Micros> {
        self.page().map(|page| page.last_expires).or_else(|| Some(self.in_memory().back()?.expires))
    }
}

fn outlasts(expires: Micros, entry: &Entry) -> bool {
    expires > entry.expires && expires != NEVER
}

fn insert_late(entries: &mut VecDeque<Entry>, late: Entry) {
    entries.insert(entries.iter().rposition(|it| !outlasts(it.expires, &late)).map_or(0, |last| last + 1), late);
}

/// What comes next in a queue: a message, or a page of them.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Message(QueuedMessage),
    Page(&'a Page),
}

impl Item<'_> {
    pub fn message(self) -> Option<QueuedMessage> {
        if let Self::Message(queued) = self { Some(queued) } else { None }
    }
}

/// What moving a queue's messages between memory and the disk works with.
pub(super) struct Paging<'a> {
    pub store: &'a mut Store,
    pub account: AccountId,
    pub out: Out<'a>,
}

#[derive(Default)]
pub(super) struct Level {
    pub priority: u8,
    /// About the memory that all its messages would take.
    pub load: u64,
    /// Those never delivered. Only a lone chunk can be empty.
    fresh: VecDeque<Chunk>,
    /// How many entries in a row have joined with their message only on disk, since a page was last written.
    unloaded_run: u32,
    /// They go between the fresh ones by their positions. A fresh entry's position is its id.
    pub returned: Returned,
}

impl Level {
    pub fn new(priority: u8) -> Self {
        Self { priority, ..Self::default() }
    }

    /// The next entry and its position.
    #[inline]
    pub fn head(&self) -> Option<(u64, &Entry)> {
        match self.returned_head() {
            Some((position, entry, _)) => Some((position, entry)),
            None => self.fresh.front().and_then(Chunk::first).map(|entry| (entry.id, entry)),
        }
    }

    /// The first of those that came back, if it is the head.
    #[inline]
    fn returned_head(&self) -> Option<(u64, &Entry, Option<RecordId>)> {
        self.returned.head().filter(|head| self.fresh.front().and_then(Chunk::first).is_none_or(|it| head.0 < it.id))
    }

    /// The page that the head is in, if it is in one.
    pub fn head_page(&self) -> Option<RecordId> {
        self.returned_head().map_or_else(|| Some(self.fresh.front()?.page()?.id), |(.., page)| page)
    }

    /// `None` also if the head is in a page.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<QueuedMessage> {
        if !self.returned.is_empty() && self.returned_head().is_some() {
            return self.returned.pop();
        }
        let Chunk::Entries(chunk) = self.fresh.front_mut()? else { return None };
        let entry = chunk.pop_front()?;
        if chunk.is_empty() && self.fresh.len() > 1 {
            self.fresh.pop_front();
        }
        Some(QueuedMessage::fresh(entry, self.priority))
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) {
        self.unloaded_run = if entry.body.handle().is_none() { self.unloaded_run + 1 } else { 0 };
        match self.fresh.back_mut() {
            Some(Chunk::Entries(chunk)) if chunk.len() < CHUNK => chunk.push_back(entry),
            last => {
                let is_long = matches!(last, Some(Chunk::Entries(_)));
                let mut chunk = VecDeque::with_capacity(if is_long { CHUNK } else { 0 });
                chunk.push_back(entry);
                self.fresh.push_back(Chunk::Entries(chunk));
            }
        }
    }

    pub fn push_page(&mut self, page: Page) {
        self.push_chunk(Chunk::Page(page, VecDeque::new()));
    }

    fn drop_empty_tail(&mut self) {
        if self.fresh.back().is_some_and(|chunk| chunk.first().is_none()) {
            self.fresh.pop_back();
        }
    }

    fn push_chunk(&mut self, chunk: Chunk) {
        self.unloaded_run = 0;
        self.drop_empty_tail();
        self.fresh.push_back(chunk);
    }

    /// Puts a message that comes late ahead of those that have come since it was due, which expire after it. Behind
    /// them it would outlast its TTL, since only the head expires.
    pub fn push_late(&mut self, entry: Entry) {
        let ends_later = |chunk: &Chunk| chunk.last_expiry().is_some_and(|expires| outlasts(expires, &entry));
        if !self.fresh.back().is_some_and(ends_later) {
            return self.push(entry);
        }
        self.unloaded_run = 0;
        let before = self.fresh.iter().rposition(|chunk| !chunk.first().is_some_and(|it| outlasts(it.expires, &entry)));
        match before.map(|index| (ends_later(&self.fresh[index]), &mut self.fresh[index])) {
            Some((_, Chunk::Entries(entries))) => insert_late(entries, entry),
            // Only so many may wait in memory. Any more follow the page, and so get at most their whole TTL.
            Some((true, Chunk::Page(_, late))) if late.len() < CHUNK => late.push_back(entry),
            _ => self.fresh.insert(before.map_or(0, |index| index + 1), Chunk::Entries([entry].into())),
        }
    }

    /// Takes out a message that is in memory.
    pub fn remove(&mut self, id: RecordId) -> Option<QueuedMessage> {
        let (position, _) = self.iter().find(|(_, item)| item.message().is_some_and(|it| it.entry.id == id))?;
        if let Some(returned) = self.returned.remove(position, id) {
            return Some(returned);
        }
        let (index, entry) = self.fresh.iter_mut().enumerate().find_map(|(index, chunk)| {
            let Chunk::Entries(entries) = chunk else { return None };
            Some((index, entries.remove(entries.iter().position(|it| it.id == id)?)?))
        })?;
        if self.fresh[index].first().is_none() && self.fresh.len() > 1 {
            self.fresh.remove(index);
        }
        Some(QueuedMessage::fresh(entry, self.priority))
    }

    /// Its messages and pages in order, each with its position.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Item<'_>)> {
        let level = self.priority;
        let fresh = self.fresh.iter().flat_map(move |chunk| {
            let entries = chunk.in_memory().iter();
            let messages = entries.map(move |&entry| (entry.id, Item::Message(QueuedMessage::fresh(entry, level))));
            chunk.page().map(|page| (page.first.id, Item::Page(page))).into_iter().chain(messages)
        });
        let mut fresh = fresh.peekable();
        let mut returned = self.returned.iter().peekable();
        std::iter::from_fn(move || {
            let limit = fresh.peek().map_or(u64::MAX, |next| next.0);
            returned.next_if(|next| next.0 < limit).or_else(|| fresh.next())
        })
    }

    /// Whether the last message to join has left memory.
    #[inline]
    pub fn ends_on_disk(&self) -> bool {
        let is_on_disk = |entry: &Entry| entry.body.handle().is_none();
        self.fresh
            .back()
            .is_some_and(|chunk| chunk.page().is_some() || chunk.in_memory().back().is_some_and(is_on_disk))
    }

    #[inline]
    pub fn unloaded_run(&self) -> u32 {
        self.unloaded_run
    }

    /// Moves the last entries, whose messages are only on disk, to a page.
    pub fn page_out_tail(&mut self, paging: &mut Paging) {
        let mut tail = Vec::new();
        while tail.len() < self.unloaded_run as usize
            && let Some(Chunk::Entries(chunk)) = self.fresh.back_mut()
            && chunk.back().is_some_and(|entry| entry.body.handle().is_none())
        {
            tail.extend(chunk.pop_back());
            self.drop_empty_tail();
        }
        tail.reverse();
        self.unloaded_run = 0;
        self.append_pages(&tail, paging);
    }

    fn append_pages(&mut self, entries: &[Entry], Paging { store, account, out }: &mut Paging) {
        for run in entries.chunks(store.page_size() as usize) {
            let longest = store.page_size() * if self.fresh.len() > DEEP { 4 } else { 1 };
            let before = match self.fresh.back_mut() {
                Some(Chunk::Page(page, late)) if late.is_empty() => Some((page, longest)),
                _ => None,
            };
            if let Some(page) = store.write_page(run, self.priority, before, *account, *out) {
                self.push_page(page);
            }
        }
    }

    /// Puts the entries of a page that has come in its place, and returns both. Those after the first `keep` go to
    /// small pages, which are cheaper to read in their turn.
    pub fn page_in(&mut self, id: RecordId, keep: usize, paging: &mut Paging) -> Option<(Page, Vec<Entry>)> {
        let mut chunks = self.fresh.iter().enumerate();
        let found = chunks.find_map(|(index, it)| Some((index, *it.page().filter(|page| page.id == id)?)));
        let Some((index, page)) = found else { return self.returned.page_in(id, paging) };
        let Paging { store, account, out } = paging;
        let entries = store.take_page(&page, *account);
        let Chunk::Page(_, late) = self.fresh.remove(index)? else { return None };
        let splits = entries.len() / 2 > keep && late.is_empty() && store.can_write_pages();
        let keep = if splits { keep } else { entries.len() };
        for run in entries[keep..].chunks(keep.max(store.page_size() as usize / 16).max(1)).rev() {
            if let Some(page) = store.write_page(run, self.priority, None, *account, *out) {
                self.fresh.insert(index, Chunk::Page(page, VecDeque::new()));
            }
        }
        let mut kept: VecDeque<_> = entries[..keep].iter().copied().collect();
        late.into_iter().for_each(|entry| insert_late(&mut kept, entry));
        if !kept.is_empty() {
            self.fresh.insert(index, Chunk::Entries(kept));
        }
        Some((page, entries))
    }

    pub fn cache_use(&self, store: &Store) -> u64 {
        self.iter().filter_map(|(_, item)| item.message()).map(|queued| store.cache_use(&queued.entry)).sum()
    }

    /// Offers each entry in memory to `unload`, in about their order. Those for which it says so go to pages, if there
    /// are enough in a row.
    pub fn trim(&mut self, unload: &mut dyn FnMut(&mut Entry, &mut Paging) -> bool, paging: &mut Paging) {
        self.returned.trim(unload, paging);
        let mut run = Vec::new();
        for chunk in std::mem::take(&mut self.fresh) {
            match chunk {
                Chunk::Page(page, mut late) => {
                    self.end_run(&mut run, paging);
                    late.iter_mut().for_each(|entry| _ = unload(entry, paging));
                    self.push_chunk(Chunk::Page(page, late));
                }
                Chunk::Entries(entries) => {
                    for mut entry in entries {
                        if unload(&mut entry, paging) {
                            run.push(entry);
                        } else {
                            self.end_run(&mut run, paging);
                            self.push(entry);
                        }
                    }
                }
            }
            if run.len() >= 16 * CHUNK {
                self.end_run(&mut run, paging);
            }
        }
        self.end_run(&mut run, paging);
    }

    fn end_run(&mut self, run: &mut Vec<Entry>, paging: &mut Paging) {
        if paging.store.is_worth_a_page(run.len()) {
            self.append_pages(run, paging);
            run.clear();
        }
        run.drain(..).for_each(|entry| self.push(entry));
    }
}
