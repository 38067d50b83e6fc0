//! Writes the whole records of a damaged journal into a new one.

use super::batch::Batch;
use super::format::{self, Framed, Header, Position};
use super::{Change, Layout, next_start};
use leveret_codec::method::QueueDeclare;
use leveret_codec::{TableBuf, Value};
use leveret_core::{RecordId, SALVAGED};
use std::collections::VecDeque;

/// Old batches are joined up to this size.
const BATCH_SIZE: usize = 1 << 20;

pub(super) struct Salvage {
    layout: Layout,
    store: u64,
    batch: Batch,
    pub changes: VecDeque<Change>,
}

impl Salvage {
    pub fn new(layout: Layout, store: u64) -> Self {
        Self {
            layout,
            store,
            batch: Batch::new(1, Position { segment: 1, offset: 0 }, Vec::new()),
            changes: VecDeque::new(),
        }
    }

    pub fn copy(&mut self, framed: Framed) {
        self.batch.copy(framed.covered());
    }

    pub fn seal_if_large(&mut self, last_id: RecordId) {
        if self.batch.size() >= BATCH_SIZE {
            self.seal(last_id);
        }
    }

    /// Gives a home to messages whose queue's definition is lost.
    pub fn adopt(&mut self, queue: RecordId) {
        let name = format!("salvaged-{queue}");
        let mut arguments = TableBuf::default();
        arguments.push(SALVAGED, Value::Bool(true));
        let declare = QueueDeclare {
            queue: name.as_str().into(),
            durable: true,
            arguments: arguments.as_table(),
            ..Default::default()
        };
        self.batch.definition(queue, &format::encode_definition("/".into(), &declare.into()));
    }

    /// The new journal is not marked clean, so every message comes back as redelivered: its ack may be what was lost.
    pub fn seal(&mut self, last_id: RecordId) {
        let (number, start) = (self.batch.number, self.batch.start);
        let header = Header { store: self.store, last_id, oldest: 1, ..Header::default() };
        let bytes = std::mem::replace(&mut self.batch, Batch::new(number + 1, start, Vec::new()))
            .seal(header, self.layout.alignment());
        self.batch.start = next_start(start.plus(bytes.len()), self.layout);
        self.changes.push_back(Change::write(start, bytes, None));
    }
}
