//! The journal of a running broker. It takes facts and requests for reads, and gives each of its parts a turn.

use super::cleaner::Cleaner;
use super::entry::Row;
use super::format::{Place, Position, Record};
use super::operation::{Operation, SegmentInfo};
use super::page_reads::{Outcome, PageReader, PageReads};
use super::reads::{Purpose, Read, Reader, Reads, Wanted};
use super::removals::Removals;
use super::scan::Flaw;
use super::writer::Writer;
use leveret_core::{Fact, Micros, NEVER, PagedEntry, RecordId, StorageRoom, Summary};
use std::collections::VecDeque;
use std::num::NonZeroU64;

/// Acks wait this long for a batch that must be synced anyway, since nobody waits for them.
const LAZY_DELAY: Micros = 50_000;
/// Clients are not read while a segment's worth of bytes, within these bounds, waits for its turn to be written.
const LEAST_UNWRITTEN: usize = 16 << 10;
const MOST_UNWRITTEN: usize = 4 << 20;

/// Takes what has been read.
pub(crate) trait Recipient {
    /// `None` if it is damaged.
    fn message(&mut self, id: RecordId, reader: Reader, message: Option<&[u8]>);
    /// A page that is damaged has no entries.
    fn page(&mut self, id: RecordId, entries: Vec<PagedEntry>);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Until the first batch is durable the tail is being mended, and a read could meet a garbled batch.
    Opening,
    Open,
    Closed,
}

pub(crate) struct Journal {
    phase: Phase,
    writer: Writer,
    reads: Reads,
    page_reads: PageReads,
    cleaner: Cleaner,
    removals: Removals,
    /// Something has happened that may let a segment be removed or cleaned.
    needs_review: bool,
    /// The pages whose queues an earlier run has deleted. One at a time is read, and its entries are settled.
    orphans: Vec<RecordId>,
    is_discarding: bool,
    /// The last batch that changes a definition.
    definitions_batch: u64,
    /// For the host to collect.
    operations: VecDeque<Operation>,
    damage: Vec<Flaw>,
}

impl Journal {
    pub(super) fn new(writer: Writer, orphans: Vec<RecordId>) -> Self {
        Self {
            phase: Phase::Opening,
            writer,
            reads: Reads::default(),
            page_reads: PageReads::default(),
            cleaner: Cleaner::default(),
            removals: Removals::default(),
            needs_review: true,
            orphans,
            is_discarding: false,
            definitions_batch: 0,
            operations: VecDeque::new(),
            damage: Vec::new(),
        }
    }

    /// The number of the last batch that is durable.
    #[inline]
    pub fn durable(&self) -> u64 {
        self.writer.log.durable()
    }

    /// The number of the batch that takes facts now.
    #[inline]
    pub fn current(&self) -> u64 {
        self.writer.log.batch.number
    }

    /// Hurries everything so far to storage, and returns the batch with which it will be durable.
    pub fn flush(&mut self) -> u64 {
        if self.writer.due == NEVER || self.phase == Phase::Closed { self.current() - 1 } else { self.hurry() }
    }

    /// The batch with which this record is durable, or 0 if it is already.
    #[inline]
    pub fn batch_of(&self, id: RecordId) -> u64 {
        self.writer.log.batch_of(id)
    }

    /// Has the batch that takes facts now written as soon as may be, and returns its number.
    pub fn hurry(&mut self) -> u64 {
        self.writer.due = 0;
        self.current()
    }

    /// Ends the journal with a mark that it is whole. Returns that batch's number.
    pub fn close(&mut self, last_id: RecordId) -> u64 {
        if std::mem::replace(&mut self.phase, Phase::Closed) != Phase::Closed {
            if self.writer.is_checkpoint_due(true) {
                self.writer.seal_with_checkpoint(last_id);
            }
            self.writer.seal(last_id, true);
        }
        self.flush()
    }

    /// When it needs a turn, if storage does not bring one first.
    pub fn deadline(&self) -> Micros {
        if self.writer.log.changes.is_empty() && self.phase != Phase::Closed { self.writer.due } else { NEVER }
    }

    #[inline]
    fn is_batch_full(&self) -> bool {
        self.writer.log.batch.size()
            >= (self.writer.log.layout.segment_size as usize).clamp(LEAST_UNWRITTEN, MOST_UNWRITTEN)
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        let is_reclaiming = || self.cleaner.holds_up_clients() || self.removals.holds_up_clients(self.durable());
        self.is_batch_full() || (is_reclaiming() && self.phase == Phase::Open && !self.removals.is_pinned())
    }

    #[inline]
    pub fn room(&self) -> StorageRoom {
        self.writer.room()
    }

    /// The most that one message or transaction may take. The last quarter of the reserve is for acks alone.
    #[inline]
    pub fn free_bytes(&self) -> u64 {
        let Writer { free, log, .. } = &self.writer;
        free.saturating_sub(log.batch.size() as u64 + u64::from(log.layout.reserve / 4))
    }

    pub fn set_free(&mut self, bytes: u64) {
        self.writer.free = bytes;
        self.needs_review |= self.room() != StorageRoom::Plenty;
    }

    /// The last batch that changes a definition.
    pub fn definitions_batch(&self) -> u64 {
        self.definitions_batch
    }

    pub fn has_operations(&self) -> bool {
        !self.operations.is_empty()
    }

    pub fn next_operation(&mut self) -> Option<Operation> {
        self.operations.pop_front()
    }

    /// The bytes of the write that the host has been given.
    pub fn unwritten(&self) -> &[u8] {
        self.writer.log.unwritten()
    }

    pub fn has_damage(&self) -> bool {
        !self.damage.is_empty()
    }

    /// The first flaw that has been met in each segment, since the last call.
    pub fn take_damage(&mut self) -> Vec<Flaw> {
        std::mem::take(&mut self.damage)
    }

    /// Returns the segments that a backup must copy, and removes none until [`unpin`](Self::unpin).
    pub fn pin(&mut self) -> Vec<SegmentInfo> {
        self.removals.pin(&self.writer)
    }

    pub fn unpin(&mut self) {
        self.removals.unpin();
        self.needs_review = true;
    }

    #[inline]
    pub fn record(&mut self, fact: Fact, now: Micros) {
        let (writer, mut due) = (&mut self.writer, now + LAZY_DELAY);
        match fact {
            Fact::Enqueued { entry, message, first_of } => {
                if let Some(copies) = first_of {
                    writer.add_message(message, copies);
                }
                writer.add_entry(entry);
                due = 0;
            }
            Fact::Delivered { id, count } => writer.count_deliveries(id, count),
            Fact::Settled { id } => writer.settle(id),
            Fact::Paged { page, level, entries } => writer.page(page, level, entries),
            Fact::Defined { id, definition } => {
                writer.define(id, definition);
                (self.definitions_batch, due) = (writer.log.batch.number, 0);
            }
            Fact::Undefined { id } => {
                writer.undefine(id);
                (self.definitions_batch, due) = (writer.log.batch.number, 0);
            }
        }
        writer.due = writer.due.min(due);
    }

    /// See [`Effects::spill`](leveret_core::Effects::spill).
    pub fn spill(
        &mut self,
        id: RecordId,
        message: &[u8],
        earlier: Option<NonZeroU64>,
        now: Micros,
    ) -> Option<NonZeroU64> {
        let earlier = earlier.map(|key| Position { segment: (key.get() >> 32) as u32, offset: key.get() as u32 });
        let at = self.writer.spill(id, message, earlier);
        self.writer.due = self.writer.due.min(now + LAZY_DELAY);
        NonZeroU64::new(u64::from(at.segment) << 32 | u64::from(at.offset))
    }

    /// Returns the size of the message's record. It is read even if the entry is settled first.
    pub fn fetch(&mut self, id: RecordId, reader: Reader) -> u32 {
        let entry = self.writer.catalog.loose.get(id).copied().unwrap_or_default();
        self.reads.want(entry.place, Purpose::Message { id, body_size: entry.body_size, reader });
        entry.place.size
    }

    pub fn fetch_page(&mut self, id: RecordId) {
        self.page_reads.want(id, PageReader::Broker);
    }

    /// Starts whatever storage can do next. It runs between commands, so that a batch never ends in the middle of one.
    pub fn pump(&mut self, now: Micros, last_id: RecordId, to: &mut dyn Recipient) {
        if self.phase == Phase::Open {
            loop {
                self.reclaim(now, last_id);
                self.page_reads.start(&self.writer, &mut self.reads);
                self.reads.start(&mut self.writer, &mut self.operations);
                let Some(read) = self.reads.take_impossible() else { break };
                self.deliver(&read, &[], now, to);
            }
            self.operations.extend(self.removals.start(&self.writer, &self.reads));
        }
        let is_due = self.writer.due <= now || self.is_batch_full();
        if is_due && self.writer.log.changes.is_empty() && self.phase != Phase::Closed {
            self.seal(now, last_id);
        }
        self.operations.extend(self.writer.log.start_change());
    }

    fn seal(&mut self, now: Micros, last_id: RecordId) {
        self.cleaner.count_written(self.writer.log.batch.size());
        if self.writer.log.batch.start.offset == 0 {
            self.removals.count_new_segment();
        }
        if self.writer.is_checkpoint_due(false) {
            self.writer.seal_with_checkpoint(last_id);
            self.needs_review = true;
            self.ask_for_batch(now);
        } else {
            self.writer.seal(last_id, false);
        }
    }

    /// A batch is needed although it may stay empty, since only a durable one lets segments go.
    fn ask_for_batch(&mut self, now: Micros) {
        self.writer.due = if self.room() == StorageRoom::Plenty { self.writer.due.min(now + LAZY_DELAY) } else { 0 };
    }

    fn reclaim(&mut self, now: Micros, last_id: RecordId) {
        if !self.is_discarding
            && let Some(page) = self.orphans.pop()
        {
            self.is_discarding = true;
            self.page_reads.want(page, PageReader::Discard);
        }
        loop {
            // A review looks at every segment, so it waits until enough has changed.
            let (step, replay_from) = (self.writer.segment_size() / 8, self.writer.log.header.replay_from);
            let segments = &mut self.writer.catalog.segments;
            let has_died = segments.died.take().is_some_and(|id| id < replay_from.segment);
            if std::mem::take(&mut self.needs_review) || has_died || segments.turnover > step {
                segments.turnover = 0;
                if self.removals.review(&mut self.writer) {
                    self.ask_for_batch(now);
                }
                if !self.removals.is_pinned() {
                    self.cleaner.review(&self.writer);
                }
            }
            if !self.cleaner.advance(&mut self.writer, &mut self.page_reads, &mut self.reads, last_id) {
                break;
            }
            self.needs_review = true;
        }
    }

    /// The storage has done an operation. `bytes` are those of a read.
    pub fn finish(&mut self, operation: Operation, bytes: &[u8], now: Micros, to: &mut dyn Recipient) {
        match operation {
            Operation::Read { ticket, .. } => {
                if let Some(read) = self.reads.finish(ticket) {
                    self.deliver(&read, bytes, now, to);
                }
            }
            _ if self.writer.log.finish_change(operation) => {
                if self.phase == Phase::Opening && self.durable() >= self.writer.run() {
                    self.phase = Phase::Open;
                }
            }
            Operation::Remove { .. } => self.removals.finish(&mut self.writer),
            Operation::Write { .. } | Operation::Truncate { .. } => {}
        }
    }

    fn deliver(&mut self, read: &Read, bytes: &[u8], now: Micros, to: &mut dyn Recipient) {
        for &Wanted { place, purpose } in &read.wanted {
            let record = read.record(place, bytes);
            let message = if let Some(Record::Message { message, .. }) = record { Some(message) } else { None };
            let is_whole = match purpose {
                Purpose::Message { id, body_size, reader } => {
                    let message =
                        message.filter(|bytes| Summary::of(bytes).is_some_and(|it| it.body_size == body_size));
                    to.message(id, reader, message);
                    message.is_some()
                }
                Purpose::Copy => {
                    self.cleaner.take_message(place, message);
                    message.is_some()
                }
                Purpose::PagePart(key) => {
                    let ended = self.page_reads.take_part((key, place), record, &self.writer, &mut self.reads);
                    let is_damaged = matches!(ended, Some((_, Outcome::Damaged(_))));
                    ended.into_iter().for_each(|(reader, outcome)| self.deliver_page(reader, outcome, now, to));
                    !is_damaged
                }
            };
            if !is_whole {
                self.note_damage(place);
            }
        }
    }

    fn deliver_page(&mut self, reader: PageReader, outcome: Outcome, now: Micros, to: &mut dyn Recipient) {
        self.is_discarding &= reader != PageReader::Discard;
        match (reader, outcome) {
            (PageReader::Cleaner, outcome) => self.cleaner.take_page(outcome),
            (_, Outcome::Whole(mut contents)) => {
                self.writer.unpage(&mut contents);
                // On a full storage, the ends of many pages in one batch might not fit, and none would free anything.
                self.ask_for_batch(now);
                match reader {
                    PageReader::Discard => contents.rows.iter().for_each(|row| self.writer.settle(row.id)),
                    _ => to.page(contents.page, contents.rows.iter().map(Row::paged).collect()),
                }
            }
            (PageReader::Broker, Outcome::Damaged(page)) => to.page(page, Vec::new()),
            _ => {}
        }
    }

    fn note_damage(&mut self, place: Place) {
        let segment = self.writer.catalog.segments.all.get_mut(&place.at.segment);
        if segment.map_or(self.damage.is_empty(), |segment| !std::mem::replace(&mut segment.is_damaged, true)) {
            self.damage.push(Flaw::new(place.at, place.size as usize, "a record does not match its checksum"));
        }
    }
}
