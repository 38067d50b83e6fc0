//! Reads messages back for the broker, joining neighbours into one read.

use super::format::{Framed, Position, Record};
use super::{Flaw, Journal, Operation};
use leveret_core::{Broker, RecordId};
use slab::Slab;

/// Reading over a gap of this size is cheaper than another read.
const LONGEST_GAP: u32 = 16 << 10;
pub(super) const LONGEST_READ: u32 = 1 << 20;

enum Purpose {
    /// These records, each at its offset in the segment.
    Load(Vec<(RecordId, u32)>),
    Compaction,
}

#[derive(Default)]
pub(super) struct Reads {
    wanted: Vec<RecordId>,
    /// Wanted, but in a batch after this one, which was the last durable one.
    unwritten: (Vec<RecordId>, u64),
    /// Settled before they could be read.
    gone: Vec<RecordId>,
    started: Slab<(Position, Purpose)>,
}

impl Reads {
    pub fn uses(&self, segment: u32) -> bool {
        self.started.iter().any(|(_, read)| read.0.segment == segment)
    }
}

impl Journal {
    pub fn fetch(&mut self, id: RecordId) {
        self.reads.wanted.push(id);
    }

    pub(super) fn start_reads(&mut self) {
        if self.reads.unwritten.1 != self.durable.number {
            self.reads.wanted.append(&mut self.reads.unwritten.0);
            self.reads.unwritten.1 = self.durable.number;
        }
        let mut found = Vec::new();
        for id in std::mem::take(&mut self.reads.wanted) {
            let Some(&mut place) = self.index.get_mut(id) else {
                self.reads.gone.push(id);
                continue;
            };
            let at = self.segments.position(place);
            match self.segments.get(at.segment).size.checked_sub(at.offset) {
                Some(left @ 1..) => found.push((at, at.offset + place.size_bound().min(left.into()) as u32, id)),
                _ => self.reads.unwritten.0.push(id),
            }
        }
        leveret_core::sorted::sort_by_key(&mut found, |&record| record);
        let mut found = found.into_iter().peekable();
        while let Some((start, mut end, id)) = found.next() {
            let mut records = vec![(id, start.offset)];
            while let Some((at, next_end, id)) = found.next_if(|&(at, next_end, _)| {
                at.segment == start.segment && at.offset <= end + LONGEST_GAP && next_end - start.offset <= LONGEST_READ
            }) {
                records.push((id, at.offset));
                end = end.max(next_end);
            }
            self.read(start, end - start.offset, Purpose::Load(records));
        }
    }

    pub(super) fn read_for_compaction(&mut self, at: Position, length: u32) {
        self.read(at, length, Purpose::Compaction);
    }

    fn read(&mut self, at: Position, length: u32, purpose: Purpose) {
        let ticket = self.reads.started.insert((at, purpose)) as u32;
        self.operations.push(Operation::Read { ticket, segment: at.segment, offset: at.offset, length });
    }

    /// Tells the broker of fetches that need no read, since something may be waiting for them.
    pub fn report_gone(&mut self, broker: &mut Broker) {
        self.reads.gone.drain(..).for_each(|id| _ = broker.load(id, &[]));
    }

    /// Takes the bytes of a read.
    pub fn was_read(&mut self, ticket: u32, bytes: &[u8], broker: &mut Broker) -> Result<(), Flaw> {
        let (start, records) = match self.reads.started.try_remove(ticket as usize) {
            Some((start, Purpose::Load(records))) => (start, records),
            Some((start, Purpose::Compaction)) => return self.copy_forward(start, bytes),
            None => return Ok(()),
        };
        for (id, offset) in records {
            let at = Position { offset, ..start };
            let framed = bytes.get((offset - start.offset) as usize..).and_then(Framed::at_start_of);
            match framed.filter(|framed| framed.is_intact(at)).and_then(Framed::parse) {
                Some(Record::Message { message, .. }) if broker.load(id, message) => {}
                _ => return Err(Flaw::bad_record(at)),
            }
        }
        Ok(())
    }
}
