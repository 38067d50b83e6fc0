//! What a storage says of itself, and what it is asked to do.

use super::format::BATCH_STEP;
use serde::{Deserialize, Serialize};

/// How a storage wants the journal cut. Sizes are in bytes.
#[derive(Debug, Clone, Copy, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    /// A batch starts a new segment once the last has this size.
    pub segment_size: u32,
    /// The unit that a crash can tear, a power of two. 0 if a write is all or nothing.
    pub sector_size: u32,
    /// Publishers are blocked when fewer bytes than this are free. Below half of it, their messages are refused.
    pub reserve: u32,
}

impl Layout {
    pub(super) fn alignment(self) -> u32 {
        self.sector_size.next_power_of_two().max(BATCH_STEP as u32)
    }
}

/// A segment in storage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct SegmentInfo {
    /// Segments are numbered from 1, with gaps. The highest number of all is the spare segment's.
    pub id: u32,
    /// Its length in bytes.
    pub size: u32,
}

/// Something for the host's storage to do. All but a read must be durable before the host reports them done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    /// Write the [output](crate::Engine::output) of [`STORAGE`](crate::STORAGE), creating the segment if need be.
    Write { segment: u32, offset: u32, length: u32 },
    /// Give these bytes to [`STORAGE`](crate::STORAGE) as [input](crate::Engine::input), just before reporting.
    Read { ticket: u32, segment: u32, offset: u32, length: u32 },
    /// Cut the segment to this size.
    Truncate { segment: u32, size: u32 },
    /// Delete the segment.
    Remove { segment: u32 },
}

/// An operation as the bindings pass it: its kind, its segment, an offset or a size, a length and a ticket.
impl From<Operation> for [u32; 5] {
    fn from(operation: Operation) -> Self {
        match operation {
            Operation::Write { segment, offset, length } => [0, segment, offset, length, 0],
            Operation::Read { ticket, segment, offset, length } => [1, segment, offset, length, ticket],
            Operation::Truncate { segment, size } => [2, segment, size, 0, 0],
            Operation::Remove { segment } => [3, segment, 0, 0, 0],
        }
    }
}

impl From<[u32; 5]> for Operation {
    fn from([kind, segment, offset, length, ticket]: [u32; 5]) -> Self {
        match kind {
            0 => Self::Write { segment, offset, length },
            1 => Self::Read { ticket, segment, offset, length },
            2 => Self::Truncate { segment, size: offset },
            _ => Self::Remove { segment },
        }
    }
}

/// A stretch of a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[allow(missing_docs)]
pub struct Extent {
    pub segment: u32,
    pub offset: u32,
    pub length: u32,
}

impl From<SegmentInfo> for Extent {
    fn from(SegmentInfo { id, size }: SegmentInfo) -> Self {
        Self { segment: id, offset: 0, length: size }
    }
}
