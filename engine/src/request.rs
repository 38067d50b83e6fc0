//! Everything that a host asks off the message path. Both bindings pass these through serde.

use crate::link::Link;
use crate::{Engine, Event, LinkId};
use leveret_core::{DeadLetterFailure, Dropped, Envelope, NEVER, Reason, refusal};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A question or an order from the host.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs)]
pub enum Request {
    /// Starts a link, and answers with its number.
    OpenLink {},
    /// The link's transport is gone. Its number may be given out again.
    CloseLink { link: LinkId },
    /// Closes the link's connection with 320, as a shutdown does.
    ForceClose { link: LinkId, reason: String },
    /// When the next turn is due, and how much memory is in use.
    Status {},
    /// Starts or stops keeping drops for [`Request::Drops`].
    ReportDrops { enabled: bool },
    /// The messages dropped since the last time.
    Drops {},
}

/// The answer to a [`Request`]. Large numbers are `f64`, which both bindings give to JavaScript as plain numbers.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
#[allow(missing_docs)]
pub enum Response {
    Done,
    Link(LinkId),
    Status {
        /// Milliseconds on the monotonic clock, or infinity.
        deadline: f64,
        /// Whether a program could be waiting for what the deadline brings.
        awaited: bool,
        memory_used: f64,
        memory_limit: f64,
        memory_ceiling: f64,
    },
    Drops(Vec<DropReport>),
}

/// A message, with its properties still encoded.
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

/// An owned [`Dropped`].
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

impl Engine {
    /// Answers a request. An order needs a turn after it.
    pub fn request(&mut self, request: Request) -> Result<Response, String> {
        match request {
            Request::OpenLink {} => {
                let link =
                    Link { frame_max: self.limits.frame_max, channel_max: self.limits.channel_max, ..Link::default() };
                return Ok(Response::Link(self.wire.links.insert(link) as LinkId));
            }
            Request::CloseLink { link } => {
                self.check_link(link)?;
                self.disconnect(link);
                self.wire.end(link);
                self.wire.links.remove(link as usize);
                self.readable.retain(|&id| id != link);
                let mentions = [Event::Output(link), Event::Backlogged(link), Event::Ended(link)];
                self.wire.events.retain(|event| !mentions.contains(event));
            }
            Request::ForceClose { link, reason } => {
                self.check_link(link)?;
                self.refuse(link, &refusal!(ConnectionForced, "{reason}"), (0, 0));
            }
            Request::Status {} => {
                let (deadline, config) = (self.status.deadline, self.broker.config());
                return Ok(Response::Status {
                    deadline: if deadline == NEVER { f64::INFINITY } else { deadline as f64 / 1000.0 },
                    awaited: self.status.awaited,
                    memory_used: self.broker.memory_used() as f64,
                    memory_limit: config.memory_limit as f64,
                    memory_ceiling: config.memory_ceiling() as f64,
                });
            }
            Request::ReportDrops { enabled } => {
                self.wire.drops = enabled.then(|| self.wire.drops.take().unwrap_or_default());
            }
            Request::Drops {} => {
                return Ok(Response::Drops(self.wire.drops.as_mut().map(std::mem::take).unwrap_or_default()));
            }
        }
        Ok(Response::Done)
    }

    fn check_link(&self, link: LinkId) -> Result<(), String> {
        self.wire.links.get(link as usize).map(|_| ()).ok_or_else(|| format!("there is no link {link}"))
    }
}
