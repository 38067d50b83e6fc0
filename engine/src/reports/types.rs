//! What the engine tells its host about the broker. The TypeScript types are generated from these.
//!
//! Counts are `f64`, so that both bindings give JavaScript a number rather than a BigInt. What a client wrote as an AMQP
//! table or as properties stays encoded, so that each value keeps its exact type.
#![allow(missing_docs)]

use leveret_core::{DeadLetterFailure, LifeEvent, Mistake, QueueType, Reason};
use serde::Serialize;
use serde_bytes::ByteBuf;

/// Encoded AMQP, or a body.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(type = "Uint8Array"))]
pub struct Bytes(pub ByteBuf);

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(ByteBuf::from(bytes))
    }
}

/// Makes each struct serializable, with its keys in this case and without those that are `None`.
macro_rules! reports {
    ($case:literal; $($item:item)*) => {$(
        #[serde_with::skip_serializing_none]
        #[derive(Debug, Clone, Serialize)]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS), ts(optional_fields))]
        #[serde(rename_all = $case)]
        $item
    )*};
}

reports! {
    "camelCase";

    /// A queue's state, and its counters since the broker started.
    pub struct QueueReport {
        pub name: String,
        pub vhost: String,
        /// Messages that wait for a consumer.
        pub ready: u32,
        /// Messages that have been delivered and not settled.
        pub unacked: u32,
        /// How many are subscribed now.
        pub consumers: u32,
        /// The sum of the ready bodies' sizes.
        pub ready_bytes: f64,
        /// Dead letters that an `at-least-once` queue keeps until their exchange can take them.
        pub parked: u32,
        /// From `x-queue-type`.
        pub r#type: QueueType,
        /// Whether it outlives a restart.
        pub durable: bool,
        /// Whether it belongs to one connection, and ends with that.
        pub exclusive: bool,
        /// Whether it is deleted when its last consumer leaves.
        pub auto_delete: bool,
        pub arguments: Bytes,
        /// The name of the policy that applies.
        pub policy: Option<String>,
        /// Messages that it has accepted.
        pub enqueued: f64,
        /// Deliveries and gets, with the repeated ones.
        pub delivered: f64,
        /// Those of `delivered` that were repeats.
        pub redelivered: f64,
        /// Messages that were acknowledged, or delivered with `noAck`.
        pub acked: f64,
    }

    /// A message in a queue, ready or unacked.
    pub struct MessageReport {
        pub exchange: String,
        pub routing_key: String,
        pub redelivered: bool,
        pub properties: Bytes,
        pub content: Bytes,
        /// Milliseconds of its TTL that are left.
        pub expires_in: Option<f64>,
        /// Set if this broker has dead-lettered it. Any client can write an `x-death` header, but not this.
        #[cfg_attr(feature = "typescript", ts(type = "true", optional))]
        pub dead_lettered: Option<bool>,
        pub delivery: Option<DeliveryReport>,
    }

    /// Who has an unacked message.
    pub struct DeliveryReport {
        /// The client's `connection_name`, or a name that the broker gave it.
        pub connection: String,
        /// The channel's number on that connection.
        pub channel: u16,
        /// Missing for a message from `get`.
        pub consumer_tag: Option<String>,
        /// What an ack on that channel must name.
        pub delivery_tag: f64,
        /// Milliseconds since its delivery.
        pub held_for: f64,
    }

    /// A message that the broker discarded.
    pub struct DropReport {
        pub reason: Reason,
        /// Why the queue's dead-letter exchange, if it has one, did not save it.
        pub dead_letter_failure: Option<DeadLetterFailure>,
        pub vhost: String,
        /// Missing if it reached none.
        pub queue: Option<String>,
        pub exchange: String,
        pub routing_key: String,
        pub properties: Bytes,
        pub content: Bytes,
    }

    /// The broker's counters since it started.
    pub struct StatsReport {
        /// Messages that clients have published, routed or not.
        pub published: f64,
        /// Messages that went on to a dead-letter exchange.
        pub dead_lettered: f64,
        /// Messages that wait in delayed exchanges now.
        pub delayed: f64,
        /// Dead letters and delayed messages that wait for disk space, in no queue. Missing if there are none.
        pub awaiting_disk: Option<f64>,
        /// The same for those that wait on disk until a queue which is not durable has memory for them.
        pub awaiting_memory: Option<f64>,
        /// With those that have closed since.
        pub connections_opened: f64,
        /// With those that have closed since.
        pub channels_opened: f64,
        /// Discarded messages, counted whether or not anyone listens for `drop`.
        #[serde(serialize_with = "by_reason")]
        #[cfg_attr(feature = "typescript", ts(type = "Record<Reason, number>"))]
        pub dropped: [f64; Reason::ALL.len()],
        /// What is short now, if anything is.
        #[cfg_attr(feature = "typescript", ts(type = "'low on memory' | 'low on disk'", optional))]
        pub blocked: Option<&'static str>,
        /// Bytes that messages take.
        pub memory_used: f64,
        /// The `memoryUsed` past which publishers are blocked.
        pub memory_limit: f64,
    }

    /// Advice on a likely mistake in a program that uses the broker.
    pub struct HintReport {
        /// The kind of mistake. Match on this, not on `text`.
        pub code: Mistake,
        /// What happened, and what to look for.
        pub text: String,
        pub vhost: String,
        /// Missing if it is not about one queue.
        pub queue: Option<String>,
        /// The client's `connection_name`, or a name that the broker gave it.
        pub connection: Option<String>,
        pub link: Option<u32>,
        /// The channel's number on that connection.
        pub channel: Option<u16>,
    }

    /// One thing that happened to a message. It has no body and no headers, so that its size is bounded.
    pub struct StepReport {
        pub step: LifeEvent,
        /// Milliseconds since 1970.
        pub at: f64,
        /// When a delay ends, in the same way.
        pub due: Option<f64>,
        /// Names the publish, or one queue's copy of the message.
        pub id: f64,
        /// In the step that makes a copy, the id of what it is a copy of. Otherwise `id`.
        pub origin: f64,
        pub vhost: String,
        /// Missing if the message is in none.
        pub queue: Option<String>,
        /// The client's `connection_name`, or a name that the broker gave it. Missing if no client had a part.
        pub connection: Option<String>,
        /// The channel's number on that connection.
        pub channel: Option<u16>,
        /// Who got a delivery. Missing for a `get`.
        pub consumer_tag: Option<String>,
        /// Why it was dead-lettered or dropped.
        pub reason: Option<Reason>,
        /// Why the queue's dead-letter exchange, if it has one, did not save it.
        pub dead_letter_failure: Option<DeadLetterFailure>,
        pub exchange: Option<String>,
        pub routing_key: Option<String>,
        pub size: Option<u32>,
        pub message_id: Option<String>,
        pub correlation_id: Option<String>,
    }

    /// The limits that the host applies too.
    pub struct LimitsReport {
        pub handshake_timeout: u32,
        pub max_connections: u32,
        pub largest_message: u32,
        pub memory_limit: f64,
        pub memory_ceiling: f64,
    }
}

// These have the keys of RabbitMQ's management API.
reports! {
    "snake_case";

    pub struct VhostReport {
        pub name: String,
    }

    pub struct ExchangeReport {
        pub name: String,
        pub vhost: String,
        pub r#type: String,
        pub durable: bool,
        pub auto_delete: bool,
        pub internal: bool,
        pub arguments: Bytes,
        pub messages_delayed: Option<u32>,
    }

    pub struct BindingReport {
        pub source: String,
        pub vhost: String,
        pub destination: String,
        pub destination_type: &'static str,
        pub routing_key: String,
        pub arguments: Bytes,
    }

    pub struct ConnectionReport {
        pub link: u32,
        pub name: String,
        pub user: String,
        pub vhost: String,
        pub state: &'static str,
        pub auth_mechanism: String,
        pub timeout: u16,
        pub frame_max: u32,
        pub channel_max: u16,
        pub channels_opened: f64,
        pub channels: Vec<ChannelReport>,
    }

    pub struct ChannelReport {
        pub number: u16,
        pub prefetch_count: u16,
        pub global_prefetch_count: u16,
        pub consumer_count: u32,
        pub messages_unacknowledged: u32,
        pub confirm: bool,
        pub transactional: bool,
    }
}

fn by_reason<S: serde::Serializer>(counts: &[f64; Reason::ALL.len()], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(Reason::ALL.iter().map(|reason| reason.name()).zip(counts))
}

/// Which messages to list. If some are on disk, there is no answer, and the list comes from [`Listed`](crate::Request::Listed). There
/// is one such list at a time.
#[derive(Debug, Clone, serde::Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[allow(missing_docs)]
pub struct PeekRequest {
    pub vhost: String,
    pub queue: String,
    pub limit: u32,
}
