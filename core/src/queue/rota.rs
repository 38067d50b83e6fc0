//! Whose turn it is among a queue's consumers.

use crate::consume::{Consumer, ConsumerId};
use crate::sorted::SortedSet;
use std::cmp::Reverse;
use std::collections::VecDeque;

/// A place in the line: by priority, then by a tie-break that only quorum queues use, then by arrival.
pub(crate) type Rank = (Reverse<i64>, Reverse<u32>, u64);

#[derive(Default)]
pub(crate) struct Rota {
    /// The consumers that are not known to be full, sorted. They nearly always leave at the front and join at the back.
    pub line: VecDeque<(Rank, ConsumerId)>,
    /// Every consumer, with the cancelled ones and the `get`s that still hold messages.
    pub attached: SortedSet<ConsumerId>,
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
            match self.line.back() {
                Some(last) if last.0 > rank => {
                    self.line.insert(self.line.partition_point(|other| other.0 < rank), (rank, id))
                }
                _ => self.line.push_back((rank, id)),
            }
        }
    }

    #[inline]
    pub fn leave(&mut self, consumer: &mut Consumer) {
        match consumer.rank.take() {
            Some(rank) if self.line[0].0.2 == rank.2 => _ = self.line.pop_front(),
            Some(rank) => _ = self.line.remove(self.line.partition_point(|other| other.0 < rank)),
            None => {}
        }
    }

    #[inline]
    pub fn first(&self) -> Option<ConsumerId> {
        self.line.front().map(|first| first.1)
    }
}
