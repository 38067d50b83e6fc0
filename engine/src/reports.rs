//! Owned copies of what the broker shows, shaped for JavaScript. Counts are `f64`, which both bindings pass as plain
//! numbers, and properties and arguments stay encoded for the client's own decoder.

use leveret_core::{
    DeadLetterFailure, Dropped, Envelope, Micros, QueueInfo, QueueType, Reason, Totals, UnackedInfo, WaitingInfo,
};
use serde::Serialize;
use serde_bytes::ByteBuf;

pub(crate) fn millis(micros: Micros) -> f64 {
    micros as f64 / 1000.0
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageReport {
    exchange: String,
    routing_key: String,
    properties: ByteBuf,
    content: ByteBuf,
}

impl From<Envelope<'_>> for MessageReport {
    fn from(message: Envelope) -> Self {
        Self {
            exchange: message.exchange.to_string(),
            routing_key: message.routing_key.to_string(),
            properties: ByteBuf::from(message.content.properties),
            content: ByteBuf::from(message.content.body),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DropReport {
    reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_letter_failure: Option<DeadLetterFailure>,
    vhost: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<String>,
    message: MessageReport,
}

impl From<Dropped<'_>> for DropReport {
    fn from(dropped: Dropped) -> Self {
        Self {
            reason: dropped.reason,
            dead_letter_failure: dropped.dead_letter_failure,
            vhost: dropped.vhost.to_string(),
            queue: dropped.queue.map(ToString::to_string),
            message: dropped.message.into(),
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueReport {
    name: String,
    vhost: String,
    ready: u32,
    unacked: u32,
    consumers: u32,
    ready_bytes: f64,
    parked: u32,
    r#type: QueueType,
    durable: bool,
    exclusive: bool,
    auto_delete: bool,
    arguments: ByteBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
    enqueued: f64,
    delivered: f64,
    redelivered: f64,
    acked: f64,
}

impl From<QueueInfo<'_>> for QueueReport {
    fn from(queue: QueueInfo) -> Self {
        Self {
            name: queue.name.to_string(),
            vhost: queue.vhost.to_string(),
            ready: queue.ready,
            unacked: queue.unacked,
            consumers: queue.consumers,
            ready_bytes: queue.ready_bytes as f64,
            parked: queue.parked,
            r#type: queue.kind,
            durable: queue.durable,
            exclusive: queue.exclusive,
            auto_delete: queue.auto_delete,
            arguments: ByteBuf::from(queue.arguments.as_bytes()),
            policy: queue.policy.map(ToString::to_string),
            enqueued: queue.counts.enqueued as f64,
            delivered: queue.counts.delivered as f64,
            redelivered: queue.counts.redelivered as f64,
            acked: queue.counts.acked as f64,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingReport {
    redelivered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_in: Option<f64>,
    message: MessageReport,
}

impl WaitingReport {
    /// `None` if the message is on disk.
    pub(crate) fn new(info: WaitingInfo, now: Micros) -> Option<Self> {
        let expires_in = info.expires.map(|expires| millis(expires.saturating_sub(now)));
        Some(Self { redelivered: info.redelivered, expires_in, message: info.message?.into() })
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnackedReport {
    connection: String,
    channel: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    consumer_tag: Option<String>,
    delivery_tag: f64,
    held_for: f64,
    waiting: WaitingReport,
}

impl UnackedReport {
    pub(crate) fn new(info: UnackedInfo, connection: String, now: Micros) -> Option<Self> {
        Some(Self {
            connection,
            channel: info.holder.channel,
            consumer_tag: info.consumer_tag.map(ToString::to_string),
            delivery_tag: info.delivery_tag as f64,
            held_for: millis(now - info.since),
            waiting: WaitingReport::new(info.waiting, now)?,
        })
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StatsReport {
    published: f64,
    dead_lettered: f64,
    connections_opened: f64,
    channels_opened: f64,
    dropped: Vec<(Reason, f64)>,
    memory_used: f64,
    memory_limit: f64,
}

impl StatsReport {
    pub(crate) fn new(totals: &Totals, memory_used: u64, memory_limit: u64) -> Self {
        Self {
            published: totals.published as f64,
            dead_lettered: totals.dead_lettered as f64,
            connections_opened: totals.connections_opened as f64,
            channels_opened: totals.channels_opened as f64,
            dropped: Reason::ALL.map(|reason| (reason, totals.dropped(reason) as f64)).into(),
            memory_used: memory_used as f64,
            memory_limit: memory_limit as f64,
        }
    }
}
