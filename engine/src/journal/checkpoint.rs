//! A checkpoint is the catalog as it stands at the end of a batch. An opening reads the last one and what follows it.

use super::batch::Batch;
use super::catalog::Catalog;
use super::entry::{self, Row};
use super::format::Kind;
use super::page::Page;
use super::rows::Rows;
use super::segments::Segment;

/// A flaw costs a salvage the record that it is in, so records are kept short.
const ROWS_IN_RECORD: usize = 4096;

/// About the bytes of a checkpoint. None takes four times as many.
pub(super) fn estimate(catalog: &Catalog) -> u64 {
    let (definitions, segments) = (catalog.definitions().len(), catalog.segments.all.len());
    (6 * catalog.loose.len() + 16 * (catalog.pages.len() + definitions) + 4 * segments) as u64
        + catalog.definition_bytes()
}

pub(super) fn write(catalog: &Catalog, batch: &mut Batch) {
    batch.write_runs();
    batch.record(Kind::Checkpoint, |out| {
        let mut table = Rows::default();
        for (&id, segment) in &catalog.segments.all {
            let [stored, shared, _] = segment.claimed;
            table.write(&[id.into(), segment.size.into(), stored, shared, segment.shared_size.into()], out);
        }
    });
    catalog.definitions().iter().for_each(|(&id, definition)| batch.definition(id, definition));

    let stored = catalog.loose.iter().filter(|(_, entry)| entry.is_stored());
    let mut rows = stored.map(|(id, &entry)| Row::new(id, entry)).peekable();
    while rows.peek().is_some() {
        batch.record(Kind::Entries, |out| entry::write_rows(&mut rows.by_ref().take(ROWS_IN_RECORD), out));
    }
    let mut pages = catalog.pages.values().filter(|page| page.is_stored()).peekable();
    while pages.peek().is_some() {
        let (mut table, some) = (Rows::default(), pages.by_ref().take(ROWS_IN_RECORD));
        batch.record(Kind::Pages, |out| some.for_each(|page| table.write(&page.columns(), out)));
    }
}

/// The catalog that a checkpoint starts with. It has only segments, which count the entries and pages that follow.
pub(super) fn read_start(mut payload: &[u8]) -> Catalog {
    let (mut catalog, mut table) = (Catalog::default(), Rows::default());
    while let Some([id, size, stored, shared, shared_size]) = table.read(&mut payload) {
        let (size, claimed, shared_size) = (size as u32, [stored, shared, 0], shared_size as u32);
        catalog.segments.all.insert(id as u32, Segment { size, claimed, shared_size, ..Segment::default() });
    }
    catalog
}

pub(super) fn read_pages(mut payload: &[u8]) -> impl Iterator<Item = Page> {
    let mut table = Rows::default();
    std::iter::from_fn(move || Page::from_columns(table.read(&mut payload)?))
}
