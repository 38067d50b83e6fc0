//! Reads a store, to open it, to check it or to salvage it, and says what is wrong with it.

use super::definition;
use super::format::{BATCH_HEADER, Header, Position};
use super::marker::{FIRST_SEGMENT, MARKER, may_be_marker};
use super::migration;
use super::opening::{Found, Opening};
use super::operation::{Extent, Layout, Operation, SegmentInfo};
use super::probe::Probe;
use super::replay::Replay;
use super::salvage::{Salvage, Survey};
use super::scan::{Flaw, Scan, StoreReport, Visitor};
use super::spare::{self, SPARE};
use leveret_core::{DELAYED_EXCHANGE, RecordId, StoredDefinition};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// What a store is read for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum RecoveryMode {
    /// Reads from the last checkpoint on. If nothing there is damaged or too new, the broker is then durable.
    Open,
    /// Reads everything.
    Check,
    /// Reads everything twice. The operations are the writes that make a new store of what is whole.
    Salvage,
}

/// What the host must read next, in this order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// None of them is empty.
    pub extents: Vec<Extent>,
    /// The plans before the last are short. They find out where the last must start.
    pub is_last: bool,
}

enum Stage {
    New,
    /// The spare segment and the marker are being read.
    Extras,
    Probing(Probe),
    Reading(Reading),
}

enum Reading {
    Replay(Replay),
    Survey(Survey),
    Salvage(Box<Salvage>),
}

impl Reading {
    fn visitor(&mut self) -> &mut dyn Visitor {
        match self {
            Self::Replay(replay) => replay,
            Self::Survey(survey) => survey,
            Self::Salvage(salvage) => &mut **salvage,
        }
    }

    fn replay(&mut self) -> &mut Replay {
        match self {
            Self::Replay(replay) | Self::Survey(Survey { replay, .. }) => replay,
            Self::Salvage(salvage) => salvage.replay(),
        }
    }
}

pub(crate) struct Recovery {
    pub mode: RecoveryMode,
    /// That of the new store, in a salvage.
    layout: Layout,
    /// The id for a store that turns out to be new.
    new_store: u64,
    stage: Stage,
    found: Found,
    spare: Vec<u8>,
    /// What is left of this reading.
    extents: VecDeque<Extent>,
    scan: Scan,
}

impl Recovery {
    pub fn new(mut listed: Vec<SegmentInfo>, layout: Layout, new_store: u64, mode: RecoveryMode) -> Result<Self, Flaw> {
        listed.sort_unstable_by_key(|segment| u64::from(segment.id));
        let spare_size = listed.pop_if(|segment| segment.id == SPARE).map(|spare| spare.size);
        if let Some(odd) = listed.iter().find(|one| one.id == 0 || (one.id | one.size) >= 1 << 31) {
            return Err(foreign(odd.id));
        }
        let (markers, segments) = listed.into_iter().partition(|&segment| may_be_marker(segment));
        let found = Found { segments, markers, spare_size, ..Found::default() };
        let (spare, extents, scan) = Default::default();
        Ok(Self { mode, layout, new_store, stage: Stage::New, found, spare, extents, scan })
    }

    /// Takes the bytes of the plan before, unless that was the last.
    pub fn plan(&mut self, bytes: &[u8]) -> Plan {
        let short = |extents: &[Extent]| Plan {
            extents: extents.iter().copied().filter(|it| it.length > 0).collect(),
            is_last: false,
        };
        let marker = self.found.markers.last().copied().unwrap_or(SegmentInfo { id: 0, size: 0 });
        match &mut self.stage {
            Stage::New => {
                self.stage = Stage::Extras;
                return short(&[
                    marker.into(),
                    SegmentInfo { id: SPARE, size: self.found.spare_size.unwrap_or(0) }.into(),
                ]);
            }
            Stage::Extras => {
                let (marker_bytes, spare) = bytes.split_at_checked(marker.size as usize).unwrap_or_default();
                self.spare = spare.to_vec();
                let Found { segments, markers, marked, .. } = &mut self.found;
                if marker_bytes == MARKER {
                    *marked = Some(marker.id + 1);
                } else if segments.last().is_none_or(|last| last.id < marker.id) {
                    // No marker is written before its segment, so this is a segment whose first batch is torn.
                    segments.extend(markers.pop());
                }
                self.stage = Stage::Probing(Probe::new(segments));
            }
            Stage::Probing(probe) => probe.take(bytes),
            Stage::Reading(_) => {}
        }
        let Stage::Probing(probe) = &self.stage else { return Plan { extents: Vec::new(), is_last: true } };
        match (probe.wanted(), probe.found) {
            (Some(extents), _) => short(&extents),
            (None, last) => self.plan_reading(last),
        }
    }

    fn plan_reading(&mut self, last: Option<Header>) -> Plan {
        // The last batch may be garbled in its place and whole in the spare segment.
        let copies = spare::copies(&self.spare).filter(|&(header, home, _)| self.found.has_room_for(header, home));
        let last = copies.map(|(header, ..)| header).chain(last).max_by_key(|header| header.number);
        let first = self.found.segments.first().map_or(FIRST_SEGMENT, |segment| segment.id);
        let from = last.map_or(Position { segment: first, offset: 0 }, |last| migration::replay_from(last, first));
        self.stage = Stage::Reading(match self.mode {
            RecoveryMode::Salvage => Reading::Survey(Survey::default()),
            _ => Reading::Replay(Replay::starting_at(from)),
        });
        self.begin_reading(from);
        let extents = self.extents.iter().copied().filter(|extent| extent.length > 0).collect::<Vec<_>>();
        Plan { extents: extents.repeat(if self.mode == RecoveryMode::Salvage { 2 } else { 1 }), is_last: true }
    }

    fn begin_reading(&mut self, replay_from: Position) {
        let from = if self.mode == RecoveryMode::Open { replay_from } else { Position::default() };
        let extent_of = |&SegmentInfo { id, size }: &SegmentInfo| {
            let offset = if id == from.segment { from.offset.min(size) } else { 0 };
            (id >= from.segment).then_some(Extent { segment: id, offset, length: size - offset })
        };
        self.extents = self.found.segments.iter().filter_map(extent_of).collect();
        self.scan = Scan::default();
        self.scan.unbroken_from = replay_from;
    }

    /// Reads on in the last plan, and returns how many of the bytes it has finished with.
    pub fn read(&mut self, bytes: &[u8]) -> usize {
        let mut done = 0;
        while let Some(&Extent { segment, offset, length }) = self.extents.front() {
            let (part, is_end) =
                (&bytes[done..bytes.len().min(done + length as usize)], length as usize <= bytes.len() - done);
            self.scan.at = Position { segment, offset };
            let used = self.scan_part(part, is_end);
            done += used;
            if !is_end {
                self.extents[0] = Extent { segment, offset: offset + used as u32, length: length - used as u32 };
                break;
            }
            self.extents.pop_front();
            if self.extents.is_empty() {
                self.end_reading();
            }
        }
        done
    }

    fn scan_part(&mut self, part: &[u8], is_end: bool) -> usize {
        let Stage::Reading(reading) = &mut self.stage else { return 0 };
        let start = self.scan.at;
        let done = self.scan.read(part, is_end, reading.visitor());
        if let Some((header, at)) = self.scan.last.filter(|(_, at)| *at >= start) {
            let (batch, after) = part[(at.offset - start.offset) as usize..].split_at(header.length as usize);
            // Whatever follows it, other than zeros, proves that it was synced.
            let may_be_last = self.extents.len() <= 2 && after.first().is_none_or(|&byte| byte == 0);
            let is_needed = may_be_last && self.layout.sector_size > 0 && self.mode == RecoveryMode::Open;
            self.found.last_batch = if is_needed { batch.to_vec() } else { Vec::new() };
        }
        done
    }

    /// Reads the spare segment's copies. After a salvage's first reading it begins the second.
    fn end_reading(&mut self) {
        let spare = std::mem::take(&mut self.spare);
        for (header, home, batch) in spare::copies(&spare) {
            if self.found.has_room_for(header, home) && self.scan.rewind_for(header, home) {
                self.scan_part(batch, true);
            }
        }
        self.spare = spare;
        if let Stage::Reading(Reading::Survey(survey)) = &mut self.stage {
            let salvage = Salvage::new(std::mem::take(survey), self.layout, self.new_store);
            self.stage = Stage::Reading(Reading::Salvage(Box::new(salvage)));
            self.begin_reading(self.scan.unbroken_from);
        }
    }

    /// The next write of a salvage.
    pub fn next_salvaged(&mut self) -> Option<(Operation, Vec<u8>)> {
        let Stage::Reading(Reading::Salvage(salvage)) = &mut self.stage else { return None };
        salvage.log.changes.pop_front().map(|change| (change.operation, change.bytes))
    }

    /// Ends the reading, and says what it found. `None` if the last plan has not been asked for.
    pub fn report(&mut self) -> Option<StoreReport> {
        if matches!(self.stage, Stage::Reading(Reading::Survey(_))) {
            self.end_reading();
        }
        let Stage::Reading(reading) = &mut self.stage else { return None };
        let mut report = std::mem::take(&mut self.scan.report);
        if report.newer_version.is_some() {
            return Some(report);
        }
        let last = self.found.segments.last().map_or(FIRST_SEGMENT, |segment| segment.id);
        // Only the last segment can be torn, and a store's first batch is one sector.
        let can_be_torn = |flaw: &Flaw| match self.scan.last {
            Some(_) => flaw.segment == last,
            None => last <= FIRST_SEGMENT && flaw.length <= self.layout.sector_size.max(BATCH_HEADER as u32),
        };
        report.damage.extend(report.torn.take_if(|flaw| !can_be_torn(flaw)));
        report.damage.append(&mut reading.replay().flaws);
        let written = &reading.replay().catalog.segments.all;
        let was_written = |zeros: &Flaw| written.get(&zeros.segment).is_some_and(|it| it.size > zeros.offset);
        report.damage.extend(self.scan.old_zeros.drain(..).filter(was_written));
        if !self.extents.is_empty() {
            report.damage.push(Flaw::new(self.scan.at, 0, "the segment is shorter than its storage said"));
        }
        let is_damaged = !report.damage.is_empty();
        report.damage.extend(missing(&self.found, &self.scan, reading.replay(), is_damaged));
        report.was_clean = report.torn.is_none() && self.scan.last.is_none_or(|(header, _)| header.is_clean);

        let replay = reading.replay();
        replay.last_id = replay.last_id.max(self.scan.last_header.map_or(0, |header| header.last_id));
        let (last_id, mut counts) = (replay.last_id, BTreeMap::<RecordId, u64>::new());
        if let Reading::Salvage(salvage) = reading {
            counts = salvage.finish(!report.damage.is_empty(), last_id);
        } else {
            let catalog = &reading.replay().catalog;
            let pages = catalog.pages.values().map(|page| (page.stored.first.queue, page.stored.len));
            for (queue, count) in catalog.loose.iter().map(|(_, entry)| (entry.queue, 1)).chain(pages) {
                *counts.entry(queue).or_default() += u64::from(count);
            }
        }
        for (id, bytes) in reading.replay().catalog.definitions() {
            match definition::decode(bytes) {
                Some(StoredDefinition::Queue { .. }) => report.queues += 1,
                Some(StoredDefinition::Exchange { kind, .. }) if kind == DELAYED_EXCHANGE => {}
                _ => continue,
            }
            report.messages += counts.get(id).copied().unwrap_or(0) as f64;
        }
        Some(report)
    }

    /// What is needed to go on with the store, after a report that found no damage.
    pub fn into_opening(self) -> Option<Opening> {
        let Self { stage: Stage::Reading(Reading::Replay(replay)), found, layout, new_store, scan, .. } = self else {
            return None;
        };
        Some(Opening { layout, new_store, found, replay, last: scan.last })
    }
}

fn foreign(segment: u32) -> Flaw {
    Flaw::new(Position { segment, offset: 0 }, 0, "it cannot be a part of this journal")
}

/// The flaws in the list of segments. Other damage can hide a batch, so after that only absent segments are named.
fn missing(found: &Found, scan: &Scan, replay: &Replay, is_damaged: bool) -> Vec<Flaw> {
    let size_of = |id: u32| found.segments.binary_search_by_key(&id, |it| it.id).ok().map(|at| found.segments[at].size);
    let mut flaws = BTreeMap::new();
    let mut need = |id: u32, is_whole: bool| match size_of(id) {
        None => _ = flaws.insert(id, "the segment is missing"),
        Some(_) if !is_whole && !is_damaged => _ = flaws.insert(id, "a part of the segment is missing"),
        Some(_) => {}
    };
    match (scan.last, found.segments.last()) {
        (Some((header, _)), _) => {
            need(scan.unbroken_from.segment, scan.has_met_start);
            migration::oldest_needed(header).into_iter().for_each(|oldest| need(oldest, true));
        }
        (None, Some(last)) if last.id > FIRST_SEGMENT && !is_damaged => need(FIRST_SEGMENT, false),
        (None, _) => {}
    }
    if let Some(newest) = found.marked {
        need(newest, scan.last_header_segment >= newest);
    }
    for (&id, segment) in replay.catalog.segments.all.iter().filter(|(_, segment)| !segment.is_dead()) {
        need(id, size_of(id) >= Some(segment.size));
    }
    let is_unknown = |id: &u32| *id < replay.next_from.segment && !replay.catalog.segments.all.contains_key(id);
    let unknown = found.segments.iter().filter(|it| it.size > 0 && !is_damaged).map(|it| it.id).filter(is_unknown);
    let flaws = flaws.into_iter().map(|(segment, problem)| Flaw::new(Position { segment, offset: 0 }, 0, problem));
    flaws.chain(unknown.map(foreign)).collect()
}
