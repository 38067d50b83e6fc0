//! What the journal knows of one queue's copy of a message.

use super::format::{ENTRY_SIZE, HIGHEST_ID, Place, Position};
use super::rows::Rows;
use super::segments::{Claim, Live};
use leveret_core::{Expiry, Micros, NEVER, PagedEntry, RecordId, StoredEntry, Summary};

/// The queue of an entry that has only been spilled. No definition has this id.
pub(super) const SPILLED: RecordId = 0;

/// All of an entry but its id. It is packed, since a million delayed messages have one each.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(2))]
pub(super) struct Entry {
    pub queue: RecordId,
    /// On the wall clock.
    pub expires: Micros,
    /// Where its message is.
    pub place: Place,
    pub body_size: u32,
    pub deliveries: u32,
    /// How many other entries the record has room for.
    pub others: u16,
    pub priority: u8,
}

impl Entry {
    #[inline]
    pub fn new(stored: StoredEntry, Summary { body_size, priority }: Summary, place: Place, entries: usize) -> Self {
        let StoredEntry { queue, expires, deliveries, .. } = stored;
        let others = entries.saturating_sub(1).min(u16::MAX.into()) as u16;
        Self { queue, expires, place, body_size, deliveries, others, priority }
    }

    /// What it keeps alive in its segment: as much as a copy for it alone would take.
    #[inline]
    pub fn claim(&self) -> Claim {
        let Place { at, size } = self.place;
        let kind = match (self.is_stored(), self.others) {
            (false, _) => Live::Spilled,
            (true, 0) => Live::Stored,
            (true, _) => Live::Shared,
        };
        Claim {
            segment: at.segment,
            bytes: size.saturating_sub(ENTRY_SIZE as u32 * u32::from(self.others)).max(1),
            kind,
        }
    }

    #[inline]
    pub fn is_stored(&self) -> bool {
        self.queue != SPILLED
    }

    #[inline]
    pub fn stored(&self, id: RecordId) -> StoredEntry {
        StoredEntry { id, queue: self.queue, expires: self.expires, deliveries: self.deliveries }
    }

    #[inline]
    pub fn summary(&self) -> Summary {
        Summary { body_size: self.body_size, priority: self.priority }
    }
}

/// An entry as a page or a checkpoint lists it.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub id: RecordId,
    pub entry: Entry,
    /// When it expires on the monotonic clock of the run that is writing it, if that is known.
    pub monotonic: Option<Micros>,
}

impl Row {
    pub fn new(id: RecordId, entry: Entry) -> Self {
        Self { id, entry, monotonic: None }
    }

    pub fn paged(&self) -> PagedEntry {
        let expires = self.monotonic.map_or(Expiry::Wall(self.entry.expires), Expiry::Monotonic);
        PagedEntry { id: self.id, expires, body_size: self.entry.body_size, is_stored: self.entry.is_stored() }
    }
}

pub(super) fn write_rows(rows: &mut dyn Iterator<Item = Row>, out: &mut Vec<u8>) {
    let mut table = Rows::default();
    for Row { id, entry: Entry { queue, expires, place, body_size, deliveries, others, priority }, monotonic } in rows {
        let [segment, offset, size] = place_columns(place);
        let monotonic = monotonic.map_or(0, |at| at.saturating_add(1));
        // Those that change most come first, so that one byte can say which have.
        let (body_size, deliveries, priority) = (body_size.into(), deliveries.into(), priority.into());
        table.write(
            &[id, offset, size, body_size, expires, monotonic, queue, segment, deliveries, priority, others.into()],
            out,
        );
    }
}

pub(super) fn read_rows(mut bytes: &[u8]) -> impl Iterator<Item = Row> {
    let mut table = Rows::default();
    std::iter::from_fn(move || {
        let [id, offset, size, body_size, expires, monotonic, queue, segment, deliveries, priority, others] =
            table.read(&mut bytes)?;
        let (body_size, deliveries, priority) = (body_size as u32, deliveries as u32, priority as u8);
        let entry = Entry {
            queue,
            expires,
            place: place_of([segment, offset, size]),
            body_size,
            deliveries,
            others: others as u16,
            priority,
        };
        let monotonic = if monotonic == NEVER { Some(NEVER) } else { monotonic.checked_sub(1) };
        let is_sane = id.max(queue) <= HIGHEST_ID && body_size < size as u32 && body_size <= Summary::LARGEST_BODY;
        is_sane.then_some(Row { id, entry, monotonic })
    })
}

pub(super) fn place_columns(Place { at, size }: Place) -> [u64; 3] {
    [at.segment, at.offset, size].map(u64::from)
}

pub(super) fn place_of([segment, offset, size]: [u64; 3]) -> Place {
    Place { at: Position { segment: segment as u32, offset: offset as u32 }, size: size as u32 }
}
