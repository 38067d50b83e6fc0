//! The segments in storage, and how much of each is still needed.

use super::format::{Place, Position};
use std::collections::BTreeMap;

/// The ways in which a record can be needed.
#[derive(Clone, Copy)]
pub(super) enum Live {
    /// A later run needs it.
    Stored,
    /// The same, for a message with several entries. It counts once for each.
    Shared,
    /// Only this run needs it.
    Spilled,
}

/// So many bytes of a segment are needed.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub segment: u32,
    pub bytes: u32,
    pub kind: Live,
}

impl Claim {
    pub fn whole(Place { at, size }: Place, is_stored: bool) -> Self {
        Self { segment: at.segment, bytes: size, kind: if is_stored { Live::Stored } else { Live::Spilled } }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Segment {
    /// The bytes that have been sealed.
    pub size: u32,
    /// The sums of its claims, indexed by [`Live`].
    pub claimed: [u64; 3],
    /// The bytes of all its messages with several entries, live or not. No more than this can be live of those.
    pub shared_size: u32,
    /// What was not live in it when the cleaner wrote it. Another copy would gain none of that.
    pub overhead: u32,
    /// How often the cleaner has failed to empty it.
    pub failures: u8,
    /// It is in line to be removed.
    pub is_doomed: bool,
    /// Damage in it has been reported.
    pub is_damaged: bool,
}

impl Segment {
    #[inline]
    pub fn is_dead(&self) -> bool {
        self.claimed == [0; 3]
    }

    /// No more than this must be copied to free it.
    pub fn live(&self) -> u64 {
        let [stored, shared, spilled] = self.claimed;
        stored.saturating_add(shared.min(self.shared_size.into())).saturating_add(spilled).min(self.size.into())
    }

    pub fn garbage(&self) -> u64 {
        u64::from(self.size).saturating_sub(self.live() + u64::from(self.overhead))
    }
}

#[derive(Default)]
pub(super) struct Segments {
    pub all: BTreeMap<u32, Segment>,
    /// The bytes that have been written or released since someone last set it to 0.
    pub turnover: u64,
    /// The lowest segment that has died since someone last took it.
    pub died: Option<u32>,
}

impl Segments {
    #[inline]
    pub fn retain(&mut self, Claim { segment, bytes, kind }: Claim) {
        let sum = &mut self.all.entry(segment).or_default().claimed[kind as usize];
        *sum = sum.saturating_add(bytes.into());
    }

    #[inline]
    pub fn release(&mut self, Claim { segment: id, bytes, kind }: Claim) {
        let Some(segment) = self.all.get_mut(&id) else { return };
        segment.claimed[kind as usize] = segment.claimed[kind as usize].saturating_sub(bytes.into());
        self.turnover += u64::from(bytes);
        if segment.is_dead() {
            self.died = Some(self.died.unwrap_or(u32::MAX).min(id));
        }
    }

    /// A message has been written, with room for so many entries.
    #[inline]
    pub fn count_message(&mut self, Place { at, size }: Place, entries: usize) {
        if entries > 1 {
            let segment = self.all.entry(at.segment).or_default();
            segment.shared_size = segment.shared_size.saturating_add(size);
        }
    }

    /// A segment now reaches this far.
    pub fn extend_to(&mut self, end: Position) -> &mut Segment {
        let segment = self.all.entry(end.segment).or_default();
        self.turnover += u64::from(end.offset.saturating_sub(segment.size));
        segment.size = end.offset;
        segment
    }

    pub fn contains(&self, place: Place) -> bool {
        self.all.get(&place.at.segment).is_some_and(|segment| place.end() <= segment.size.into())
    }
}
