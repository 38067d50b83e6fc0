//! The end of the journal: the batch that is being filled, and the changes that are on their way to storage.

use super::batch::Batch;
use super::format::{Header, Position, VERSION};
use super::marker::{MARKER, segment_after};
use super::operation::{Layout, Operation};
use leveret_core::RecordId;
use std::collections::VecDeque;

const LARGEST_REUSED: usize = 8 << 20;

/// A change at the end of the log. They are made one at a time.
pub(super) struct Change {
    pub operation: Operation,
    pub bytes: Vec<u8>,
    /// The batch that counts as durable once this is done, and where it ends.
    completes: Option<(Header, Position)>,
}

impl Change {
    pub fn of(operation: Operation) -> Self {
        Self { operation, bytes: Vec::new(), completes: None }
    }

    pub fn write(at: Position, bytes: Vec<u8>) -> Self {
        let operation = Operation::Write { segment: at.segment, offset: at.offset, length: bytes.len() as u32 };
        Self { operation, bytes, completes: None }
    }
}

pub(super) struct Log {
    pub layout: Layout,
    /// What the next batch's header starts from.
    pub header: Header,
    pub batch: Batch,
    /// The header of the last batch that is durable, and where that batch ends.
    durable: (Header, Position),
    pub changes: VecDeque<Change>,
    is_changing: bool,
    reusable_buffer: Vec<u8>,
}

impl Log {
    /// Goes on after a batch with this header, at `start`.
    pub fn new(layout: Layout, last: Header, start: Position) -> Self {
        Self {
            layout,
            header: Header { version: VERSION, ..last },
            batch: Batch::new(last.number + 1, start, Vec::new()),
            durable: (last, start),
            changes: VecDeque::new(),
            is_changing: false,
            reusable_buffer: Vec::new(),
        }
    }

    #[inline]
    pub fn durable(&self) -> u64 {
        self.durable.0.number
    }

    /// All before this can be read.
    pub fn durable_end(&self) -> Position {
        self.durable.1
    }

    /// The batch with which this record is durable, or 0 if it is already.
    #[inline]
    pub fn batch_of(&self, id: RecordId) -> u64 {
        match self.changes.back().and_then(|change| change.completes) {
            _ if id <= self.durable.0.last_id => 0,
            Some((sealed, _)) if id <= sealed.last_id => sealed.number,
            _ => self.batch.number,
        }
    }

    /// Returns where the batch ends.
    pub fn seal(&mut self, last_id: RecordId, is_clean: bool) -> Position {
        let (header, start) =
            (Header { is_clean, last_id, number: self.batch.number, ..self.header }, self.batch.start);
        let next = Batch::new(header.number + 1, start, std::mem::take(&mut self.reusable_buffer));
        let bytes = std::mem::replace(&mut self.batch, next).seal(header, self.layout.alignment());
        let end = start.plus(bytes.len());
        self.changes.push_back(Change { completes: Some((header, end)), ..Change::write(start, bytes) });
        self.batch.start = end;
        if end.offset >= self.layout.segment_size {
            self.begin_segment();
        }
        end
    }

    /// Has the next batch start a segment. Nothing may be in that batch yet.
    pub fn begin_segment(&mut self) {
        if self.batch.start.offset > 0 {
            self.batch.start = Position { segment: segment_after(self.batch.start.segment), offset: 0 };
        }
    }

    /// The batch that has just been sealed counts as durable only with this marker, so all that is confirmed has one.
    pub fn write_marker(&mut self, at: Position) {
        let completes = self.changes.back_mut().and_then(|change| change.completes.take());
        self.changes.push_back(Change { completes, ..Change::write(at, MARKER.to_vec()) });
    }

    /// The next change for the host, unless it is busy with one.
    pub fn start_change(&mut self) -> Option<Operation> {
        let operation = self.changes.front().filter(|_| !self.is_changing)?.operation;
        self.is_changing = true;
        Some(operation)
    }

    /// The bytes of the write that the host has been given.
    pub fn unwritten(&self) -> &[u8] {
        self.changes.front().map_or(&[], |change| &change.bytes)
    }

    /// False if this is not the change that is under way.
    pub fn finish_change(&mut self, done: Operation) -> bool {
        let is_next = self.is_changing && self.changes.front().is_some_and(|change| change.operation == done);
        let Some(change) = is_next.then(|| self.changes.pop_front()).flatten() else { return false };
        self.is_changing = false;
        self.durable = change.completes.unwrap_or(self.durable);
        if (self.reusable_buffer.capacity()..=LARGEST_REUSED).contains(&change.bytes.capacity()) {
            self.reusable_buffer = change.bytes;
        }
        true
    }
}
