//! Builds the catalog from records.

use super::catalog::Catalog;
use super::entry::{self, Entry};
use super::format::{self, Header, Place, Position, Record, Run};
use super::page::{Contents, Part};
use super::scan::{Flaw, Visitor};
use super::{checkpoint, definition, migration};
use leveret_core::{RecordId, Summary};

#[derive(Default)]
pub(super) struct Replay {
    pub catalog: Catalog,
    pub last_id: RecordId,
    /// The records before this are passed over.
    from: Position,
    /// The last batch with a checkpoint, or else the first batch.
    pub next_from: Position,
    /// The bytes of the batches since, less that checkpoint.
    pub length: u64,
    /// Where the checkpoint starts in the batch that is being read.
    checkpoint: Option<Position>,
    pub has_checkpoint: bool,
    pub has_old_batch: bool,
    pub flaws: Vec<Flaw>,
}

impl Replay {
    pub fn starting_at(from: Position) -> Self {
        Self { from, next_from: from, ..Self::default() }
    }

    fn define(&mut self, id: RecordId, bytes: Option<Vec<u8>>, place: Place) {
        self.last_id = self.last_id.max(id);
        match bytes.filter(|bytes| definition::decode(bytes).is_some()) {
            Some(bytes) => self.catalog.define(id, bytes),
            None => self.flaws.push(Flaw::new(place.at, place.size as usize, "a definition cannot be read")),
        }
    }

    fn loose_in(&self, run: Run) -> Vec<RecordId> {
        self.catalog.loose.range(run.ids()).map(|(id, _)| id).collect()
    }

    pub fn definitions_in(&self, run: Run) -> Vec<RecordId> {
        self.catalog.definitions().range(run.ids()).map(|(&id, _)| id).collect()
    }
}

impl Visitor for Replay {
    fn takes_remnants(&self) -> bool {
        false
    }

    fn record(&mut self, record: Record, place: Place, is_remnant: bool) {
        if place.at < self.from {
            return;
        }
        match record {
            Record::Message { message, entries } => {
                let Some(summary) = Summary::of(message) else { return };
                let room = entries.len() / format::ENTRY_SIZE;
                self.catalog.segments.count_message(place, room);
                for stored in format::entries(entries) {
                    self.catalog.add(stored.id, Entry::new(stored, summary, place, room));
                    self.last_id = self.last_id.max(stored.id);
                }
            }
            Record::Delivered(runs) => format::runs(runs).for_each(|run| {
                self.loose_in(run).into_iter().for_each(|id| self.catalog.count_deliveries(id, run.deliveries));
            }),
            Record::Settled(runs) => format::runs(runs).for_each(|run| {
                self.loose_in(run).into_iter().for_each(|id| _ = self.catalog.settle(id));
                self.definitions_in(run).into_iter().for_each(|id| self.catalog.undefine(id));
            }),
            Record::Definition { id, definition } => self.define(id, Some(definition.to_vec()), place),
            Record::OldDefinition { id, definition } => self.define(id, migration::definition(definition), place),
            Record::PagePart(payload) => {
                let Some((part, rows)) = Part::read(payload, None) else { return };
                rows.iter().for_each(|row| _ = self.catalog.loose.remove(row.id));
                // A salvage can meet a part twice: in a garbled batch, and in the spare segment's copy of that.
                if self.catalog.pages.get(&part.page).map_or(!rows.is_empty(), |page| page.last_part < place) {
                    self.catalog.add_part(part, place, &rows);
                }
            }
            Record::Unpaged(payload) => Contents::read(payload).iter_mut().for_each(|it| self.catalog.unpage(it)),
            // What is left of a damaged checkpoint only adds to the catalog, since it may lack something that is live.
            Record::Checkpoint(_) if is_remnant => {}
            Record::Checkpoint(payload) => {
                (self.catalog, self.checkpoint) = (checkpoint::read_start(payload), Some(place.at))
            }
            Record::Entries(payload) => {
                entry::read_rows(payload).for_each(|row| _ = self.catalog.loose.insert(row.id, row.entry))
            }
            Record::Pages(payload) => {
                checkpoint::read_pages(payload).for_each(|page| _ = self.catalog.pages.insert(page.stored.id, page));
            }
        }
    }

    fn batch_end(&mut self, header: Header, start: Position) {
        let checkpoint = self.checkpoint.take();
        if start < self.from {
            return;
        }
        self.catalog.segments.extend_to(start.plus(header.length as usize));
        self.length += u64::from(header.length);
        self.has_old_batch |= migration::is_old(header);
        if let Some(checkpoint) = checkpoint {
            (self.next_from, self.length) = (start, (checkpoint.offset - start.offset).into());
            (self.has_checkpoint, self.has_old_batch) = (true, false);
        }
    }
}
