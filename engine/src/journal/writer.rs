//! Makes each change twice, as a record in the batch and in the catalog, so that the two never differ.

use super::catalog::Catalog;
use super::entry::{Entry, Row, SPILLED};
use super::format::{Kind, MESSAGE_HEADER, Place, Position};
use super::log::Log;
use super::marker::MARKER;
use super::page::{Contents, Part};
use super::segments::Claim;
use super::{checkpoint, definition};
use leveret_core::{Expiry, Micros, NEVER, PagedEntry, RecordId, StorageRoom, StoredDefinition, StoredEntry, Summary};

/// A close writes a checkpoint unless the next opening has less than this to read anyway.
const SHORT_REPLAY: u64 = 256 << 10;

pub(super) struct Writer {
    pub log: Log,
    pub catalog: Catalog,
    /// When the batch must be sealed: 0 if somebody waits for it.
    pub due: Micros,
    /// What the storage last said was free, less what has been sealed since.
    pub free: u64,
    /// The bytes that an opening would read, other than the checkpoint.
    pub to_replay: u64,
    /// The number of this run's first batch.
    run: u64,
    marker: Option<Place>,
    /// The message whose entries are being added, and how many it has room for.
    last_message: (Summary, Place, usize),
}

impl Writer {
    pub fn new(log: Log, catalog: Catalog) -> Self {
        let (run, last_message) = (log.batch.number, (Summary { body_size: 0, priority: 0 }, Place::default(), 0));
        // The first batch is written at once even if it stays empty, to say that the journal is in use.
        Self { log, catalog, due: 0, free: u64::MAX, to_replay: 0, run, marker: None, last_message }
    }

    pub fn run(&self) -> u64 {
        self.run
    }

    pub fn segment_size(&self) -> u64 {
        self.log.layout.segment_size.into()
    }

    #[inline]
    pub fn room(&self) -> StorageRoom {
        match (self.free.saturating_sub(self.log.batch.size() as u64), u64::from(self.log.layout.reserve)) {
            (free, reserve) if free < reserve / 2 => StorageRoom::Reserved,
            (free, reserve) if free < reserve => StorageRoom::Low,
            _ => StorageRoom::Plenty,
        }
    }

    /// Its entries follow through [`add_entry`](Self::add_entry).
    #[inline]
    pub fn add_message(&mut self, message: &[u8], most_entries: usize) {
        let place = self.log.batch.message(message, most_entries);
        self.catalog.segments.count_message(place, most_entries);
        self.last_message = (summary_of(message), place, most_entries);
    }

    #[inline]
    pub fn add_entry(&mut self, stored: StoredEntry) {
        let (summary, place, room) = self.last_message;
        self.log.batch.entry(stored);
        self.catalog.add(stored.id, Entry::new(stored, summary, place, room));
    }

    /// Returns where the message is. `earlier` is where it was spilled for another entry, which this one can share.
    pub fn spill(&mut self, id: RecordId, message: &[u8], earlier: Option<Position>) -> Position {
        let is_there = |at: &Position| self.catalog.segments.all.get(&at.segment).is_some_and(|it| !it.is_doomed);
        let place = match earlier.filter(is_there) {
            Some(at) => Place { at, size: (MESSAGE_HEADER + message.len()) as u32 },
            None => self.log.batch.spilled(message),
        };
        let stored = StoredEntry { id, queue: SPILLED, expires: NEVER, deliveries: 0 };
        self.catalog.add(id, Entry::new(stored, summary_of(message), place, 0));
        place.at
    }

    /// Writes a message again, for these loose entries.
    pub fn copy(&mut self, message: &[u8], rows: &[Row]) {
        let room = rows.iter().filter(|row| row.entry.is_stored()).count();
        let place = self.log.batch.message(message, room);
        self.catalog.segments.count_message(place, room);
        for Row { id, entry, .. } in rows {
            if entry.is_stored() {
                self.log.batch.entry(entry.stored(*id));
            }
            self.catalog.add(*id, Entry::new(entry.stored(*id), entry.summary(), place, room));
        }
    }

    #[inline]
    pub fn count_deliveries(&mut self, id: RecordId, count: u32) {
        self.catalog.count_deliveries(id, count);
        self.log.batch.delivered(id, count);
    }

    #[inline]
    pub fn settle(&mut self, id: RecordId) {
        if self.catalog.settle(id).is_some_and(|entry| entry.is_stored()) {
            self.log.batch.settled(id);
        }
    }

    pub fn define(&mut self, id: RecordId, stored: StoredDefinition) {
        let bytes = definition::encode(stored);
        self.log.batch.definition(id, &bytes);
        self.catalog.define(id, bytes);
    }

    pub fn undefine(&mut self, id: RecordId) {
        self.catalog.undefine(id);
        self.log.batch.settled(id);
    }

    /// Moves loose entries to the end of a page.
    pub fn page(&mut self, page: RecordId, level: u8, entries: &[PagedEntry]) {
        let row_of = |paged: &PagedEntry| {
            let monotonic = if let Expiry::Monotonic(at) = paged.expires { Some(at) } else { None };
            Some(Row { id: paged.id, entry: self.catalog.loose.remove(paged.id)?, monotonic })
        };
        let rows: Vec<_> = entries.iter().filter_map(row_of).collect();
        let previous = self.catalog.pages.get(&page).map(|page| page.last_part);
        let part = Part { page, level, run: self.run, previous };
        let place = self.log.batch.record(Kind::PagePart, |out| part.write(&rows, out));
        self.catalog.add_part(part, place, &rows);
    }

    pub fn unpage(&mut self, contents: &mut Contents) {
        if self.catalog.pages.get(&contents.page).is_some_and(|page| page.is_stored()) {
            self.log.batch.record(Kind::Unpaged, |out| contents.write(out));
        }
        self.catalog.unpage(contents);
    }

    /// Keeps the marker that is in this segment, and lets the one before it be removed.
    pub fn keep_marker(&mut self, segment: u32) {
        let place = Place { at: Position { segment, offset: 0 }, size: MARKER.len() as u32 };
        self.catalog.segments.extend_to(place.at.plus(MARKER.len()));
        self.catalog.segments.retain(Claim::whole(place, false));
        if let Some(old) = self.marker.replace(place) {
            self.catalog.segments.release(Claim::whole(old, false));
        }
    }

    /// Checkpoints take about an eighth of what is written, or less.
    pub fn is_checkpoint_due(&self, is_closing: bool) -> bool {
        let size = checkpoint::estimate(&self.catalog);
        let interval = (self.segment_size() / 4).max(8 * size);
        let longest = if is_closing { interval.min(size.max(SHORT_REPLAY)) } else { interval };
        let batch = self.log.batch.size() as u64;
        self.log.batch.number > 1 && self.to_replay + batch > longest && self.free > batch + 4 * size
    }

    /// Seals the batch with a checkpoint at its end. An opening finds it through the header of any later batch.
    pub fn seal_with_checkpoint(&mut self, last_id: RecordId) {
        let (start, records) = (self.log.batch.start, self.log.batch.size() as u64);
        checkpoint::write(&self.catalog, &mut self.log.batch);
        self.seal(last_id, false);
        (self.log.header.replay_from, self.to_replay) = (start, records);
    }

    /// Returns where the batch ends.
    pub fn seal(&mut self, last_id: RecordId, is_clean: bool) -> Position {
        let start = self.log.batch.start;
        let end = self.log.seal(last_id, is_clean);
        let length = u64::from(end.offset - start.offset);
        self.catalog.segments.extend_to(end);
        (self.free, self.to_replay, self.due) = (self.free.saturating_sub(length), self.to_replay + length, NEVER);
        if self.marker.is_none_or(|marker| marker.at.segment + 1 != start.segment) {
            self.log.write_marker(Position { segment: start.segment - 1, offset: 0 });
            self.keep_marker(start.segment - 1);
        }
        end
    }
}

#[inline]
fn summary_of(message: &[u8]) -> Summary {
    Summary::of(message).expect("a message that the broker encoded")
}
