//! Everything that a host asks off the message path. Both bindings pass these through serde.

use crate::link::{Link, Phase};
use crate::reports::*;
use crate::{
    AdminRequest, Credentials, Engine, Event, Limits, LinkId, Operation, Remote, SegmentInfo, StorageRequest, Survey,
};
use leveret_core::{Error, NEVER, RecordId, refusal};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A question or an order from the host.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs)]
pub enum Request {
    /// Starts a link, and answers with its number.
    OpenLink { name: String, remote: Option<Remote> },
    /// What a link that is logging in has offered. It is given out once.
    Credentials { link: LinkId },
    /// The host's verdict on them.
    LogIn { link: LinkId, is_accepted: bool },
    /// [`TICK`](crate::TICK) milliseconds of real time have passed. It is needed only while there are remote links.
    Tick,
    /// See [`AdminRequest`].
    Admin(AdminRequest),
    /// The link's transport is gone. Its number may be given out again.
    CloseLink { link: LinkId },
    /// Closes the link's connection with 320, as a shutdown does.
    ForceClose { link: LinkId, reason: String },
    /// Closes every connection with 320.
    ShutDown,
    /// Stops deliveries to the link, or to all of them, or lets them go on.
    Pause { link: Option<LinkId>, is_paused: bool },
    /// See [`StorageRequest`].
    Storage(StorageRequest),
    /// When the next turn is due, and how much memory is in use.
    Status,
    /// Starts or stops keeping drops for [`Request::Drops`].
    ReportDrops { enabled: bool },
    /// The messages dropped since the last time.
    Drops,
    /// Every queue.
    Queues,
    /// The first ready messages of a queue. If some are on disk, the answer is [`Response::Done`]: ask again when the
    /// storage has read them, or ask with `partial` for those before the first that is.
    Peek { vhost: String, queue: String, limit: u32, partial: bool },
    /// The oldest unacked messages of a queue, in the same way.
    Unacked { vhost: String, queue: String, limit: u32, partial: bool },
    /// The broker's counters.
    Stats,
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
        /// Whether a publisher waits for room.
        is_blocking: bool,
        memory_used: f64,
        memory_limit: f64,
        memory_ceiling: f64,
    },
    Drops(Vec<DropReport>),
    Queues(Vec<QueueReport>),
    Peek(Vec<WaitingReport>),
    Unacked(Vec<UnackedReport>),
    Stats(StatsReport),
    Yes(bool),
    Credentials(Credentials),
    /// The entries of each table.
    Tables(Vec<ByteBuf>),
    Survey(Survey),
    Operations(Vec<Operation>),
    Segments(Vec<SegmentInfo>),
    /// The number of a batch of the journal.
    Batch(f64),
    /// A refusal, as the bindings pass it on. What they throw means that the engine is broken.
    Refused {
        refused: String,
    },
}

impl Engine {
    /// Answers a request. An order needs a turn after it.
    ///
    /// # Errors
    /// The request names something that does not exist.
    pub fn request(&mut self, request: Request) -> Result<Response, Error> {
        let now = self.now.monotonic;
        Ok(match request {
            Request::OpenLink { name, remote } => {
                let Limits { frame_max, channel_max, max_connections, .. } = self.limits;
                self.remote_links += u32::from(remote.is_some());
                let is_surplus = remote.is_some() && self.remote_links > max_connections;
                let link = Link { name, remote, frame_max, channel_max, is_surplus, ..Link::default() };
                Response::Link(self.wire.links.insert(link) as LinkId)
            }
            Request::Credentials { link } => {
                self.check_link(link)?;
                self.wire.link(link).credentials.take().map_or(Response::Done, Response::Credentials)
            }
            Request::LogIn { link, is_accepted } => {
                self.check_link(link)?;
                self.finish_login(link, is_accepted);
                Response::Done
            }
            Request::Tick => {
                self.tick();
                Response::Done
            }
            Request::Admin(request) => self.admin_request(request)?,
            Request::CloseLink { link } => self.close_link(link).map(|()| Response::Done)?,
            Request::ForceClose { link, reason } => {
                self.check_link(link)?;
                self.refuse(link, &refusal!(ConnectionForced, "{reason}"), (0, 0));
                Response::Done
            }
            Request::ShutDown => {
                self.close_all(&refusal!(ConnectionForced, "broker forced connection closure with reason 'shutdown'"));
                Response::Done
            }
            Request::Pause { link, is_paused } => {
                self.pause(link, is_paused);
                Response::Done
            }
            Request::Storage(request) => self.storage_request(request)?,
            Request::Status => Response::Status {
                deadline: if self.status.deadline == NEVER { f64::INFINITY } else { millis(self.status.deadline) },
                is_blocking: self.status.is_blocking,
                awaited: self.status.awaited,
                memory_used: self.broker.memory_used() as f64,
                memory_limit: self.broker.config().memory_limit as f64,
                memory_ceiling: self.broker.config().memory_ceiling() as f64,
            },
            Request::ReportDrops { enabled } => {
                self.broker.report_drops(enabled);
                self.wire.drops = enabled.then(|| self.wire.drops.take().unwrap_or_default());
                Response::Done
            }
            Request::Drops => Response::Drops(self.wire.drops.as_mut().map(std::mem::take).unwrap_or_default()),
            Request::Queues => Response::Queues(self.broker.queues().map(Into::into).collect()),
            Request::Peek { vhost, queue, limit, partial } => {
                let found = self.broker.peek(vhost.as_str().into(), queue.as_str().into())?.take(limit as usize);
                let reports = found.map(|info| (info.id, WaitingReport::new(info, now))).collect();
                self.once_loaded(reports, partial).map_or(Response::Done, Response::Peek)
            }
            Request::Unacked { vhost, queue, limit, partial } => {
                let held = self.broker.unacked(vhost.as_str().into(), queue.as_str().into(), limit as usize)?;
                let name = |peer: LinkId| self.wire.links[peer as usize].name.clone();
                let reports = held
                    .into_iter()
                    .map(|info| (info.waiting.id, UnackedReport::new(info, name(info.holder.peer), now)));
                self.once_loaded(reports.collect(), partial).map_or(Response::Done, Response::Unacked)
            }
            Request::Stats => {
                let broker = &self.broker;
                Response::Stats(StatsReport::new(broker.totals(), broker.memory_used(), broker.config().memory_limit))
            }
        })
    }

    /// As [`request`](Self::request), with a refusal as one more kind of answer.
    pub fn answer(&mut self, request: Request) -> Response {
        self.request(request).unwrap_or_else(|error| Response::Refused { refused: error.to_string() })
    }

    /// The reports, or `None` after asking for the messages that they lack.
    fn once_loaded<T>(&mut self, reports: Vec<(RecordId, Option<T>)>, partial: bool) -> Option<Vec<T>> {
        let missing: Vec<_> = reports.iter().filter(|(_, report)| report.is_none()).map(|(id, _)| *id).collect();
        if missing.is_empty() || partial {
            self.looked_at.drain(..).for_each(|id| self.broker.unload(id));
            return Some(reports.into_iter().map_while(|(_, report)| report).collect());
        }
        missing.iter().for_each(|&id| self.broker.fetch(id, &mut self.wire));
        self.looked_at.extend(missing);
        None
    }

    fn pause(&mut self, only: Option<LinkId>, is_paused: bool) {
        let ids = only.map_or(0..self.wire.links.capacity(), |id| id as usize..id as usize + 1);
        for id in ids {
            if let Some(&Link { phase: Phase::Running(connection), .. }) = self.wire.links.get(id) {
                self.broker.set_paused(self.now, connection, is_paused, &mut self.wire);
            }
        }
    }

    pub(crate) fn close_all(&mut self, error: &Error) {
        // Otherwise what one connection gives back would go to the next, and be lost if that one does not ack.
        self.pause(None, true);
        self.close_where(|_| true, error);
    }

    pub(crate) fn close_where(&mut self, is_meant: impl Fn(&Link) -> bool, error: &Error) {
        let links: Vec<_> =
            self.wire.links.iter().filter(|(_, link)| is_meant(link)).map(|(id, _)| id as LinkId).collect();
        links.into_iter().for_each(|id| self.refuse(id, error, (0, 0)));
    }

    fn close_link(&mut self, link: LinkId) -> Result<(), Error> {
        self.check_link(link)?;
        self.disconnect(link);
        self.wire.end(link);
        self.remote_links -= u32::from(self.wire.links.remove(link as usize).remote.is_some());
        self.readable.retain(|&id| id != link);
        let mentions = [Event::Output(link), Event::Backlogged(link), Event::Ended(link), Event::Login(link)];
        self.wire.events.retain(|event| !mentions.contains(event));
        Ok(())
    }

    fn check_link(&self, link: LinkId) -> Result<(), Error> {
        self.wire.links.get(link as usize).map(|_| ()).ok_or_else(|| refusal!(NotFound, "no link {link}"))
    }
}
