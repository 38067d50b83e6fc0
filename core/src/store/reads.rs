//! Reads messages back from the host, ahead of whoever needs them.

use super::{Entry, Handle, Store};
use crate::events::{Envelope, Out};
use crate::ids::RecordId;
use crate::message::Message;

/// What a message that has been read takes in memory on top of its bytes.
const READ_OVERHEAD: u64 = 192;

#[derive(Clone, Copy)]
pub(super) enum Read {
    /// With the size of the whole message.
    UnderWay(u32),
    Done(Handle),
    Damaged,
}

impl Store {
    #[inline]
    fn read_of(&self, entry: &Entry) -> Option<Read> {
        self.fetched.get(&{ entry.id }).copied()
    }

    /// The entry's message, if that is in memory.
    #[inline]
    pub fn handle(&self, entry: &Entry) -> Option<Handle> {
        entry.body.handle().or_else(|| if let Read::Done(handle) = self.read_of(entry)? { Some(handle) } else { None })
    }

    /// Whether nothing is left to wait for: the message is in memory, or it [is damaged](Self::is_damaged).
    #[inline]
    pub fn is_loaded(&self, entry: &Entry) -> bool {
        entry.body.handle().is_some() || matches!(self.read_of(entry), Some(Read::Done(_) | Read::Damaged))
    }

    #[inline]
    pub fn is_damaged(&self, entry: &Entry) -> bool {
        entry.body.handle().is_none() && matches!(self.read_of(entry), Some(Read::Damaged))
    }

    pub fn is_requested(&self, entry: &Entry) -> bool {
        self.read_of(entry).is_some()
    }

    pub(super) fn read_size(&self, entry: &Entry) -> u64 {
        match self.read_of(entry) {
            Some(Read::UnderWay(size)) => u64::from(size) + READ_OVERHEAD,
            Some(Read::Done(handle)) => self.messages.memory_of(handle),
            Some(Read::Damaged) | None => 0,
        }
    }

    pub fn envelope(&self, handle: Option<Handle>) -> Option<Envelope<'_>> {
        handle.map(|handle| self.message(handle).envelope)
    }

    /// How many bytes one reader may have ahead of it. That shrinks as the cache fills, so that many can share it.
    pub fn read_window(&self) -> u64 {
        self.cache_left() / 32
    }

    /// Asks the host for the first entries that are only on disk, until the entries come to `bytes`. Returns how many
    /// it looked at, which is at least one if there is any, and whether the bytes were used up.
    pub fn read_ahead(&mut self, entries: &mut dyn Iterator<Item = Entry>, mut bytes: u64, out: Out) -> (u32, bool) {
        let mut count = 0;
        for entry in entries {
            if entry.body.handle().is_none() {
                self.fetched.entry(entry.id).or_insert_with(|| {
                    let size = out.fetch(entry.id).max(self.messages.body_size(entry.body));
                    self.cache.reading += u64::from(size) + READ_OVERHEAD;
                    Read::UnderWay(size)
                });
            }
            count += 1;
            bytes = bytes.saturating_sub(self.cache_use(&entry));
            if bytes == 0 {
                return (count, true);
            }
        }
        (count, false)
    }

    /// Takes a message that the host has read, or `None` if it is damaged.
    pub fn load(&mut self, id: RecordId, bytes: Option<&[u8]>) {
        self.new_reads.push(id);
        let Some(read) = self.fetched.get_mut(&id) else { return };
        let Read::UnderWay(size) = *read else { return };
        self.cache.reading -= u64::from(size) + READ_OVERHEAD;
        *read = bytes.and_then(Message::decode).map_or(Read::Damaged, |it| Read::Done(self.messages.insert(&it)));
    }

    /// Whether messages or pages have been loaded since [`take_new_reads`](Self::take_new_reads).
    #[inline]
    pub fn has_new_reads(&self) -> bool {
        !self.new_reads.is_empty()
    }

    pub fn take_new_reads(&mut self) -> Vec<RecordId> {
        std::mem::take(&mut self.new_reads)
    }

    /// Gives an entry that is on disk the message that was read for it, if that has come.
    #[inline]
    pub fn take_read(&mut self, entry: &mut Entry) {
        if let (None, Some(handle)) = (entry.body.handle(), self.handle(entry)) {
            self.fetched.swap_remove(&{ entry.id });
            entry.body = self.messages.attach(entry.body, handle);
        }
    }

    /// Forgets what was read ahead for an entry that is on disk.
    #[inline]
    pub fn forget_read(&mut self, entry: &Entry) {
        if entry.body.handle().is_none() && !self.fetched.is_empty() {
            match self.fetched.swap_remove(&{ entry.id }) {
                Some(Read::UnderWay(size)) => self.cache.reading -= u64::from(size) + READ_OVERHEAD,
                Some(Read::Done(handle)) => self.messages.release(handle),
                Some(Read::Damaged) | None => {}
            }
        }
    }
}
