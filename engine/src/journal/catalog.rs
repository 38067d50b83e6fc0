//! All that is live in the journal. A running broker and a replay change it through the same few calls, and a checkpoint
//! is a copy of it.

use super::entry::{Entry, Row};
use super::format::Place;
use super::index::Index;
use super::page::{Contents, Page, Part};
use super::segments::{Claim, Segments};
use leveret_core::RecordId;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Catalog {
    /// The entries that are in no page. They are those that the broker has in memory.
    pub loose: Index,
    pub pages: BTreeMap<RecordId, Page>,
    /// Each checkpoint has them all, so they keep no segment alive.
    definitions: BTreeMap<RecordId, Vec<u8>>,
    definition_bytes: u64,
    pub segments: Segments,
}

impl Catalog {
    pub fn definitions(&self) -> &BTreeMap<RecordId, Vec<u8>> {
        &self.definitions
    }

    pub fn definition_bytes(&self) -> u64 {
        self.definition_bytes
    }

    pub fn define(&mut self, id: RecordId, definition: Vec<u8>) {
        self.undefine(id);
        self.definition_bytes += definition.len() as u64;
        self.definitions.insert(id, definition);
    }

    pub fn undefine(&mut self, id: RecordId) {
        self.definition_bytes -= self.definitions.remove(&id).map_or(0, |bytes| bytes.len() as u64);
    }

    /// Adds an entry, or moves it to a new copy of its message.
    #[inline]
    pub fn add(&mut self, id: RecordId, entry: Entry) {
        self.segments.retain(entry.claim());
        if let Some(old) = self.loose.insert(id, entry) {
            self.segments.release(old.claim());
        }
    }

    #[inline]
    pub fn settle(&mut self, id: RecordId) -> Option<Entry> {
        self.loose.remove(id).inspect(|entry| self.segments.release(entry.claim()))
    }

    #[inline]
    pub fn count_deliveries(&mut self, id: RecordId, count: u32) {
        if let Some(entry) = self.loose.get_mut(id) {
            entry.deliveries = count;
        }
    }

    /// Puts entries at the end of a page. The caller has taken them out of the loose ones.
    pub fn add_part(&mut self, part: Part, place: Place, rows: &[Row]) {
        let page = self.pages.entry(part.page).or_insert_with(|| Page::new(part.page, part.level));
        rows.iter().for_each(|row| page.add_row(row));
        page.add_part(place);
        self.segments.retain(Claim::whole(place, page.is_stored()));
    }

    /// Ends a page or its last parts, whose entries are then loose. A row whose id is taken is left out, so that no id is there twice.
    pub fn unpage(&mut self, contents: &mut Contents) {
        let page = self.pages.remove(&contents.page);
        let is_stored = page.is_none_or(|page| page.is_stored());
        if let (Some(mut page), Some(before)) = (page, contents.before) {
            page.cut(&contents.rows, before);
            self.pages.insert(contents.page, page);
        }
        contents.parts.iter().for_each(|&(part, _)| self.segments.release(Claim::whole(part, is_stored)));
        contents.rows.retain(|row| self.loose.insert(row.id, row.entry).is_none());
    }

    /// Whether the page is still what it was when this part was its last.
    pub fn ends_with(&self, page: RecordId, part: Place) -> bool {
        self.pages.get(&page).is_some_and(|page| page.last_part == part)
    }
}
