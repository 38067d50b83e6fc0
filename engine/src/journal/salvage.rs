//! Writes what is live in a damaged journal into a new one.
//!
//! The journal is read twice. The first reading finds out which entries are live, since the segments with their acks may
//! be gone. The second copies their messages. Where damage leaves a doubt, an entry counts as live.

use super::definition;
use super::format::{self, Header, Place, Position, Record};
use super::log::Log;
use super::marker::FIRST_SEGMENT;
use super::operation::Layout;
use super::page::{Contents, Part};
use super::replay::Replay;
use super::scan::Visitor;
use leveret_codec::{TableBuf, Value};
use leveret_core::{RecordId, SALVAGED, StoredDefinition, StoredEntry, Summary};
use std::collections::{BTreeMap, BTreeSet};

const BATCH_SIZE: usize = 1 << 20;

/// The first reading.
#[derive(Default)]
pub(super) struct Survey {
    pub replay: Replay,
    /// The payloads of each page's parts. They are far smaller than a list of their ids would be.
    parts: BTreeMap<RecordId, Vec<(Place, Vec<u8>)>>,
    /// A queue with no definition is deleted, not lost, if it is among these or if a whole checkpoint came after it.
    undefined: BTreeSet<RecordId>,
    known_up_to: RecordId,
}

impl Visitor for Survey {
    fn takes_remnants(&self) -> bool {
        true
    }

    fn record(&mut self, record: Record, place: Place, is_remnant: bool) {
        match record {
            Record::PagePart(payload) => {
                if let Some((part, _)) = Part::read(payload, None).filter(|(_, rows)| !rows.is_empty()) {
                    self.parts.entry(part.page).or_default().push((place, payload.to_vec()));
                }
            }
            Record::Unpaged(payload) => match Contents::read(payload) {
                Some(Contents { page, before: Some(before), .. }) => {
                    self.parts.entry(page).or_default().retain(|it| it.0 <= before)
                }
                ended => _ = ended.map(|it| self.parts.remove(&it.page)),
            },
            Record::Settled(runs) => {
                format::runs(runs).for_each(|run| self.undefined.extend(self.replay.definitions_in(run)));
            }
            _ => {}
        }
        self.replay.record(record, place, is_remnant);
    }

    fn batch_end(&mut self, header: Header, start: Position) {
        self.replay.batch_end(header, start);
        if self.replay.has_checkpoint && self.replay.next_from == start {
            self.known_up_to = header.last_id;
        }
    }
}

/// A set of ids, at about a bit each where they are close together.
#[derive(Default)]
struct Ids(BTreeMap<u64, u64>);

impl Ids {
    /// False if it was there already.
    fn insert(&mut self, id: RecordId) -> bool {
        let (word, bit) = (self.0.entry(id / 64).or_default(), 1 << (id % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }

    fn contains(&self, id: RecordId) -> bool {
        self.0.get(&(id / 64)).is_some_and(|word| word >> (id % 64) & 1 != 0)
    }
}

/// The second reading.
pub(super) struct Salvage {
    survey: Survey,
    paged: Ids,
    /// For each page that lacks a part: its queue, and the lowest and the highest of its ids.
    broken_pages: Vec<(RecordId, [RecordId; 2])>,
    written: Ids,
    /// How many entries have been written for each queue.
    counts: BTreeMap<RecordId, u64>,
    pub log: Log,
}

impl Salvage {
    pub fn new(mut survey: Survey, layout: Layout, store: u64) -> Self {
        let (mut paged, mut broken_pages) = (Ids::default(), Vec::new());
        for (id, page) in &survey.replay.catalog.pages {
            let parts = survey.parts.remove(id).unwrap_or_default();
            let rows = parts.iter().filter_map(|(_, payload)| Part::read(payload, None)).flat_map(|(_, rows)| rows);
            // A part that was replaced in a segment that is gone has the same ids as its replacement.
            if rows.filter(|row| paged.insert(row.id)).count() < page.stored.len as usize {
                broken_pages.push((page.stored.first.queue, page.ids));
            }
        }
        let start = Position { segment: FIRST_SEGMENT, offset: 0 };
        let log = Log::new(layout, Header { store, replay_from: start, ..Header::default() }, start);
        Self { survey, paged, broken_pages, written: Ids::default(), counts: BTreeMap::new(), log }
    }

    pub fn replay(&mut self) -> &mut Replay {
        &mut self.survey.replay
    }

    /// The entry as it is now, unless it is gone.
    fn live(&self, entry: StoredEntry) -> Option<StoredEntry> {
        let is_in =
            |&(queue, [from, to]): &(RecordId, [RecordId; 2])| queue == entry.queue && (from..=to).contains(&entry.id);
        match self.survey.replay.catalog.loose.get(entry.id) {
            Some(loose) => Some(StoredEntry { deliveries: loose.deliveries, ..entry }),
            None => (self.paged.contains(entry.id) || self.broken_pages.iter().any(is_in)).then_some(entry),
        }
    }

    /// Writes the definitions, and gives a home to messages whose queue's definition is lost. Returns how many entries it
    /// has written for each queue.
    pub fn finish(&mut self, is_damaged: bool, last_id: RecordId) -> BTreeMap<RecordId, u64> {
        let Survey { replay, undefined, known_up_to, .. } = &mut self.survey;
        let mut lost = replaced(replay.catalog.definitions());
        lost.iter().for_each(|&id| replay.catalog.undefine(id));
        lost.retain(|id| self.counts.contains_key(id));
        let is_lost = |id: &&RecordId| {
            *id > known_up_to && !undefined.contains(id) && !replay.catalog.definitions().contains_key(id)
        };
        lost.extend(self.counts.keys().filter(is_lost).filter(|_| is_damaged));
        for id in lost {
            let (name, mut arguments) = (format!("salvaged-{id}"), TableBuf::default());
            arguments.push(SALVAGED, Value::Bool(true));
            let (vhost, name, arguments) = ("/".into(), name.as_str().into(), arguments.as_table());
            replay
                .catalog
                .define(id, definition::encode(StoredDefinition::Queue { vhost, name, auto_delete: false, arguments }));
        }
        replay.catalog.definitions().iter().for_each(|(&id, bytes)| self.log.batch.definition(id, bytes));
        // The new journal is not marked clean, so every message comes back as redelivered: its ack may be what was lost.
        // An empty batch last makes any later damage to the one before it count as damage.
        (0..2).for_each(|_| _ = self.log.seal(last_id, false));
        std::mem::take(&mut self.counts)
    }
}

/// The queues and exchanges whose names later ones have. The record of their deletion is lost.
fn replaced(definitions: &BTreeMap<RecordId, Vec<u8>>) -> Vec<RecordId> {
    let (mut names, mut replaced) = (BTreeMap::new(), Vec::new());
    for (&id, bytes) in definitions {
        if let Some(StoredDefinition::Queue { vhost, name, .. } | StoredDefinition::Exchange { vhost, name, .. }) =
            definition::decode(bytes)
        {
            replaced.extend(names.insert([&[bytes[0], vhost.len() as u8], &**vhost, name].concat(), id));
        }
    }
    replaced
}

impl Visitor for Salvage {
    fn takes_remnants(&self) -> bool {
        true
    }

    fn record(&mut self, record: Record, _: Place, _: bool) {
        let Record::Message { message, entries } = record else { return };
        let mut live: Vec<_> = format::entries(entries).filter_map(|entry| self.live(entry)).collect();
        live.retain(|entry| Summary::of(message).is_some() && self.written.insert(entry.id));
        if !live.is_empty() {
            self.log.batch.message(message, live.len());
        }
        for entry in live {
            self.log.batch.entry(entry);
            *self.counts.entry(entry.queue).or_default() += 1;
        }
        if self.log.batch.size() >= BATCH_SIZE.min(self.log.layout.segment_size as usize) {
            self.log.seal(self.survey.replay.last_id, false);
        }
    }

    fn batch_end(&mut self, _: Header, _: Position) {}
}
