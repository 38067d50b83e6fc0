//! Removes the segments that nothing needs any more.

use super::operation::{Operation, SegmentInfo};
use super::reads::Reads;
use super::writer::Writer;
use std::collections::VecDeque;

/// While more segments than this wait to be removed, clients are slowed so that removals gain on them.
const LONGEST_LINE: usize = 32;
/// One more than a new segment brings, with its marker.
const REMOVALS_FOR_A_SEGMENT: u8 = 3;

#[derive(Default)]
pub(super) struct Removals {
    /// Each with the batch that must be durable first. That has the acks and the copies which made the segment dead.
    doomed: VecDeque<(u32, u64)>,
    is_removing: bool,
    /// How many more must end before clients go on, if the line is long.
    owed: u8,
    /// Backups in progress, during which no segment is removed.
    pins: u32,
}

impl Removals {
    /// Lines up the dead segments that no opening would replay. True if there are any.
    pub fn review(&mut self, Writer { catalog, log, .. }: &mut Writer) -> bool {
        let before = self.doomed.len();
        for (&id, segment) in catalog.segments.all.range_mut(..log.header.replay_from.segment) {
            if segment.is_dead() && !std::mem::replace(&mut segment.is_doomed, true) {
                self.doomed.push_back((id, log.batch.number));
            }
        }
        self.doomed.len() > before
    }

    pub fn start(&mut self, writer: &Writer, reads: &Reads) -> Option<Operation> {
        let &(segment, batch) = self.doomed.front().filter(|_| !self.is_removing && self.pins == 0)?;
        self.is_removing = batch <= writer.log.durable() && !reads.uses(segment);
        self.is_removing.then_some(Operation::Remove { segment })
    }

    pub fn finish(&mut self, writer: &mut Writer) {
        if std::mem::take(&mut self.is_removing)
            && let Some((segment, _)) = self.doomed.pop_front()
        {
            writer.catalog.segments.all.remove(&segment);
            self.owed = self.owed.saturating_sub(1);
        }
    }

    pub fn count_new_segment(&mut self) {
        self.owed = REMOVALS_FOR_A_SEGMENT;
    }

    /// Whether clients must wait for it. A removal, or a read that delays it, will then bring another turn.
    #[inline]
    pub fn holds_up_clients(&self, durable: u64) -> bool {
        self.owed > 0 && self.doomed.get(LONGEST_LINE).is_some_and(|&(_, batch)| batch <= durable)
    }

    pub fn is_pinned(&self) -> bool {
        self.pins > 0
    }

    /// Returns the segments that a backup must copy, and removes none until [`unpin`](Self::unpin).
    pub fn pin(&mut self, Writer { catalog, log, .. }: &Writer) -> Vec<SegmentInfo> {
        self.pins += 1;
        let (end, mut sizes) = (log.durable_end(), catalog.segments.all.clone());
        sizes.entry(end.segment).and_modify(|segment| segment.size = end.offset);
        for (id, _) in self.doomed.iter().take_while(|(_, batch)| *batch <= log.durable()) {
            sizes.remove(id);
        }
        let durable = sizes.range(..=end.segment).map(|(&id, segment)| SegmentInfo { id, size: segment.size });
        durable.filter(|segment| segment.size > 0).collect()
    }

    pub fn unpin(&mut self) {
        self.pins = self.pins.saturating_sub(1);
    }
}
