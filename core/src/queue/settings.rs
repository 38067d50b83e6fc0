//! What a queue's arguments and its policy say, in the form in which the queue uses them.

use super::{Kind, QueueRules, QueueType};
use crate::container::DeadLetterRule;
use crate::time::{Micros, NEVER};
use leveret_codec::{BString, Table, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    RejectPublish,
    RejectPublishDlx,
}

/// A limit that is not set has its type's highest value.
#[derive(Clone)]
pub(crate) struct Settings {
    pub kind: Kind,
    pub message_ttl: Micros,
    pub expires: Micros,
    pub consumer_timeout: Option<u64>,
    pub max_length: u64,
    pub max_bytes: u64,
    pub overflow: Overflow,
    pub dead_letter: Option<DeadLetterRule>,
    pub single_active: bool,
    /// The name of the policy that has had a part in these.
    pub policy: Option<BString>,
}

impl Settings {
    /// A value that a declare would have refused counts as not set.
    pub fn read(queue_type: QueueType, arguments: Table) -> Self {
        let count = |key| arguments.get(key).and_then(Value::as_integer).and_then(|n| u64::try_from(n).ok());
        let span = |key| count(key).map_or(NEVER, |millis| millis.saturating_mul(1000));
        let text = |key| arguments.get(key).and_then(Value::as_text);
        let kind = Kind::read(queue_type, arguments);
        let overflow = kind.overflow(text("x-overflow").unwrap_or_default());
        Self {
            kind,
            message_ttl: span("x-message-ttl"),
            expires: span("x-expires"),
            consumer_timeout: count("x-consumer-timeout"),
            max_length: count("x-max-length").unwrap_or(u64::MAX),
            max_bytes: count("x-max-length-bytes").unwrap_or(u64::MAX),
            overflow,
            dead_letter: text("x-dead-letter-exchange").map(|exchange| DeadLetterRule {
                exchange: exchange.into(),
                routing_key: text("x-dead-letter-routing-key").map(BString::from),
                // The checks let a strategy through only for the types that have one.
                at_least_once: overflow == Overflow::RejectPublish
                    && text("x-dead-letter-strategy").is_some_and(|strategy| strategy == "at-least-once"),
            }),
            single_active: arguments.get("x-single-active-consumer") == Some(Value::Bool(true)),
            policy: None,
        }
    }

    #[inline]
    pub fn has_length_limit(&self) -> bool {
        self.max_length & self.max_bytes != u64::MAX
    }

    /// Whether what becomes of a new message depends on the messages that are in the queue at that moment.
    #[inline]
    pub fn has_arrival_rule(&self) -> bool {
        self.has_length_limit() || self.message_ttl == 0
    }
}
