//! The entries that are not in a page, by their ids, at 42 bytes each.

use super::entry::Entry;
use leveret_core::RecordId;
use std::collections::BTreeMap;
use std::ops::Range;

const KEY_BITS: u32 = 10;

#[derive(Clone, Copy)]
struct Slot {
    /// The low bits of the id.
    key: u16,
    entry: Entry,
}

impl Slot {
    /// No record is empty, so a size of 0 can mark an entry that is gone.
    #[inline]
    fn is_live(&self) -> bool {
        self.entry.place.size != 0
    }
}

/// The entries whose ids differ only in their low bits, sorted. Holes are swept once they are half of it.
#[derive(Default)]
struct Chunk {
    slots: Vec<Slot>,
    live: u32,
}

impl Chunk {
    #[inline]
    fn find(&self, id: RecordId) -> Result<usize, usize> {
        let key = key_of(id);
        let guess = usize::from(key.wrapping_sub(self.slots.first().map_or(0, |slot| slot.key)));
        match self.slots.get(guess) {
            Some(slot) if slot.key == key => Ok(guess),
            _ if self.slots.last().is_none_or(|last| last.key < key) => Err(self.slots.len()),
            _ => self.slots.binary_search_by_key(&key, |slot| slot.key),
        }
    }

    fn sweep(&mut self) {
        self.slots.retain(Slot::is_live);
        self.slots.shrink_to_fit();
    }
}

#[inline]
fn key_of(id: RecordId) -> u16 {
    (id % (1 << KEY_BITS)) as u16
}

#[derive(Default)]
pub(super) struct Index {
    chunks: BTreeMap<u64, Chunk>,
    len: usize,
}

impl Index {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns the entry that this one replaces.
    #[inline]
    pub fn insert(&mut self, id: RecordId, entry: Entry) -> Option<Entry> {
        let (high, slot) = (id >> KEY_BITS, Slot { key: key_of(id), entry });
        let chunk = match self.chunks.last_entry() {
            Some(last) if *last.key() == high => last.into_mut(),
            _ => self.other_chunk(high),
        };
        let replaced = match chunk.find(id) {
            Ok(index) => Some(std::mem::replace(&mut chunk.slots[index], slot)).filter(Slot::is_live),
            Err(index) => {
                chunk.slots.insert(index, slot);
                None
            }
        };
        chunk.live += u32::from(replaced.is_none());
        self.len += usize::from(replaced.is_none());
        replaced.map(|slot| slot.entry)
    }

    fn other_chunk(&mut self, high: u64) -> &mut Chunk {
        // The last chunk gets no more ids, so it needs no room to grow.
        if let Some(mut last) = self.chunks.last_entry().filter(|last| *last.key() < high) {
            last.get_mut().slots.shrink_to_fit();
        }
        self.chunks.entry(high).or_default()
    }

    #[inline]
    pub fn get(&self, id: RecordId) -> Option<&Entry> {
        let chunk = self.chunks.get(&(id >> KEY_BITS))?;
        Some(&chunk.slots[chunk.find(id).ok()?]).filter(|slot| slot.is_live()).map(|slot| &slot.entry)
    }

    #[inline]
    pub fn get_mut(&mut self, id: RecordId) -> Option<&mut Entry> {
        let chunk = self.chunks.get_mut(&(id >> KEY_BITS))?;
        let index = chunk.find(id).ok()?;
        Some(&mut chunk.slots[index]).filter(|slot| slot.is_live()).map(|slot| &mut slot.entry)
    }

    #[inline]
    pub fn remove(&mut self, id: RecordId) -> Option<Entry> {
        let chunk = self.chunks.get_mut(&(id >> KEY_BITS))?;
        let index = chunk.find(id).ok().filter(|&index| chunk.slots[index].is_live())?;
        let entry = std::mem::take(&mut chunk.slots[index].entry);
        (chunk.live, self.len) = (chunk.live - 1, self.len - 1);
        if chunk.live == 0 {
            self.chunks.remove(&(id >> KEY_BITS));
        } else if chunk.slots.len() > 2 * chunk.live as usize + 2 {
            chunk.sweep();
        }
        Some(entry)
    }

    /// The entries in a range of ids. Its cost follows the entries that are there, however wide the range is.
    pub fn range(&self, ids: Range<RecordId>) -> impl Iterator<Item = (RecordId, &Entry)> {
        let from = self.chunks.range(ids.start >> KEY_BITS..);
        from.take_while(move |(high, _)| **high <= ids.end >> KEY_BITS).flat_map(move |(&high, chunk)| {
            let id_of = move |slot: &Slot| high << KEY_BITS | u64::from(slot.key);
            let from = chunk.slots.partition_point(|slot| id_of(slot) < ids.start);
            let within = chunk.slots[from..].iter().take_while(move |slot| id_of(slot) < ids.end);
            within.filter(|slot| slot.is_live()).map(move |slot| (id_of(slot), &slot.entry))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (RecordId, &Entry)> {
        self.range(0..RecordId::MAX)
    }
}
