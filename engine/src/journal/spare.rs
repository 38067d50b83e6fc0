//! The spare segment, which holds a copy of the last batch while opening writes that batch again in place.
//!
//! Copies are only ever appended. After a killed opening, nothing shows whether it is the copy or the original that has
//! yet to reach the disk, so neither may be overwritten until a new copy has been synced.

use super::format::{BATCH_STEP, Header, Position};
use super::log::Change;
use super::operation::Layout;
use super::scan;

/// The highest number there is.
pub(super) const SPARE: u32 = u32::MAX;

/// Adds a copy of the batch that belongs at `home` to a spare segment of this size.
pub(super) fn append(batch: &[u8], home: Position, size: u32, layout: Layout) -> Change {
    let mut bytes = [&home.segment.to_le_bytes(), &home.offset.to_le_bytes(), batch].concat();
    bytes.resize(bytes.len().next_multiple_of(layout.alignment() as usize), 0);
    Change::write(Position { segment: SPARE, offset: size.next_multiple_of(layout.alignment()) }, bytes)
}

/// The whole copies, and where each belongs. A batch's checksums vouch for its position too.
pub(super) fn copies(spare: &[u8]) -> impl Iterator<Item = (Header, Position, &[u8])> {
    (0..spare.len()).step_by(BATCH_STEP).filter_map(|start| {
        let (segment, rest) = spare[start..].split_first_chunk()?;
        let (offset, rest) = rest.split_first_chunk()?;
        let home = Position { segment: u32::from_le_bytes(*segment), offset: u32::from_le_bytes(*offset) };
        let header = Header::decode(rest, home).filter(|_| home.offset < 1 << 31)?;
        let batch = rest.get(..header.length as usize)?;
        scan::problem_of(batch, header, home).is_none().then_some((header, home, batch))
    })
}
