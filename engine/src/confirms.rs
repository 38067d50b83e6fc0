//! Publisher confirms that have not been sent yet, joined into runs.

use leveret_codec::Method;
use leveret_codec::method::{BasicAck, BasicNack};
use leveret_core::Confirm;
use std::collections::VecDeque;

struct Run {
    last: Confirm,
    multiple: bool,
}

#[derive(Default)]
pub(crate) struct Confirms(VecDeque<Run>);

impl Confirms {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, confirm: Confirm) {
        match self.0.back_mut() {
            Some(run) if run.last.accepted == confirm.accepted => *run = Run { last: confirm, multiple: true },
            _ => self.0.push_back(Run { last: confirm, multiple: false }),
        }
    }

    pub fn pop(&mut self) -> Option<Method<'static>> {
        let Run { last: Confirm { sequence: delivery_tag, accepted }, multiple } = self.0.pop_front()?;
        Some(match accepted {
            true => BasicAck { delivery_tag, multiple }.into(),
            false => BasicNack { delivery_tag, multiple, requeue: false }.into(),
        })
    }
}
