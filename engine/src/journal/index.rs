//! Where each live record is, at eight bytes a record.

use super::format::Position;
use leveret_core::RecordId;
use std::collections::BTreeMap;
use std::ops::Range;

const KEY_BITS: u32 = 10;
/// How many segments can be told apart.
pub const MAX_SEGMENTS: u32 = 1 << 15;

/// From the top: the id's low 10 bits, 15 bits of the segment, 31 of the offset, 7 of a size class, and whether it has
/// been delivered. Class 0 marks a record that is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place(u64);

impl Place {
    #[inline]
    pub fn new(at: Position, size: usize) -> Self {
        // Four classes to each power of two.
        let size = size.max(16) as u64 - 1;
        let shift = size.ilog2() - 2;
        let class = u64::from(shift) << 2 | (size >> shift) & 3;
        Self(u64::from(at.segment % MAX_SEGMENTS) << 39 | u64::from(at.offset) << 8 | class << 1)
    }

    /// `first` is any segment at or shortly before the record's.
    #[inline]
    pub fn position(self, first: u32) -> Position {
        let ahead = ((self.0 >> 39) as u32).wrapping_sub(first) % MAX_SEGMENTS;
        Position { segment: first + ahead, offset: (self.0 >> 8) as u32 & !(1 << 31) }
    }

    /// At least the record's size, and at most a quarter more.
    #[inline]
    pub fn size_bound(self) -> u64 {
        let class = self.0 >> 1 & 127;
        (5 + (class & 3)) << (class >> 2)
    }

    #[inline]
    pub fn is_delivered(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline]
    pub fn delivered_if(self, is_delivered: bool) -> Self {
        Self(self.0 | u64::from(is_delivered))
    }

    #[inline]
    fn key(self) -> u64 {
        self.0 >> (64 - KEY_BITS)
    }

    #[inline]
    fn keyed(self, id: RecordId) -> Self {
        Self(self.0 << KEY_BITS >> KEY_BITS | id << (64 - KEY_BITS))
    }

    #[inline]
    fn is_live(self) -> bool {
        self.0 >> 1 & 127 != 0
    }
}

/// The records whose ids differ only in their low bits, sorted. Holes are swept once they are half of it.
struct Chunk<T> {
    slots: Vec<(Place, T)>,
    live: u32,
}

impl<T> Chunk<T> {
    #[inline]
    fn find(&self, id: RecordId) -> Result<usize, usize> {
        let key = id % (1 << KEY_BITS);
        let guess = key.wrapping_sub(self.slots.first().map_or(0, |slot| slot.0.key())) as usize;
        match self.slots.get(guess) {
            Some(slot) if slot.0.key() == key => Ok(guess),
            _ if self.slots.last().is_none_or(|last| last.0.key() < key) => Err(self.slots.len()),
            _ => self.slots.binary_search_by_key(&key, |slot| slot.0.key()),
        }
    }
}

/// Recovery keeps more than the place of each record, as `T`.
pub struct Index<T> {
    chunks: BTreeMap<u64, Chunk<T>>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self { chunks: BTreeMap::new() }
    }
}

impl<T> Index<T> {
    #[inline]
    pub fn insert(&mut self, id: RecordId, place: Place, value: T) {
        let chunk = match self.chunks.last_entry() {
            Some(last) if *last.key() == id >> KEY_BITS => last.into_mut(),
            _ => self.chunks.entry(id >> KEY_BITS).or_insert_with(|| Chunk { slots: Vec::new(), live: 0 }),
        };
        let slot = (place.keyed(id), value);
        let was_live = match chunk.find(id) {
            Ok(index) => std::mem::replace(&mut chunk.slots[index], slot).0.is_live(),
            Err(index) => {
                chunk.slots.insert(index, slot);
                false
            }
        };
        chunk.live += u32::from(!was_live);
    }

    #[inline]
    pub fn get_mut(&mut self, id: RecordId) -> Option<&mut Place> {
        let chunk = self.chunks.get_mut(&(id >> KEY_BITS))?;
        let index = chunk.find(id).ok()?;
        Some(&mut chunk.slots[index].0).filter(|place| place.is_live())
    }

    #[inline]
    pub fn remove(&mut self, id: RecordId) -> Option<Place> {
        let chunk = self.chunks.get_mut(&(id >> KEY_BITS))?;
        let index = chunk.find(id).ok().filter(|&index| chunk.slots[index].0.is_live())?;
        let place = std::mem::replace(&mut chunk.slots[index].0, Place(0).keyed(id));
        chunk.live -= 1;
        if chunk.live == 0 {
            self.chunks.remove(&(id >> KEY_BITS));
        } else if chunk.slots.len() > 2 * chunk.live as usize + 16 {
            chunk.slots.retain(|slot| slot.0.is_live());
            chunk.slots.shrink_to_fit();
        }
        Some(place)
    }

    /// The live ids in a range. Its cost follows the records that are there, however wide the range is.
    pub fn ids_in(&self, ids: Range<RecordId>) -> impl Iterator<Item = RecordId> {
        self.chunks.range(ids.start >> KEY_BITS..=ids.end >> KEY_BITS).flat_map(move |(&high, chunk)| {
            let id_of = move |slot: &(Place, T)| high << KEY_BITS | slot.0.key();
            let from = chunk.slots.partition_point(|slot| id_of(slot) < ids.start);
            chunk.slots[from..]
                .iter()
                .take_while(move |slot| id_of(slot) < ids.end)
                .filter(|slot| slot.0.is_live())
                .map(id_of)
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.chunks.values().flat_map(|chunk| &chunk.slots).filter(|slot| slot.0.is_live()).map(|slot| &slot.1)
    }

    /// In the order of the ids, giving memory back as it goes.
    pub fn drain(self) -> impl Iterator<Item = (RecordId, Place, T)> {
        self.chunks.into_iter().flat_map(|(high, chunk)| {
            let live = chunk.slots.into_iter().filter(|slot| slot.0.is_live());
            live.map(move |(place, value)| (high << KEY_BITS | place.key(), place, value))
        })
    }
}
