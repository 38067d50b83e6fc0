//! The marker, which says which segment is the newest. Without it, the loss of that segment would look like a crash
//! just before it was begun.
//!
//! Batches go to segments with even numbers. The marker is a tiny segment with the odd number before the newest.

use super::format::BATCH_HEADER;
use super::operation::SegmentInfo;

pub(super) const MARKER: [u8; 8] = *b"LEVERET\n";
pub(super) const FIRST_SEGMENT: u32 = 2;

/// Leaves a number free for the marker.
pub(super) fn segment_after(segment: u32) -> u32 {
    (segment + 2).next_multiple_of(2)
}

/// A segment that holds a whole batch is longer.
pub(super) fn may_be_marker(segment: SegmentInfo) -> bool {
    segment.id % 2 == 1 && (segment.size as usize) < BATCH_HEADER
}
