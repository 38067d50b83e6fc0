//! All that is particular to format 1.
//!
//! Its batches, messages and runs are those of format 2, so its segments are taken over where they are. An opening reads
//! them all once, and its first batch has the pages and the checkpoint that spare later openings the work. No old byte
//! changes, so a crash or a full disk before that batch is durable leaves the store as it was.

use super::definition;
use super::format::{Header, Position};
use leveret_codec::frame::Payload;
use leveret_codec::method::{ExchangeBind, ExchangeDeclare, QueueBind, QueueDeclare};
use leveret_codec::{BStr, Frame, Method, Table};
use leveret_core::StoredDefinition::{self, Binding, Exchange, Queue, Setting, Vhost};

pub(super) fn is_old(header: Header) -> bool {
    header.version == 1
}

/// Where an opening starts to read, given the last header. A header of format 1 names the oldest segment that is needed
/// once its own batch is durable. That batch may be torn, so every segment that is there is read.
pub(super) fn replay_from(last: Header, first_segment: u32) -> Position {
    if is_old(last) { Position { segment: first_segment, offset: 0 } } else { last.replay_from }
}

/// The first segment that must be there, if this is the last whole batch.
pub(super) fn oldest_needed(last: Header) -> Option<u32> {
    is_old(last).then_some(last.replay_from.segment)
}

/// A definition of format 1, in the bytes of format 2.
pub(super) fn definition(old: &[u8]) -> Option<Vec<u8>> {
    decode(old).map(definition::encode)
}

/// It is the name of a virtual host and the AMQP frame that would create the thing. A setting has an empty name.
fn decode(bytes: &[u8]) -> Option<StoredDefinition<'_>> {
    let (&length, rest) = bytes.split_first()?;
    let (vhost, mut rest) = rest.split_at_checked(length.into())?;
    if vhost.is_empty() {
        return Table::decode(rest, u8::MAX).ok().map(Setting);
    }
    let Payload::Method(payload) = Frame::take(&mut rest, u32::MAX).ok()??.payload else { return None };
    let vhost = BStr::new(vhost);
    Some(match Method::decode(payload, u8::MAX).ok()? {
        Method::ConnectionOpen(_) => Vhost(vhost),
        Method::QueueDeclare(QueueDeclare { queue: name, auto_delete, arguments, .. }) => {
            Queue { vhost, name, auto_delete, arguments }
        }
        Method::ExchangeDeclare(ExchangeDeclare { exchange: name, kind, auto_delete, internal, arguments, .. }) => {
            Exchange { vhost, name, kind, auto_delete, internal, arguments }
        }
        Method::QueueBind(QueueBind { exchange: source, queue: destination, routing_key: key, arguments, .. }) => {
            Binding { vhost, source, destination, to_exchange: false, key, arguments }
        }
        Method::ExchangeBind(ExchangeBind { source, destination, routing_key: key, arguments, .. }) => {
            Binding { vhost, source, destination, to_exchange: true, key, arguments }
        }
        _ => return None,
    })
}
