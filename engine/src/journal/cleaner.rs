//! Frees segments that are mostly garbage, by copying out what is still live in them.
//!
//! The copies get segments of their own. Those are all live, so an idle backlog is copied once, however busy the other
//! queues are.

use super::entry::Row;
use super::format::{Place, Position};
use super::page::Contents;
use super::page_reads::{Outcome, PageReader, PageReads};
use super::reads::{Purpose, Reads};
use super::segments::Segment;
use super::writer::Writer;
use leveret_core::{RecordId, StorageRoom};
use std::collections::BTreeMap;

/// About the most that one step holds in memory.
const LARGEST_STEP: u64 = 8 << 20;
const PAGES_AT_ONCE: usize = 8;
/// Clients may write half of what a round frees, but never less than this.
const LEAST_ALLOWANCE: u64 = 64 << 10;
/// A segment that so many undisturbed rounds have failed to empty is damaged, and is left alone.
const MOST_FAILURES: u8 = 2;

/// The cleaning of some segments, in steps that each make one batch of copies. One step is usually enough.
struct Round {
    /// Sorted.
    victims: Vec<u32>,
    /// What may still have something in them.
    loose: Vec<RecordId>,
    pages: Vec<RecordId>,
    step: Step,
    /// The broker has moved or changed something that it was about to copy, so a victim may be left over.
    was_disturbed: bool,
    /// What clients may still write before it ends, while garbage is far over its limit.
    allowance: u64,
}

/// A step finds all that it will copy before it reads any message, so that it passes over the victims once.
#[derive(Default)]
struct Step {
    loose: Vec<RecordId>,
    pages: Vec<Contents>,
    /// Each is empty until it has been read, or if it is damaged.
    messages: BTreeMap<Place, Vec<u8>>,
    /// The memory that all this will take.
    size: u64,
    is_reading_messages: bool,
    awaited: usize,
}

#[derive(Default)]
pub(super) struct Cleaner {
    round: Option<Round>,
    is_far_behind: bool,
}

impl Cleaner {
    /// Whether clients must wait for it. It then has a read or a write under way, which will bring another turn.
    #[inline]
    pub fn holds_up_clients(&self) -> bool {
        self.is_far_behind && self.round.as_ref().is_some_and(|round| round.allowance == 0)
    }

    pub fn count_written(&mut self, bytes: usize) {
        if let Some(round) = self.round.as_mut().filter(|_| self.is_far_behind) {
            round.allowance = round.allowance.saturating_sub(bytes as u64);
        }
    }

    /// Starts a round if one is worth it. Waiting until half is garbage means that no byte is copied more often than once
    /// for each byte written. The less room there is, the more copying a byte of it is worth.
    pub fn review(&mut self, writer: &Writer) {
        let can_be_freed = |segment: &Segment| !segment.is_doomed && segment.failures < MOST_FAILURES;
        let segments = || writer.catalog.segments.all.iter().filter(|(_, segment)| can_be_freed(segment));
        let (live, size) = segments().fold((0, 0), |sum, (_, it)| (sum.0 + it.live(), sum.1 + u64::from(it.size)));
        let garbage = size - live;
        let share = match writer.room() {
            StorageRoom::Plenty => 1,
            StorageRoom::Low => 8,
            StorageRoom::Reserved => 64,
        };
        self.is_far_behind = garbage > live + 4 * writer.segment_size();
        if self.round.is_none() && garbage > live / share + 2 * writer.segment_size() {
            let is_old = |id: u32| id < writer.log.header.replay_from.segment;
            let sparse = segments().filter(|&(&id, it)| is_old(id) && it.garbage() > it.live() / share);
            // The key sorts by how many eighths are live, and then by age. Neighbours have their entries in the same pages.
            let mut keys: Vec<_> =
                sparse.map(|(&id, it)| (8 * it.live() / u64::from(it.size)) << 32 | u64::from(id)).collect();
            keys.sort_unstable();
            self.round = Round::of(keys.into_iter().map(|key| key as u32), writer);
        }
    }

    /// Asks for what the step needs, and writes its copies once that has come. True if that has ended the round.
    pub fn advance(
        &mut self,
        writer: &mut Writer,
        pages: &mut PageReads,
        reads: &mut Reads,
        last_id: RecordId,
    ) -> bool {
        let Some(round) = &mut self.round else { return false };
        loop {
            if !round.step.is_reading_messages {
                round.gather(writer, pages);
                if round.step.awaited == 0 {
                    round.step.read_messages(writer, reads);
                }
            }
            if round.step.awaited > 0 || !writer.log.changes.is_empty() {
                return false;
            }
            round.was_disturbed |= !std::mem::take(&mut round.step).write(writer, pages, last_id);
            if round.loose.is_empty() && round.pages.is_empty() {
                break;
            }
        }
        for &id in round.victims.iter().filter(|_| !round.was_disturbed) {
            writer.catalog.segments.all.entry(id).and_modify(|segment| segment.failures += 1);
        }
        self.round = None;
        true
    }

    pub fn take_message(&mut self, place: Place, message: Option<&[u8]>) {
        if let Some(Round { step, .. }) = &mut self.round {
            step.awaited -= 1;
            step.messages.insert(place, message.unwrap_or_default().to_vec());
        }
    }

    pub fn take_page(&mut self, outcome: Outcome) {
        let Some(Round { victims, step, was_disturbed, .. }) = &mut self.round else { return };
        step.awaited -= 1;
        *was_disturbed |= matches!(outcome, Outcome::Changed);
        let Outcome::Whole(mut contents) = outcome else { return };
        contents.keep_from_first(|place| is_in(victims, place));
        if !contents.parts.is_empty() {
            contents
                .rows
                .iter()
                .map(|row| row.entry.place)
                .filter(|&it| is_in(victims, it))
                .for_each(|it| step.add(it));
            step.size += size_of_val(contents.rows.as_slice()) as u64;
            step.pages.push(contents);
        }
    }
}

fn is_in(victims: &[u32], place: Place) -> bool {
    victims.binary_search(&place.at.segment).is_ok()
}

fn step_size(writer: &Writer) -> u64 {
    LARGEST_STEP.min(4 * writer.segment_size())
}

impl Round {
    /// Takes the first of these segments, as many as there is room for in a step and in the storage.
    fn of(candidates: impl Iterator<Item = u32>, writer: &Writer) -> Option<Self> {
        let (catalog, mut victims, mut to_copy, mut garbage) = (&writer.catalog, Vec::new(), 0, 0);
        for id in candidates {
            to_copy += catalog.segments.all[&id].live();
            let fits = writer.free > to_copy + to_copy / 2 + u64::from(writer.log.layout.alignment());
            if !fits || (to_copy > (LARGEST_STEP / 2).min(writer.segment_size() / 2) && !victims.is_empty()) {
                break;
            }
            garbage += catalog.segments.all[&id].garbage();
            victims.insert(victims.partition_point(|&other| other < id), id);
        }
        victims.first()?;
        let loose = catalog.loose.iter().filter(|(_, entry)| is_in(&victims, entry.place)).map(|(id, _)| id).collect();
        let touches =
            |[from, to]: [u32; 2]| victims.get(victims.partition_point(|&id| id < from)).is_some_and(|&id| id <= to);
        let pages = catalog.pages.iter().filter(|(_, page)| touches(page.segments)).map(|(&id, _)| id).collect();
        Some(Self {
            victims,
            loose,
            pages,
            step: Step::default(),
            was_disturbed: false,
            allowance: LEAST_ALLOWANCE.max(garbage / 2),
        })
    }

    fn gather(&mut self, writer: &Writer, pages: &mut PageReads) {
        while self.step.size <= step_size(writer) && self.step.awaited < PAGES_AT_ONCE {
            if let Some(id) = self.loose.pop() {
                self.step.loose.push(id);
                let place = writer.catalog.loose.get(id).map(|entry| entry.place);
                place.filter(|&place| is_in(&self.victims, place)).into_iter().for_each(|place| self.step.add(place));
            } else if let Some(id) = self.pages.pop() {
                let exists = writer.catalog.pages.contains_key(&id);
                self.was_disturbed |= !exists;
                if exists {
                    self.step.awaited += 1;
                    pages.want(id, PageReader::Cleaner);
                }
            } else {
                break;
            }
        }
    }
}

impl Step {
    fn add(&mut self, place: Place) {
        if self.messages.insert(place, Vec::new()).is_none() {
            self.size += u64::from(place.size);
        }
    }

    fn read_messages(&mut self, Writer { catalog, .. }: &Writer, reads: &mut Reads) {
        self.is_reading_messages = true;
        // Consumers may have emptied a victim meanwhile.
        let is_there = |Position { segment, .. }| catalog.segments.all.get(&segment).is_some_and(|it| !it.is_doomed);
        for &place in self.messages.keys().filter(|place| is_there(place.at)) {
            self.awaited += 1;
            reads.want(place, Purpose::Copy);
        }
    }

    /// The last parts of each page are ended, their entries are copied as loose ones, and they are written anew. All of that
    /// is in one batch. False if the broker has changed a page, or moved an entry, since the step found it.
    fn write(mut self, writer: &mut Writer, page_reads: &PageReads, last_id: RecordId) -> bool {
        let count = self.pages.len();
        self.pages.retain(|it| writer.catalog.ends_with(it.page, it.parts[0].0) && !page_reads.is_ending(it.page));
        let is_whole = self.pages.len() == count && self.loose.iter().all(|&id| writer.catalog.loose.get(id).is_some());
        let bytes: u64 = self.messages.values().map(|message| message.len() as u64).sum();
        // A few copies are not worth a file. They go with the clients' writes, and are gathered again later.
        let has_own_segment = bytes > writer.segment_size() / 32;
        if has_own_segment {
            if writer.log.batch.size() > 0 {
                writer.seal(last_id, false);
            }
            writer.log.begin_segment();
        }

        let levels: Vec<_> = self.pages.iter().map(|it| writer.catalog.pages[&it.page].stored.level).collect();
        for contents in &mut self.pages {
            writer.unpage(contents);
            self.loose.extend(contents.rows.iter().map(|row| row.id));
        }
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        for id in self.loose {
            let is_read = |place: Place| self.messages.get(&place).is_some_and(|message| !message.is_empty());
            if let Some(&entry) = writer.catalog.loose.get(id).filter(|entry| is_read(entry.place)) {
                holders.entry(entry.place).or_default().push(Row::new(id, entry));
            }
        }
        holders.iter().for_each(|(place, rows)| writer.copy(&self.messages[place], rows));
        for (contents, level) in self.pages.iter().zip(levels) {
            writer.page(contents.page, level, &contents.rows.iter().map(Row::paged).collect::<Vec<_>>());
        }

        if has_own_segment {
            let end = writer.seal(last_id, false);
            let segment = writer.catalog.segments.extend_to(end);
            segment.overhead = segment.garbage() as u32;
            writer.log.begin_segment();
        } else if writer.log.batch.size() > 0 {
            writer.due = 0;
        }
        is_whole
    }
}
