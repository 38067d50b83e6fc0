//! Everything that a host asks off the message path. Both bindings pass these through serde.

use crate::link::{Link, Phase};
use crate::reports::*;
use crate::{Engine, Event, Limits, LinkId};
use leveret_core::{Error, NEVER, refusal};
use serde::{Deserialize, Serialize};

/// A question or an order from the host.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs)]
pub enum Request {
    /// Starts a link, and answers with its number.
    OpenLink { name: String },
    /// The link's transport is gone. Its number may be given out again.
    CloseLink { link: LinkId },
    /// Closes the link's connection with 320, as a shutdown does.
    ForceClose { link: LinkId, reason: String },
    /// Closes every connection with 320.
    ShutDown {},
    /// When the next turn is due, and how much memory is in use.
    Status {},
    /// Starts or stops keeping drops for [`Request::Drops`].
    ReportDrops { enabled: bool },
    /// The messages dropped since the last time.
    Drops {},
    /// Creates a virtual host, unless it exists.
    AddVhost { name: String },
    /// Every queue.
    Queues {},
    /// The first ready messages of a queue.
    Peek { vhost: String, queue: String, limit: u32 },
    /// The oldest unacked messages of a queue.
    Unacked { vhost: String, queue: String, limit: u32 },
    /// The broker's counters.
    Stats {},
}

/// The answer to a [`Request`].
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
    Queues(Vec<QueueReport>),
    Peek(Vec<WaitingReport>),
    Unacked(Vec<UnackedReport>),
    Stats(StatsReport),
}

impl Engine {
    /// Answers a request. An order needs a turn after it.
    ///
    /// # Errors
    /// The request names something that does not exist.
    pub fn request(&mut self, request: Request) -> Result<Response, Error> {
        let now = self.now.monotonic;
        Ok(match request {
            Request::OpenLink { name } => {
                let Limits { frame_max, channel_max } = self.limits;
                Response::Link(
                    self.wire.links.insert(Link { name, frame_max, channel_max, ..Link::default() }) as LinkId
                )
            }
            Request::CloseLink { link } => self.close_link(link).map(|()| Response::Done)?,
            Request::ForceClose { link, reason } => {
                self.check_link(link)?;
                self.refuse(link, &refusal!(ConnectionForced, "{reason}"), (0, 0));
                Response::Done
            }
            Request::ShutDown {} => {
                self.shut_down();
                Response::Done
            }
            Request::Status {} => Response::Status {
                deadline: if self.status.deadline == NEVER { f64::INFINITY } else { millis(self.status.deadline) },
                awaited: self.status.awaited,
                memory_used: self.broker.memory_used() as f64,
                memory_limit: self.broker.config().memory_limit as f64,
                memory_ceiling: self.broker.config().memory_ceiling() as f64,
            },
            Request::ReportDrops { enabled } => {
                self.wire.drops = enabled.then(|| self.wire.drops.take().unwrap_or_default());
                Response::Done
            }
            Request::Drops {} => Response::Drops(self.wire.drops.as_mut().map(std::mem::take).unwrap_or_default()),
            Request::AddVhost { name } => {
                self.broker.add_vhost(name.as_str().into());
                Response::Done
            }
            Request::Queues {} => Response::Queues(self.broker.queues().map(Into::into).collect()),
            Request::Peek { vhost, queue, limit } => {
                let waiting = self.broker.peek(vhost.as_str().into(), queue.as_str().into())?;
                Response::Peek(waiting.take(limit as usize).map(|info| WaitingReport::new(info, now)).collect())
            }
            Request::Unacked { vhost, queue, limit } => {
                let held = self.broker.unacked(vhost.as_str().into(), queue.as_str().into(), limit as usize)?;
                let name = |peer: LinkId| self.wire.links[peer as usize].name.clone();
                Response::Unacked(
                    held.into_iter().map(|info| UnackedReport::new(info, name(info.holder.peer), now)).collect(),
                )
            }
            Request::Stats {} => {
                let broker = &self.broker;
                Response::Stats(StatsReport::new(broker.totals(), broker.memory_used(), broker.config().memory_limit))
            }
        })
    }

    fn shut_down(&mut self) {
        let links: Vec<_> = self.wire.links.iter().map(|(id, link)| (id as LinkId, link.phase)).collect();
        // Otherwise what one connection gives back would go to the next, and be lost if that one does not ack.
        for (_, phase) in &links {
            if let &Phase::Running(connection) = phase {
                self.broker.set_paused(self.now, connection, true, &mut self.wire);
            }
        }
        let error = refusal!(ConnectionForced, "broker forced connection closure with reason 'shutdown'");
        links.into_iter().for_each(|(id, _)| self.refuse(id, &error, (0, 0)));
    }

    fn close_link(&mut self, link: LinkId) -> Result<(), Error> {
        self.check_link(link)?;
        self.disconnect(link);
        self.wire.end(link);
        self.wire.links.remove(link as usize);
        self.readable.retain(|&id| id != link);
        let mentions = [Event::Output(link), Event::Backlogged(link), Event::Ended(link)];
        self.wire.events.retain(|event| !mentions.contains(event));
        Ok(())
    }

    fn check_link(&self, link: LinkId) -> Result<(), Error> {
        self.wire.links.get(link as usize).map(|_| ()).ok_or_else(|| refusal!(NotFound, "no link {link}"))
    }
}
