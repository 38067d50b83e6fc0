//! Walks stored bytes, finding the whole batches and the flaws between them.

use super::format::{BATCH_HEADER, BATCH_STEP, Framed, Header, Place, Position, Record, VERSION};
use serde::Serialize;

/// A stretch of the journal that is not what was written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[error("segment {segment}, offset {offset}: {problem}")]
pub struct Flaw {
    /// The `id` of the segment that it is in.
    pub segment: u32,
    /// Bytes from that segment's start.
    pub offset: u32,
    /// In bytes, or 0 if that is not known.
    pub length: u32,
    /// What is wrong there, in words.
    pub problem: String,
}

impl Flaw {
    pub(super) fn new(at: Position, length: usize, problem: impl Into<String>) -> Self {
        Self { segment: at.segment, offset: at.offset, length: length as u32, problem: problem.into() }
    }
}

/// What reading a whole journal found.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct StoreReport {
    /// Whether the last broker closed it, or it is new. If not, its messages come back marked as redelivered.
    pub was_clean: bool,
    /// Durable queues.
    pub queues: u32,
    /// Stored messages, counted once for each queue.
    pub messages: f64,
    /// A last write that is not whole, as a crash leaves it. Opening cuts it off.
    pub torn: Option<Flaw>,
    /// Flaws in what had been synced. With any, the journal does not open.
    pub damage: Vec<Flaw>,
    /// Why each of the bindings and settings that an opening has had to leave out cannot exist.
    pub skipped: Option<Vec<String>>,
    /// The format version, if it is newer than this engine's. Then nothing else has been read.
    pub newer_version: Option<u16>,
}

/// Receives the records that a scan finds, in order.
pub(super) trait Visitor {
    /// Whether it wants the whole records of a batch that is not whole.
    fn takes_remnants(&self) -> bool;
    fn record(&mut self, record: Record, place: Place, is_remnant: bool);
    /// The records since the last call were those of this whole batch.
    fn batch_end(&mut self, header: Header, start: Position);
}

#[derive(Default)]
pub(super) struct Scan {
    pub report: StoreReport,
    /// Where the unread bytes start.
    pub at: Position,
    /// The last whole batch and where it starts.
    pub last: Option<(Header, Position)>,
    /// The last header of any batch, whole or not, and its segment.
    pub last_header: Option<Header>,
    pub last_header_segment: u32,
    /// Segments before this may have been removed. It is where the replay starts.
    pub unbroken_from: Position,
    pub has_met_start: bool,
    /// The zeros at the ends of segments before that. No gap in the batches' numbers would show that they were a batch.
    pub old_zeros: Vec<Flaw>,
    /// Whether any flaw has been found since that header.
    has_gap: bool,
}

impl Scan {
    /// Reads as far as it can, and returns how many bytes that was. With `is_end` it reads them all.
    pub fn read(&mut self, bytes: &[u8], is_end: bool, visitor: &mut dyn Visitor) -> usize {
        let mut done = 0;
        while done < bytes.len() && self.report.newer_version.is_none() {
            let Some(length) = self.read_next(&bytes[done..], is_end, visitor) else { return done };
            self.at = self.at.plus(length);
            done += length;
        }
        bytes.len()
    }

    /// Goes back to read a copy in the place of the last batch, and forgets the flaws there. False if that batch was
    /// whole, or is not the last.
    pub fn rewind_for(&mut self, copy: Header, home: Position) -> bool {
        let is_wanted = self.last.is_none_or(|(whole, _)| whole.number < copy.number)
            && self.last_header.is_none_or(|last| last.store == copy.store && last.number <= copy.number);
        if is_wanted {
            let is_mended = |flaw: &Flaw| flaw.segment == home.segment && flaw.offset == home.offset;
            self.report.torn.take_if(|flaw| is_mended(flaw));
            self.report.damage.pop_if(|flaw| is_mended(flaw));
            self.has_gap |= self.last_header.is_some_and(|last| last.number == copy.number);
            self.at = home;
        }
        is_wanted
    }

    fn header_at(&self, bytes: &[u8], offset: usize) -> Option<Header> {
        let header = Header::decode(&bytes[offset..], self.at.plus(offset))?;
        self.last_header.is_none_or(|last| last.store == header.store).then_some(header)
    }

    fn read_next(&mut self, bytes: &[u8], is_end: bool, visitor: &mut dyn Visitor) -> Option<usize> {
        let newer = Header::version(bytes).filter(|&version| version > VERSION);
        if newer.is_some() && Header::is_intact(bytes, self.at) {
            self.report.newer_version = newer;
            return Some(bytes.len());
        }
        let Some(header) = self.header_at(bytes, 0) else {
            return is_end.then(|| self.skip_to_next_header(bytes, visitor));
        };
        if bytes.len() < header.length as usize && !is_end {
            return None;
        }
        // This batch was begun only after the last one had been synced.
        self.report.damage.extend(self.report.torn.take());
        let may_skip = self.has_gap || (self.at.offset == 0 && self.at <= self.unbroken_from);
        if let Some(last) = self.last_header.filter(|last| header.number != last.number + 1 && !may_skip) {
            let problem =
                format!("batch {} follows batch {}, so a part of the journal is missing", header.number, last.number);
            self.report.damage.push(Flaw::new(self.at, 0, problem));
        }
        (self.last_header, self.last_header_segment, self.has_gap) = (Some(header), self.at.segment, false);

        let batch = &bytes[..bytes.len().min(header.length as usize)];
        let records = &batch[BATCH_HEADER..batch.len().min(header.records().end)];
        let start = self.at.plus(BATCH_HEADER);
        if let Some(problem) = problem_of(batch, header, self.at) {
            self.note(Flaw::new(self.at, batch.len(), problem));
            pick_remnants(records, start, visitor);
        } else {
            walk(records, start).for_each(|(framed, at)| visit(framed, at, false, visitor));
            visitor.batch_end(header, self.at);
            self.has_met_start |= self.at == self.unbroken_from;
            self.last = Some((header, self.at));
        }
        Some(batch.len())
    }

    fn skip_to_next_header(&mut self, bytes: &[u8], visitor: &mut dyn Visitor) -> usize {
        let next = (0..bytes.len()).step_by(BATCH_STEP).find(|&offset| self.header_at(bytes, offset).is_some());
        let skipped = &bytes[..next.unwrap_or(bytes.len())];
        // Storage may keep zeros ready past the end of a segment.
        if next.is_some() || !is_zeros(skipped) {
            self.note(Flaw::new(self.at, skipped.len(), "there is no valid batch header"));
            // A newer format may have changed the checksum too, and a cut would destroy it.
            if let Some(version) = Header::version(bytes).filter(|&version| version > VERSION) {
                let problem = format!("a batch header has format version {version}, and may be from a newer Leveret");
                self.report.damage.extend(self.report.torn.take().map(|flaw| Flaw { problem, ..flaw }));
            }
            self.has_gap = true;
            pick_remnants(skipped, self.at, visitor);
        } else if self.at.segment < self.unbroken_from.segment {
            self.old_zeros.push(Flaw::new(self.at, skipped.len(), "there are zeros in place of a batch"));
        }
        skipped.len()
    }

    /// A flaw is taken for a tear until something after it shows otherwise. A crash tears one batch only.
    fn note(&mut self, flaw: Flaw) {
        self.report.damage.extend(self.report.torn.replace(flaw));
    }
}

/// What keeps the batch with this header from being whole.
pub(super) fn problem_of(batch: &[u8], header: Header, at: Position) -> Option<String> {
    if batch.len() < header.length as usize {
        return Some(format!("batch {} is cut short", header.number));
    }
    let start = at.plus(BATCH_HEADER);
    let whole: usize =
        walk(&batch[header.records()], start).take_while(is_whole).map(|(framed, _)| framed.size()).sum();
    if whole < header.records_length as usize {
        return Some(format!("the record at offset {} does not match its checksum", start.plus(whole).offset));
    }
    (!is_zeros(&batch[header.records().end..])).then(|| format!("the padding of batch {} is not zeros", header.number))
}

fn is_zeros(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |all, byte| all | byte) == 0
}

fn walk(mut records: &[u8], mut at: Position) -> impl Iterator<Item = (Framed<'_>, Position)> {
    std::iter::from_fn(move || {
        let (framed, start) = (Framed::at_start_of(records)?, at);
        (records, at) = (&records[framed.size()..], at.plus(framed.size()));
        Some((framed, start))
    })
}

#[inline]
fn is_whole(&(framed, at): &(Framed, Position)) -> bool {
    framed.parse().is_some() && framed.is_intact(at)
}

/// Finds whole records among broken bytes. The checksums that it may try are limited, since each can be long.
fn pick_remnants(bytes: &[u8], start: Position, visitor: &mut dyn Visitor) {
    if !visitor.takes_remnants() {
        return;
    }
    let (mut offset, mut effort) = (0, 64 * bytes.len() as u64);
    while offset < bytes.len() {
        let (at, mut step) = (start.plus(offset), 1);
        let framed = Framed::at_start_of(&bytes[offset..]).filter(|framed| framed.parse().is_some());
        if let Some(framed) = framed.filter(|framed| framed.size() as u64 <= effort) {
            if framed.is_intact(at) {
                visit(framed, at, true, visitor);
                step = framed.size();
            } else if walk(&bytes[offset + framed.size()..], at.plus(framed.size()))
                .next()
                .is_some_and(|next| is_whole(&next))
            {
                step = framed.size();
            } else {
                effort -= framed.size() as u64;
            }
        }
        offset += step;
    }
}

#[inline]
fn visit(framed: Framed, at: Position, is_remnant: bool, visitor: &mut dyn Visitor) {
    if let Some(record) = framed.parse() {
        visitor.record(record, Place { at, size: framed.size() as u32 }, is_remnant);
    }
}
