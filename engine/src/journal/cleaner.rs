//! Frees segments that are mostly garbage, by copying out what is still live in them.
//!
//! The copies get segments of their own. Those are all live, so an idle backlog is copied once, however busy the other
//! queues are.

use super::entry::Row;
use super::format::{Place, Position};
use super::page::Contents;
use super::page_reads::{PageReader, PageReads};
use super::reads::{LONGEST_READ, Purpose, Reads};
use super::segments::Segment;
use super::writer::Writer;
use leveret_core::{RecordId, StorageRoom};
use std::collections::BTreeMap;

/// The most that one step holds in memory.
const LARGEST_STEP: u64 = 4 << 20;
const PAGES_AT_ONCE: usize = 4;
/// A segment that has stayed alive through so many rounds is damaged, and is left alone.
const MOST_FAILURES: u8 = 3;

/// The cleaning of some segments, in steps that each make one batch of copies.
struct Round {
    /// Sorted.
    victims: Vec<u32>,
    /// What may still have something in them. The next is last.
    loose: Vec<RecordId>,
    pages: Vec<RecordId>,
    step: Step,
}

#[derive(Default)]
struct Step {
    loose: Vec<RecordId>,
    pages: Vec<Contents>,
    /// Each is empty until it has been read, or if it is damaged.
    messages: BTreeMap<Position, Vec<u8>>,
    /// The memory that all this will take.
    size: u64,
    awaited_messages: usize,
    awaited_pages: usize,
}

#[derive(Default)]
pub(super) struct Cleaner {
    round: Option<Round>,
    /// While garbage is far over its limit: how far the clients' writes are ahead of the cleaner's reads.
    debt: Option<u64>,
}

impl Cleaner {
    /// Whether clients must wait for it. It then has a read or a write under way, which will bring another turn.
    #[inline]
    pub fn is_behind(&self, writer: &Writer) -> bool {
        self.debt.is_some_and(|debt| debt > writer.segment_size())
    }

    pub fn count_written(&mut self, bytes: usize) {
        self.debt = self.debt.map(|debt| debt + bytes as u64);
    }

    /// Starts a round if one is worth it. Waiting until half is garbage means that no byte is copied more often than once
    /// for each byte written. The less room there is, the more copying a byte of it is worth.
    pub fn review(&mut self, writer: &Writer) {
        let can_be_freed = |segment: &Segment| !segment.is_doomed && segment.failures < MOST_FAILURES;
        let segments = || writer.catalog.segments.all.iter().filter(|(_, segment)| can_be_freed(segment));
        let (live, garbage) = segments().fold((0, 0), |sum, (_, it)| (sum.0 + it.live(), sum.1 + it.garbage()));
        let share = match writer.room() {
            StorageRoom::Plenty => 1,
            StorageRoom::Low => 8,
            StorageRoom::Reserved => 64,
        };
        let segment_size = writer.segment_size();
        if self.round.is_none() && garbage > live / share + 2 * segment_size {
            let is_old = |id: u32| id < writer.log.header.replay_from.segment;
            let sparse = segments().filter(|&(&id, it)| is_old(id) && it.garbage() > it.live() / share);
            // The emptiest go first. Among like ones the oldest do, since neighbours have their entries in the same pages.
            let mut sparse: Vec<_> =
                sparse.map(|(&id, it)| (8 * it.live() / u64::from(it.size)) << 32 | u64::from(id)).collect();
            sparse.sort_unstable();
            let (mut victims, mut to_copy) = (Vec::new(), 0);
            for id in sparse.into_iter().map(|key| key as u32) {
                to_copy += writer.catalog.segments.all[&id].live();
                let fits = writer.free > to_copy + to_copy / 2 + u64::from(writer.log.layout.alignment());
                if !fits || (to_copy > (segment_size / 2).max(live / 16) && !victims.is_empty()) {
                    break;
                }
                victims.push(u64::from(id));
            }
            victims.sort_unstable();
            self.round =
                (!victims.is_empty()).then(|| Round::of(victims.iter().map(|&id| id as u32).collect(), writer));
        }
        let is_far_behind = self.round.is_some() && garbage > live + 4 * segment_size;
        self.debt = is_far_behind.then(|| self.debt.unwrap_or(0));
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
        round.gather(writer, pages, reads);
        if round.step.awaited_messages + round.step.awaited_pages > 0 || !writer.log.changes.is_empty() {
            return false;
        }
        std::mem::take(&mut round.step).write(writer, pages, last_id);
        if !round.loose.is_empty() || !round.pages.is_empty() {
            return self.advance(writer, pages, reads, last_id);
        }
        for id in &round.victims {
            writer.catalog.segments.all.entry(*id).and_modify(|segment| segment.failures += 1);
        }
        *self = Self::default();
        true
    }

    pub fn count_read(&mut self, length: u32) {
        self.debt = self.debt.map(|debt| debt.saturating_sub(u64::from(length.max(LONGEST_READ)) / 2));
    }

    pub fn take_message(&mut self, place: Place, message: Option<&[u8]>) {
        if let Some(Round { step, .. }) = &mut self.round {
            step.awaited_messages -= 1;
            step.messages.insert(place.at, message.unwrap_or_default().to_vec());
        }
    }

    pub fn take_page(&mut self, contents: Option<Contents>, writer: &Writer, reads: &mut Reads) {
        self.count_read(0);
        let Some(round) = &mut self.round else { return };
        round.step.awaited_pages -= 1;
        let Some(contents) = contents else { return };
        let mut places =
            contents.rows.iter().map(|row| row.entry.place).filter(|&it| is_in(&round.victims, it)).peekable();
        if places.peek().is_none() && !contents.parts.iter().any(|&part| is_in(&round.victims, part)) {
            return;
        }
        let was_full = round.step.is_full(writer);
        while let Some(place) = places.next_if(|_| !round.step.is_full(writer)) {
            round.step.want(place, reads);
        }
        if was_full || places.peek().is_some() {
            round.pages.push(contents.page);
        }
        drop(places);
        if !was_full {
            round.step.size += size_of_val(contents.rows.as_slice()) as u64;
            round.step.pages.push(contents);
        }
    }
}

fn is_in(victims: &[u32], place: Place) -> bool {
    victims.binary_search(&place.at.segment).is_ok()
}

impl Round {
    fn of(victims: Vec<u32>, Writer { catalog, .. }: &Writer) -> Self {
        let loose = catalog.loose.iter().filter(|(_, entry)| is_in(&victims, entry.place)).map(|(id, _)| id);
        let touches =
            |[from, to]: [u32; 2]| victims.get(victims.partition_point(|&id| id < from)).is_some_and(|&id| id <= to);
        let pages = catalog.pages.iter().filter(|(_, page)| touches(page.segments)).map(|(&id, _)| id);
        let (mut loose, pages): (Vec<_>, _) = (loose.collect(), pages.rev().collect());
        loose.reverse();
        Self { victims, loose, pages, step: Step::default() }
    }

    fn gather(&mut self, writer: &Writer, pages: &mut PageReads, reads: &mut Reads) {
        while !self.step.is_full(writer) && self.step.awaited_pages < PAGES_AT_ONCE {
            if let Some(id) = self.loose.pop() {
                if let Some(entry) = writer.catalog.loose.get(id).filter(|entry| is_in(&self.victims, entry.place)) {
                    self.step.loose.push(id);
                    self.step.want(entry.place, reads);
                }
            } else if let Some(id) = self.pages.pop() {
                if writer.catalog.pages.contains_key(&id) {
                    self.step.awaited_pages += 1;
                    pages.start(id, PageReader::Cleaner, writer, reads);
                }
            } else {
                break;
            }
        }
    }
}

impl Step {
    fn is_full(&self, writer: &Writer) -> bool {
        self.size > LARGEST_STEP.min(writer.segment_size() / 2)
    }

    fn want(&mut self, place: Place, reads: &mut Reads) {
        self.messages.entry(place.at).or_insert_with(|| {
            (self.size, self.awaited_messages) = (self.size + u64::from(place.size), self.awaited_messages + 1);
            reads.want(place, Purpose::Copy);
            Vec::new()
        });
    }

    /// A page is ended, its entries are copied as loose ones, and it is written anew. All of that is in one batch.
    fn write(mut self, writer: &mut Writer, page_reads: &PageReads, last_id: RecordId) {
        let ending: Vec<_> = page_reads.ending().collect();
        self.pages.retain(|it| writer.catalog.ends_with(it.page, it.parts[0]) && !ending.contains(&it.page));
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
            if let Some(&entry) = writer.catalog.loose.get(id).filter(|it| self.messages.contains_key(&{ it.place }.at))
            {
                holders.entry({ entry.place }.at).or_default().push(Row::new(id, entry));
            }
        }
        for (at, rows) in holders.iter().filter(|(at, _)| !self.messages[at].is_empty()) {
            writer.copy(&self.messages[at], rows);
        }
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
    }
}
