//! Publisher confirms that have not been sent yet, joined into runs.

use leveret_codec::Method;
use leveret_codec::method::{BasicAck, BasicNack};
use std::collections::VecDeque;

struct Run {
    last: u64,
    multiple: bool,
    accepted: bool,
    /// The batch that must be durable first, or 0.
    batch: u64,
}

#[derive(Default)]
pub(crate) struct Confirms(VecDeque<Run>);

impl Confirms {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn push(&mut self, last: u64, accepted: bool, batch: u64) {
        match self.0.back_mut() {
            Some(run) if run.accepted == accepted && run.batch >= batch => (run.last, run.multiple) = (last, true),
            _ => self.0.push_back(Run { last, multiple: false, accepted, batch }),
        }
    }

    /// The batch that the last of them waits for.
    pub fn last_batch(&self) -> u64 {
        self.0.iter().map(|run| run.batch).max().unwrap_or(0)
    }

    pub fn has_nack(&self) -> bool {
        self.0.iter().any(|run| !run.accepted)
    }

    /// Turns those that wait for a batch after `durable` into nacks, or all of them with `None`.
    pub fn fail_after(&mut self, durable: Option<u64>) {
        for run in &mut self.0 {
            (run.accepted, run.batch) = (run.accepted && Some(run.batch) <= durable, 0);
        }
    }

    pub fn pop(&mut self, durable: u64) -> Option<Method<'static>> {
        self.0.front().filter(|run| run.batch <= durable)?;
        let Run { last: delivery_tag, multiple, accepted, .. } = self.0.pop_front()?;
        Some(match accepted {
            true => BasicAck { delivery_tag, multiple }.into(),
            false => BasicNack { delivery_tag, multiple, requeue: true }.into(),
        })
    }
}
