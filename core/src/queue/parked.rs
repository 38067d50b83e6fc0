//! Dead letters that an `at-least-once` queue keeps, and tries again, until their exchange can take them.

use super::{Queue, Queues};
use crate::context::Context;
use crate::events::Reason;
use crate::ids::QueueId;
use crate::schedule::{Deadline, Schedule, Timer};
use crate::store::{Entry, QueuedMessage};
use crate::time::{Micros, NEVER};
use crate::unrouted::DeadLetter;
use std::collections::VecDeque;

/// The waits between tries double from the first to the longest.
const FIRST_RETRY: Micros = 1_000_000;
const LONGEST_RETRY: Micros = 180_000_000;
const EARLY_RETRIES: u32 = 4;

#[derive(Default)]
pub(super) struct Parked {
    letters: VecDeque<(QueuedMessage, Reason)>,
    bytes: u64,
    retry: Deadline,
    retries: u32,
    /// How many of the first letters the try that is under way has yet to send.
    untried: usize,
}

impl Parked {
    #[inline]
    pub fn len(&self) -> usize {
        self.letters.len()
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn retry(&self) -> Deadline {
        self.retry
    }

    fn set_retry(&mut self, queue: QueueId, at: Micros, schedule: &mut Schedule) {
        schedule.set(Timer::Retry { queue, is_early: self.retries < EARLY_RETRIES }, &mut self.retry, at);
    }

    fn plan_retry(&mut self, queue: QueueId, cx: &mut Context) {
        let wait = (FIRST_RETRY << self.retries.min(8)).min(LONGEST_RETRY);
        self.set_retry(queue, self.retry.at().min(cx.now.monotonic + wait), cx.schedule);
    }

    pub fn clear(&mut self, queue: QueueId, schedule: &mut Schedule) -> impl Iterator<Item = Entry> + use<> {
        self.set_retry(queue, NEVER, schedule);
        std::mem::take(self).letters.into_iter().map(|(queued, _)| queued.entry)
    }
}

impl Queue {
    pub fn parked(&self) -> impl ExactSizeIterator<Item = (QueuedMessage, Reason)> {
        self.parked.letters.iter().copied()
    }
}

impl Queues {
    pub fn park(&mut self, id: QueueId, mut queued: QueuedMessage, reason: Reason, cx: &mut Context) {
        cx.budget.spend(0);
        let queue = &mut self.queues[id];
        cx.store.unload_if_short(&mut queued.entry, queue.container().account, cx.out);
        queue.parked.letters.push_back((queued, reason));
        queue.parked.bytes += u64::from(cx.store.body_size(&queued.entry));
        queue.parked.plan_retry(id, cx);
        self.enforce_limits(id, cx);
    }

    /// One of the queue's dead letters has arrived, so the next failure starts again with the shortest wait.
    pub fn reset_retries(&mut self, id: QueueId) {
        let parked = &mut self.queues[id].parked;
        if !parked.retry.is_set() {
            parked.retries = 0;
        }
    }

    /// Sends the parked dead letters out again. The timer stays due until the last of them has gone.
    pub fn retry_parked(&mut self, id: QueueId, cx: &mut Context) {
        let parked = &mut self.queues[id].parked;
        if parked.untried == 0 {
            parked.untried = parked.letters.len();
        }
        loop {
            let queue = &mut self.queues[id];
            let (queued, reason) = queue.parked.letters.pop_front().expect("a timer only for parked dead letters");
            queue.parked.bytes -= u64::from(cx.store.body_size(&queued.entry));
            queue.parked.untried -= 1;
            let (source, is_last) = (queue.container().clone(), queue.parked.untried == 0);
            self.evict(id, DeadLetter { queued, reason, died_at: cx.now.monotonic, source }, cx);
            cx.budget.spend(0);
            if is_last {
                break;
            } else if cx.budget.is_spent() {
                return;
            }
        }
        let parked = &mut self.queues[id].parked;
        parked.set_retry(id, NEVER, cx.schedule);
        parked.retries += 1;
        if !parked.letters.is_empty() {
            parked.plan_retry(id, cx);
        }
        self.enforce_limits(id, cx);
    }
}
