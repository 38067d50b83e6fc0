//! Whose turn it is among a queue's consumers.

use crate::consume::{Consumer, ConsumerId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A place in the line: by priority, then by a tie-break that only quorum queues use, then by arrival.
pub(crate) type Rank = (Reverse<i64>, Reverse<u32>, u64);

#[derive(Default)]
pub(crate) struct Rota {
    /// The consumers that are not known to be full.
    pub line: BTreeMap<Rank, ConsumerId>,
    /// Every consumer, with the cancelled ones and the `get`s that still hold messages.
    pub attached: BTreeSet<ConsumerId>,
    /// How many of those are subscribed.
    pub subscribed: u32,
    /// The single active consumer, or the exclusive one.
    pub holder: Option<ConsumerId>,
    /// The single active consumer gets nothing more, so that a higher priority can take over once it has settled.
    pub holder_is_yielding: bool,
    tickets: u64,
}

impl Rota {
    /// Puts a consumer at the back of its priority, unless it is in the line.
    #[inline]
    pub fn join(&mut self, id: ConsumerId, consumer: &mut Consumer) {
        if consumer.rank.is_none() {
            self.tickets += 1;
            let settings = &consumer.definition.settings;
            let tie_break =
                if settings.single_active && consumer.definition.is_quorum() { consumer.prefetch } else { 0 };
            let rank = (Reverse(consumer.priority), Reverse(tie_break), self.tickets);
            consumer.rank = Some(rank);
            self.line.insert(rank, id);
        }
    }

    #[inline]
    pub fn leave(&mut self, consumer: &mut Consumer) {
        if let Some(rank) = consumer.rank.take() {
            self.line.remove(&rank);
        }
    }

    #[inline]
    pub fn first(&self) -> Option<ConsumerId> {
        self.line.first_key_value().map(|(_, &id)| id)
    }
}
