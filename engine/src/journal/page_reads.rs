//! Reads pages, each from its last part back to its first.

use super::format::{Place, Record};
use super::page::{Contents, Part};
use super::reads::{Purpose, Reads};
use super::writer::Writer;
use leveret_core::RecordId;
use slab::Slab;
use std::collections::VecDeque;

/// Each holds its rows until it is whole.
const MOST_UNDER_WAY: usize = 32;

/// Who a page is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PageReader {
    Broker,
    Cleaner,
    /// Its queue is gone, so its entries are to be settled.
    Discard,
}

pub(super) enum Outcome {
    Whole(Contents),
    Damaged(RecordId),
    /// The broker has added to the page or taken it meanwhile. That never happens to one that it is waiting for.
    Changed,
}

#[derive(Default)]
pub(super) struct PageReads {
    waiting: VecDeque<(RecordId, PageReader)>,
    /// The rows of each are in reverse until it is whole.
    under_way: Slab<(PageReader, Contents)>,
}

impl PageReads {
    pub fn want(&mut self, page: RecordId, reader: PageReader) {
        self.waiting.push_back((page, reader));
    }

    pub fn start(&mut self, writer: &Writer, reads: &mut Reads) {
        while self.under_way.len() < MOST_UNDER_WAY
            && let Some((page, reader)) = self.waiting.pop_front()
        {
            let last_part = writer.catalog.pages.get(&page).map(|page| page.last_part).unwrap_or_default();
            let key = self.under_way.insert((reader, Contents { page, ..Contents::default() }));
            reads.want(last_part, Purpose::PagePart(key));
        }
    }

    /// Whether the page is being read in order to end it.
    pub fn is_ending(&self, page: RecordId) -> bool {
        self.under_way.iter().any(|(_, (reader, contents))| *reader != PageReader::Cleaner && contents.page == page)
    }

    /// Takes a part. `None` if there is more to read.
    pub fn take_part(
        &mut self,
        (key, place): (usize, Place),
        record: Option<Record>,
        writer: &Writer,
        reads: &mut Reads,
    ) -> Option<(PageReader, Outcome)> {
        let (reader, contents) = &mut self.under_way[key];
        let last_part = contents.parts.first().map_or(place, |last| last.0);
        let part =
            if let Some(Record::PagePart(payload)) = record { Part::read(payload, Some(writer.run())) } else { None };
        let part =
            part.filter(|(part, _)| part.page == contents.page && part.previous.is_none_or(|it| it.at < place.at));
        let outcome = match part {
            _ if *reader == PageReader::Cleaner && !writer.catalog.ends_with(contents.page, last_part) => {
                Outcome::Changed
            }
            None => Outcome::Damaged(contents.page),
            Some((part, rows)) => {
                contents.parts.push((place, rows.len()));
                contents.rows.extend(rows.into_iter().rev());
                if let Some(previous) = part.previous {
                    reads.want(previous, Purpose::PagePart(key));
                    return None;
                }
                contents.rows.reverse();
                match writer.catalog.pages.get(&contents.page).is_some_and(|page| page.fits(&contents.rows)) {
                    true => Outcome::Whole(std::mem::take(contents)),
                    false => Outcome::Damaged(contents.page),
                }
            }
        };
        Some((self.under_way.remove(key).0, outcome))
    }
}
