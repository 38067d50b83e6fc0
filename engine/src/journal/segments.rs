//! The segments in storage, and how much of each is still needed.

use super::format::{Place, Position};
use std::collections::BTreeMap;

/// A message that several entries share counts once for each of them, so these sums are upper bounds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Segment {
    /// The bytes that have been sealed.
    pub size: u32,
    /// The bytes of its records that a later run needs.
    pub stored: u64,
    /// The bytes that only this run needs.
    pub spilled: u64,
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
        self.stored == 0 && self.spilled == 0
    }

    /// No more than this must be copied to free it.
    pub fn live(&self) -> u64 {
        self.stored.saturating_add(self.spilled).min(self.size.into())
    }

    pub fn garbage(&self) -> u64 {
        u64::from(self.size).saturating_sub(self.live() + u64::from(self.overhead))
    }

    #[inline]
    fn count(&mut self, is_stored: bool) -> &mut u64 {
        if is_stored { &mut self.stored } else { &mut self.spilled }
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
    pub fn retain(&mut self, place: Place, is_stored: bool) {
        let count = self.all.entry(place.at.segment).or_default().count(is_stored);
        *count = count.saturating_add(place.size.into());
    }

    #[inline]
    pub fn release(&mut self, place: Place, is_stored: bool) {
        let Some(segment) = self.all.get_mut(&place.at.segment) else { return };
        let count = segment.count(is_stored);
        *count = count.saturating_sub(place.size.into());
        self.turnover += u64::from(place.size);
        if segment.is_dead() {
            self.died = Some(self.died.unwrap_or(u32::MAX).min(place.at.segment));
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
