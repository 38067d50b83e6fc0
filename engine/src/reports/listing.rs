//! A list of a queue's messages. It shows one moment, also if some of its messages have to be read from disk.

use super::describe;
use super::types::{DeliveryReport, MessageReport, PeekRequest};
use indexmap::IndexMap;
use leveret_core::{Micros, RecordId, WaitingInfo};
use rustc_hash::FxBuildHasher;

#[derive(Default)]
pub(crate) struct Listing {
    now: Micros,
    /// A peek that has not begun, because its queue's pages are being read.
    pub postponed: Option<PeekRequest>,
    /// One that is missing at the end is damaged.
    reports: Vec<Option<MessageReport>>,
    /// What is known of each message that is being read, with its place in the list.
    unread: IndexMap<RecordId, (usize, WaitingInfo<'static>, Option<DeliveryReport>), FxBuildHasher>,
}

impl Listing {
    /// A list ends once its bodies take this many bytes.
    pub const MOST_BYTES: u64 = 256 << 20;

    pub fn of(messages: &mut dyn Iterator<Item = (WaitingInfo, Option<DeliveryReport>)>, now: Micros) -> Self {
        let (mut listing, mut bytes) = (Self { now, ..Self::default() }, 0);
        while bytes < Self::MOST_BYTES
            && let Some((info, delivery)) = messages.next()
        {
            bytes += u64::from(info.size);
            if let (None, Some(info)) = (info.message, info.with_stored(None)) {
                listing.unread.insert(info.id, (listing.reports.len(), info, delivery.clone()));
            }
            listing.reports.push(describe::message(info, delivery, now));
        }
        listing
    }

    pub fn unread(&self) -> impl Iterator<Item = RecordId> {
        self.unread.keys().copied()
    }

    /// Takes a message that has been read, or `None` for one that is damaged.
    pub fn fill(&mut self, id: RecordId, stored: Option<&[u8]>) {
        if let Some((place, info, delivery)) = self.unread.swap_remove(&id) {
            self.reports[place] = info.with_stored(stored).and_then(|info| describe::message(info, delivery, self.now));
        }
    }

    /// The list, once all of it has been read.
    pub fn take(&mut self) -> Option<Vec<MessageReport>> {
        (self.unread.is_empty() && self.postponed.is_none())
            .then(|| std::mem::take(&mut self.reports).into_iter().flatten().collect())
    }
}
