//! Finds the last batch header by reading backwards, since that says where the replay starts.

use super::format::{BATCH_HEADER, BATCH_STEP, Header, Position};
use super::operation::{Extent, SegmentInfo};

/// The last batch is short unless the broker was busy, or the storage keeps zeros after it.
const FIRST_WINDOW: u32 = 32 << 10;
const WINDOW: u32 = 1 << 20;

pub(super) struct Probe {
    /// The last is being searched.
    segments: Vec<SegmentInfo>,
    /// The headers that start here or later in it have been looked for.
    searched_from: Option<u32>,
    pub found: Option<Header>,
}

impl Probe {
    pub fn new(segments: &[SegmentInfo]) -> Self {
        let segments = segments.iter().copied().filter(|segment| segment.size as usize >= BATCH_HEADER).collect();
        Self { segments, searched_from: None, found: None }
    }

    /// The segment's first header, and the stretch to search. `None` once it has ended.
    pub fn wanted(&self) -> Option<[Extent; 2]> {
        let &SegmentInfo { id: segment, size } = self.segments.last().filter(|_| self.found.is_none())?;
        let (before, window) = self.searched_from.map_or((size, FIRST_WINDOW), |from| (from, WINDOW));
        let offset = before.saturating_sub(window) & !(BATCH_STEP as u32 - 1);
        let length = size.min(before + BATCH_HEADER as u32) - offset;
        Some([Extent { segment, offset: 0, length: BATCH_HEADER as u32 }, Extent { segment, offset, length }])
    }

    /// Takes the bytes that it [wanted](Self::wanted). A message's body can hold what looks like a header, but its
    /// publisher cannot know the store's id.
    pub fn take(&mut self, bytes: &[u8]) {
        let Some([_, Extent { segment, offset, .. }]) = self.wanted() else { return };
        let Some(first) = Header::decode(bytes, Position { segment, offset: 0 }) else {
            self.segments.pop();
            self.searched_from = None;
            return;
        };
        let (window, start) = (&bytes[BATCH_HEADER..], Position { segment, offset });
        let headers =
            (0..window.len()).step_by(BATCH_STEP).rev().filter_map(|at| Header::decode(&window[at..], start.plus(at)));
        self.found = headers.chain((offset == 0).then_some(first)).find(|header| header.store == first.store);
        self.searched_from = Some(offset);
    }
}
