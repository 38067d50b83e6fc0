//! Everything that the broker does to the world.

mod client;
mod facts;
mod reports;

pub use client::{Address, Confirm, Envelope, Event};
pub use facts::{Durable, Expiry, Fact, PagedEntry, StoredDefinition, StoredEntry, StoredPage};
pub use reports::{DeadLetterFailure, Dropped, Hint, LifeEvent, Mistake, Reason, Step};

use crate::ids::RecordId;
use leveret_codec::{Content, Method};
use std::num::NonZeroU64;

pub(crate) type Out<'a> = &'a mut dyn Effects;

/// Why a message is dropped, and why dead-lettering did not save it.
pub(crate) type DropCause = (Reason, Option<DeadLetterFailure>);

/// Reports that a stored definition is gone, if it was stored.
pub(crate) fn undefine(id: Option<RecordId>, out: Out) {
    if let Some(id) = id {
        out.record(Fact::Undefined { id });
    }
}

/// What has become of a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    /// It has been carried out.
    Done,
    /// It has not, because earlier work comes first. Give it again after [`Effects::resume`], and give nothing else on
    /// that connection meanwhile.
    Later,
}

/// Receives the effects of a call, in order, before the call returns. Arguments borrow from the broker.
pub trait Effects {
    /// Something for a client. Unless this is overridden, it goes to [`send`](Self::send) as an AMQP method.
    fn event(&mut self, to: Address, event: Event) {
        event.encode(to.channel, |method, content| self.send(to, method, content));
    }

    /// A method for a client: a reply, a delivery, a return, a cancel, a block or a close.
    fn send(&mut self, to: Address, method: &Method, content: Option<Content>);

    /// A publisher confirm. It stands apart from [`send`](Self::send) because a host batches and delays them.
    fn confirm(&mut self, to: Address, confirm: Confirm);

    /// A command of this channel that was answered with [`Progress::Later`] is worth giving again.
    fn resume(&mut self, _channel: Address) {}

    /// The reply or the delivery that follows must not reach its client before these facts are durable.
    fn await_storage(&mut self, _to: Address, _facts: Durable) {}

    /// A message is gone without having been acknowledged. It is called only after
    /// [`Broker::report_drops`](crate::Broker::report_drops); drops are counted either way.
    fn dropped(&mut self, _dropped: Dropped) {}

    /// Advice on a likely mistake of a client.
    fn hint(&mut self, _hint: Hint) {}

    /// A step in a message's life. It is called only after [`Broker::set_tracing`](crate::Broker::set_tracing).
    fn trace(&mut self, _step: Step) {}

    /// Something to store. Only a broker that has been [restored](crate::Broker::restore) has any.
    fn record(&mut self, _fact: Fact) {}

    /// A copy that does not survive a restart has left memory. Keep its message until it is settled or the broker ends.
    ///
    /// What it returns comes back as `earlier` with the message's next copy, so that the bytes can be written once for all.
    fn spill(&mut self, _id: RecordId, _message: &[u8], earlier: Option<NonZeroU64>) -> Option<NonZeroU64> {
        earlier
    }

    /// Asks for a stored or spilled message, to be handed to [`Broker::load`](crate::Broker::load) later. Returns its
    /// size with its properties, which counts against the cache while it is being read.
    fn fetch(&mut self, _id: RecordId) -> u32 {
        0
    }

    /// Asks for the entries of a page, to be handed to [`Broker::load_page`](crate::Broker::load_page) later. That ends
    /// the page.
    fn fetch_page(&mut self, _id: RecordId) {}
}

/// For a step that has no client, and whose facts are not to be stored.
pub(crate) struct NoEffects;

impl Effects for NoEffects {
    fn send(&mut self, _: Address, _: &Method, _: Option<Content>) {}
    fn confirm(&mut self, _: Address, _: Confirm) {}
}
