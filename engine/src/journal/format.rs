//! The bytes of the journal. `docs/journal-format.md` describes them for readers.

use leveret_core::{RecordId, StoredEntry};
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

pub const VERSION: u16 = 2;
const MAGIC: [u8; 4] = *b"LVRT";
pub const BATCH_HEADER: usize = 64;
/// Batches start at multiples of this, so the magic and the version never straddle two sectors.
pub const BATCH_STEP: usize = 8;
/// What a Message record has before the message: its length, checksum and kind, and the message's length.
pub const MESSAGE_HEADER: usize = 13;
pub const ENTRY_SIZE: usize = 28;

const CLEAN: u16 = 1;

/// A place in the journal.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub segment: u32,
    pub offset: u32,
}

impl Position {
    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as u32, ..self }
    }

    /// The position is part of the sum, so that a journal inside a message body never passes for the real one.
    #[inline]
    fn checksum(self, bytes: &[u8]) -> u32 {
        let place = (u64::from(self.segment) << 32 | u64::from(self.offset)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((xxh3_64(bytes) ^ place) >> 32) as u32
    }
}

/// Where a record is, and its size with its header.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub at: Position,
    pub size: u32,
}

impl Place {
    pub fn end(self) -> u64 {
        u64::from(self.at.offset) + u64::from(self.size)
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (taken, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*taken)
}

#[inline]
fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    take(bytes).map(u32::from_le_bytes)
}

#[inline]
fn take_u64(bytes: &mut &[u8]) -> Option<u64> {
    take(bytes).map(u64::from_le_bytes)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Header {
    pub version: u16,
    /// The broker closed after this batch.
    pub is_clean: bool,
    /// Tells one store from another.
    pub store: u64,
    /// Counts the store's batches from 1.
    pub number: u64,
    pub last_id: RecordId,
    pub in_doubt: RecordId,
    /// The earlier batch at which an opening starts to read: the last with a checkpoint, or else the very first.
    pub replay_from: Position,
    /// The bytes of its records, and of the whole batch with its header and padding.
    pub records_length: u32,
    pub length: u32,
}

impl Header {
    pub fn encode(&self, at: Position) -> [u8; BATCH_HEADER] {
        let flags = if self.is_clean { CLEAN } else { 0 };
        let mut fields = [&MAGIC[..], &VERSION.to_le_bytes(), &flags.to_le_bytes()].concat();
        fields.extend([self.store, self.number, self.last_id, self.in_doubt].iter().flat_map(|n| n.to_le_bytes()));
        let Position { segment, offset } = self.replay_from;
        fields.extend([segment, self.records_length, self.length, offset].iter().flat_map(|n| n.to_le_bytes()));
        let mut bytes = [0; BATCH_HEADER];
        bytes[..fields.len()].copy_from_slice(&fields);
        let checksum = at.checksum(&bytes[..BATCH_HEADER - 4]);
        bytes[BATCH_HEADER - 4..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// The format version, if the bytes start like a batch of any version.
    pub fn version(mut bytes: &[u8]) -> Option<u16> {
        take(&mut bytes).filter(|magic| *magic == MAGIC).and_then(|_| take(&mut bytes)).map(u16::from_le_bytes)
    }

    /// Whether the bytes start with a header, of any version, that matches its checksum.
    pub fn is_intact(bytes: &[u8], at: Position) -> bool {
        let parts = bytes.get(..BATCH_HEADER).and_then(<[u8]>::split_last_chunk);
        parts.is_some_and(|(covered, checksum)| at.checksum(covered) == u32::from_le_bytes(*checksum))
    }

    pub fn decode(bytes: &[u8], at: Position) -> Option<Self> {
        if !(1..=VERSION).contains(&Self::version(bytes)?) || !Self::is_intact(bytes, at) {
            return None;
        }
        let fields = &mut &bytes[4..];
        let (version, flags) = (u16::from_le_bytes(take(fields)?), u16::from_le_bytes(take(fields)?));
        let [store, number, last_id, in_doubt] = [(); 4].map(|()| take_u64(fields).unwrap_or_default());
        let [segment, records_length, length, offset] = [(); 4].map(|()| take_u32(fields).unwrap_or_default());
        let (is_clean, replay_from) = (flags & CLEAN != 0, Position { segment, offset });
        let header = Self { version, is_clean, store, number, last_id, in_doubt, replay_from, records_length, length };
        let fits = header.length < 1 << 31 && header.records_length.checked_add(BATCH_HEADER as u32)? <= header.length;
        let is_sane =
            header.number.max(header.last_id) <= HIGHEST_ID && (header.length as usize).is_multiple_of(BATCH_STEP);
        (fits && is_sane && replay_from <= at).then_some(header)
    }

    /// Where its records are, from the start of the batch.
    pub fn records(&self) -> Range<usize> {
        BATCH_HEADER..BATCH_HEADER + self.records_length as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    OldDefinition = 1,
    Message = 2,
    Settled = 3,
    Delivered = 4,
    Definition = 5,
    PagePart = 6,
    Unpaged = 7,
    Checkpoint = 8,
    Entries = 9,
    Pages = 10,
}

/// Consecutive ids, and for a delivery the count that each has reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub first: RecordId,
    pub length: u32,
    pub deliveries: u32,
}

impl Run {
    pub fn ids(self) -> Range<RecordId> {
        self.first..self.first.saturating_add(self.length.into())
    }

    pub fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.first.to_le_bytes());
        out.extend_from_slice(&self.length.to_le_bytes());
        out.extend_from_slice(&self.deliveries.to_le_bytes());
    }
}

/// A record whose checksum may not have been looked at yet.
#[derive(Clone, Copy)]
pub struct Framed<'a> {
    checksum: u32,
    /// The kind and the payload.
    covered: &'a [u8],
}

#[derive(Clone, Copy)]
pub enum Record<'a> {
    /// A definition as format 1 wrote it.
    OldDefinition {
        id: RecordId,
        definition: &'a [u8],
    },
    Message {
        message: &'a [u8],
        entries: &'a [u8],
    },
    Settled(&'a [u8]),
    Delivered(&'a [u8]),
    Definition {
        id: RecordId,
        definition: &'a [u8],
    },
    PagePart(&'a [u8]),
    Unpaged(&'a [u8]),
    Checkpoint(&'a [u8]),
    Entries(&'a [u8]),
    Pages(&'a [u8]),
}

impl<'a> Framed<'a> {
    #[inline]
    pub fn at_start_of(mut bytes: &'a [u8]) -> Option<Self> {
        let (length, checksum) = (take_u32(&mut bytes)?, take_u32(&mut bytes)?);
        Some(Self { checksum, covered: bytes.get(..length as usize)? })
    }

    #[inline]
    pub fn size(self) -> usize {
        8 + self.covered.len()
    }

    #[inline]
    pub fn is_intact(self, at: Position) -> bool {
        at.checksum(self.covered) == self.checksum
    }

    #[inline]
    pub fn parse(self) -> Option<Record<'a>> {
        let (&kind, mut payload) = self.covered.split_first()?;
        let mut id = || take_u64(&mut payload).filter(|&id| id <= HIGHEST_ID);
        Some(match kind {
            _ if kind == Kind::Message as u8 => {
                let length = take_u32(&mut payload)?;
                let (message, entries) = payload.split_at_checked(length as usize)?;
                self::entries(entries)
                    .all(|entry| entry.id.max(entry.queue) <= HIGHEST_ID)
                    .then_some(Record::Message { message, entries })?
            }
            _ if kind == Kind::OldDefinition as u8 => Record::OldDefinition { id: id()?, definition: payload },
            _ if kind == Kind::Definition as u8 => Record::Definition { id: id()?, definition: payload },
            _ if kind == Kind::Settled as u8 => Record::Settled(payload),
            _ if kind == Kind::Delivered as u8 => Record::Delivered(payload),
            _ if kind == Kind::PagePart as u8 => Record::PagePart(payload),
            _ if kind == Kind::Unpaged as u8 => Record::Unpaged(payload),
            _ if kind == Kind::Checkpoint as u8 => Record::Checkpoint(payload),
            _ if kind == Kind::Entries as u8 => Record::Entries(payload),
            _ if kind == Kind::Pages as u8 => Record::Pages(payload),
            _ => return None,
        })
    }
}

/// No broker gets this far, so a record with a higher id is damaged.
pub const HIGHEST_ID: RecordId = (1 << 63) - 1;

/// Fills in the length and the checksum of a record that ends where `record` does.
#[inline]
pub fn close_record(record: &mut [u8], at: Position) {
    let (header, covered) = record.split_at_mut(8);
    header[..4].copy_from_slice(&(covered.len() as u32).to_le_bytes());
    header[4..].copy_from_slice(&at.checksum(covered).to_le_bytes());
}

#[inline]
pub fn write_entry(out: &mut [u8; ENTRY_SIZE], entry: StoredEntry) {
    out[..8].copy_from_slice(&entry.id.to_le_bytes());
    out[8..16].copy_from_slice(&entry.queue.to_le_bytes());
    out[16..24].copy_from_slice(&entry.expires.to_le_bytes());
    out[24..].copy_from_slice(&entry.deliveries.to_le_bytes());
}

/// Zeros stand where a queue has refused its copy, and end the list.
#[inline]
pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = StoredEntry> {
    std::iter::from_fn(move || {
        let bytes = &mut bytes;
        Some(StoredEntry {
            id: take_u64(bytes).filter(|&id| id > 0)?,
            queue: take_u64(bytes)?,
            expires: take_u64(bytes)?,
            deliveries: take_u32(bytes)?,
        })
    })
}

pub fn runs(mut bytes: &[u8]) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || {
        let bytes = &mut bytes;
        Some(Run { first: take_u64(bytes)?, length: take_u32(bytes)?, deliveries: take_u32(bytes)? })
    })
}
