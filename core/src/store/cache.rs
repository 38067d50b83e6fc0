//! One budget for all that a durable broker keeps in memory although the disk has it, or could have it: waiting messages,
//! their entries, and what is read ahead.
//!
//! Queues take what they need until the budget is used up. Then each is trimmed to its fair share.

use super::{ENTRY_OVERHEAD, Entry, StorageRoom, Store};
use crate::config::Config;
use crate::events::Out;
use crate::ids::AccountId;

/// While fewer pages' worth of entries than this are in memory, a queue waits for a whole page before it writes one.
const FEW_PAGES: u64 = 8;

pub(super) struct Cache {
    size: u64,
    /// The most entries in a page, unless its queue is deep.
    page_size: u32,
    /// The bytes of the messages that are being read.
    pub reading: u64,
    /// How many messages are delayed. Their entries cannot leave memory, so the cache does not count them.
    delayed: u64,
    /// The least that has been in use since the last trim. A trim cannot free everything, so the next waits for growth.
    floor: u64,
    /// An opening has brought many entries into memory.
    holds_restored: bool,
}

impl Cache {
    pub fn new(config: &Config) -> Self {
        let size = config.cache_size.min(config.memory_limit / 2);
        let page_size = (size / 2048).clamp(4, 4096) as u32;
        Self { size, page_size, reading: 0, delayed: 0, floor: 0, holds_restored: false }
    }

    #[inline]
    fn limit(&self) -> u64 {
        self.size.max(self.floor + self.size / 4)
    }
}

impl Store {
    pub fn cache_size(&self) -> u64 {
        self.cache.size
    }

    #[inline]
    pub fn page_size(&self) -> u32 {
        self.cache.page_size
    }

    /// How many entries gather at the end of a queue before they go to a page. With many deep queues that must be few.
    #[inline]
    pub fn entries_per_write(&self) -> u32 {
        if self.has_few_entries() { self.page_size() } else { self.page_size().div_ceil(16) }
    }

    #[inline]
    fn has_few_entries(&self) -> bool {
        self.messages.on_disk_count() < FEW_PAGES * u64::from(self.page_size())
    }

    #[inline]
    fn cache_used(&self) -> u64 {
        (self.messages.memory() + self.cache.reading).saturating_sub(self.cache.delayed * ENTRY_OVERHEAD)
    }

    /// The bytes that may still come into the cache. That is an eighth of it or more, unless a trim is due.
    #[inline]
    pub fn cache_left(&self) -> u64 {
        (self.cache.limit() + self.cache.size / 8).saturating_sub(self.cache_used())
    }

    /// In a full cache, a message gives up its place once it has been delivered.
    #[inline]
    pub fn cache_is_full(&self) -> bool {
        self.cache_used() > self.cache.size - self.cache.size / 8
    }

    pub fn count_delayed(&mut self, change: i64) {
        self.cache.delayed = self.cache.delayed.saturating_add_signed(change);
    }

    /// The memory that an entry takes in the cache, with its message if that is in memory or on its way there.
    #[inline]
    pub fn cache_use(&self, entry: &Entry) -> u64 {
        match entry.body.handle() {
            Some(handle) => self.messages.memory_of(handle),
            None => ENTRY_OVERHEAD + self.read_size(entry),
        }
    }

    /// Asks for a trim if an opening has restored more entries than a running broker would have kept in memory.
    pub fn review_restored(&mut self) {
        self.cache.holds_restored = !self.has_few_entries();
    }

    #[inline]
    pub fn needs_trim(&self) -> bool {
        self.is_durable && (self.cache_used() > self.cache.limit() || self.cache.holds_restored)
    }

    /// Lets the next trim come sooner, now that less is in use.
    #[inline]
    pub fn lower_trim_floor(&mut self) {
        self.cache.floor = self.cache.floor.min(self.cache_used());
    }

    /// No trim could reach the message while it was unacked, and now one can.
    #[inline]
    pub fn note_requeue(&mut self) {
        self.cache.floor = self.cache.floor.saturating_sub(ENTRY_OVERHEAD);
    }

    /// What the queues may keep in all, given what they have now. The rest of the cache's use cannot be trimmed.
    pub fn trim_target(&self, in_queues: u64) -> u64 {
        let size = self.cache.size;
        let elsewhere = self.cache_used().saturating_sub(in_queues).min(size / 2);
        if self.cache.holds_restored { size / 64 } else { size - size / 4 - elsewhere }
    }

    pub fn finish_trim(&mut self) {
        (self.cache.floor, self.cache.holds_restored) = (self.cache_used(), false);
    }

    /// Whether a message that joins a queue is worth keeping in memory, behind so many bytes of others.
    #[inline]
    pub fn is_worth_caching(&self, bytes_ahead: u64, has_consumer: bool) -> bool {
        let size = self.cache.size;
        match has_consumer {
            true => bytes_ahead < size / 8,
            false => bytes_ahead < size / 64 && self.cache_used() < size / 8,
        }
    }

    /// Keeps the entry's message on disk only, if it is there.
    #[inline]
    pub fn unload(&mut self, entry: &mut Entry) {
        if entry.body.is_written() {
            entry.body = self.messages.unload(entry.body);
        }
    }

    /// As [`unload`](Self::unload), but a transient message is first written, unless the disk is low.
    #[inline]
    pub fn spill(&mut self, entry: &mut Entry, account: AccountId, out: Out) {
        match entry.body.handle().filter(|_| !entry.body.is_written()) {
            None => self.unload(entry),
            Some(handle) if self.is_durable && self.room == StorageRoom::Plenty => {
                let size = self.stored_size(handle, 1);
                let Some(left) = self.free_bytes.checked_sub(size) else { return };
                if self.messages.spill(handle, entry.id, out) {
                    self.free_bytes = left;
                }
                self.accounts.refund(account, self.messages.cost(entry.body));
                entry.body = self.messages.unload(entry.body);
                self.accounts.charge(account, self.messages.cost(entry.body));
            }
            Some(_) => {}
        }
    }

    /// For a message that will wait outside any queue's order, where no trim can reach it.
    pub fn unload_if_short(&mut self, entry: &mut Entry, account: AccountId, out: Out) {
        if self.cache_used() > self.cache.size / 2 {
            self.spill(entry, account, out);
        } else if !self.is_worth_caching(0, false) {
            self.unload(entry);
        }
    }
}
