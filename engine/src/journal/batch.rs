//! The batch that is being filled while the one before it is written.

use super::format::{self, BATCH_HEADER, ENTRY_SIZE, Header, Kind, Place, Position, Run};
use leveret_core::{RecordId, StoredEntry};
use std::ops::Range;

pub(super) struct Batch {
    pub number: u64,
    pub start: Position,
    bytes: Vec<u8>,
    /// The last message, which has no checksum yet, and where its next entry goes. Other records may follow it meanwhile.
    open_message: Option<(Range<usize>, usize)>,
    /// These are written last, after the records of the ids that they name.
    delivered: Vec<Run>,
    settled: Vec<Run>,
}

impl Batch {
    pub fn new(number: u64, start: Position, mut bytes: Vec<u8>) -> Self {
        bytes.clear();
        bytes.resize(BATCH_HEADER, 0);
        Self { number, start, bytes, open_message: None, delivered: Vec::new(), settled: Vec::new() }
    }

    /// About how many bytes it will take.
    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() - BATCH_HEADER + (self.delivered.len() + self.settled.len()) * size_of::<Run>()
    }

    /// Where its records so far end.
    pub fn end(&self) -> Position {
        self.start.plus(self.bytes.len())
    }

    #[inline]
    fn open(&mut self, kind: Kind) -> usize {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0, 0, 0, 0, 0, 0, 0, 0, kind as u8]);
        start
    }

    #[inline]
    fn close(&mut self, record: Range<usize>) {
        let at = self.start.plus(record.start);
        format::close_record(&mut self.bytes[record], at);
    }

    #[inline]
    fn place_from(&self, start: usize) -> Place {
        Place { at: self.start.plus(start), size: (self.bytes.len() - start) as u32 }
    }

    pub fn record(&mut self, kind: Kind, write_payload: impl FnOnce(&mut Vec<u8>)) -> Place {
        let start = self.open(kind);
        write_payload(&mut self.bytes);
        self.close(start..self.bytes.len());
        self.place_from(start)
    }

    pub fn definition(&mut self, id: RecordId, definition: &[u8]) {
        self.record(Kind::Definition, |out| {
            out.extend_from_slice(&id.to_le_bytes());
            out.extend_from_slice(definition);
        });
    }

    /// It has room for this many entries, which must come before the next message. Room that is left over stays zeros.
    #[inline]
    pub fn message(&mut self, message: &[u8], entries: usize) -> Place {
        self.close_message();
        let start = self.open_with(message);
        let first_entry = self.bytes.len();
        self.bytes.resize(first_entry + ENTRY_SIZE * entries, 0);
        self.open_message = Some((start..self.bytes.len(), first_entry));
        self.place_from(start)
    }

    /// A message with no entries, which no later run will look at.
    pub fn spilled(&mut self, message: &[u8]) -> Place {
        let start = self.open_with(message);
        self.close(start..self.bytes.len());
        self.place_from(start)
    }

    #[inline]
    fn open_with(&mut self, message: &[u8]) -> usize {
        let start = self.open(Kind::Message);
        self.bytes.extend_from_slice(&(message.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(message);
        start
    }

    #[inline]
    fn close_message(&mut self) {
        if let Some((record, _)) = self.open_message.take() {
            self.close(record);
        }
    }

    #[inline]
    pub fn entry(&mut self, entry: StoredEntry) {
        let (record, next) = self.open_message.as_mut().expect("a message before its entries");
        let room = self.bytes[*next..record.end].first_chunk_mut().expect("no more copies than were announced");
        format::write_entry(room, entry);
        *next += ENTRY_SIZE;
    }

    #[inline]
    pub fn delivered(&mut self, id: RecordId, deliveries: u32) {
        extend(&mut self.delivered, id, deliveries);
    }

    #[inline]
    pub fn settled(&mut self, id: RecordId) {
        extend(&mut self.settled, id, 0);
    }

    pub fn write_runs(&mut self) {
        for (kind, runs) in
            [(Kind::Delivered, std::mem::take(&mut self.delivered)), (Kind::Settled, std::mem::take(&mut self.settled))]
        {
            if !runs.is_empty() {
                self.record(kind, |out| runs.into_iter().for_each(|run| run.write(out)));
            }
        }
    }

    /// Pads it to end at a multiple of `alignment`, so that writing the next batch touches none of its sectors.
    pub fn seal(mut self, header: Header, alignment: u32) -> Vec<u8> {
        self.close_message();
        self.write_runs();
        let records_length = (self.bytes.len() - BATCH_HEADER) as u32;
        let length = self.end().offset.next_multiple_of(alignment) - self.start.offset;
        self.bytes.resize(length as usize, 0);
        let header = Header { records_length, length, ..header };
        self.bytes[..BATCH_HEADER].copy_from_slice(&header.encode(self.start));
        self.bytes
    }
}

#[inline]
fn extend(runs: &mut Vec<Run>, id: RecordId, deliveries: u32) {
    match runs.last_mut() {
        Some(run) if run.ids().end == id && run.deliveries == deliveries => run.length += 1,
        _ => runs.push(Run { first: id, length: 1, deliveries }),
    }
}
