//! The engine owns the other parts, and lends them to one turn or one request at a time. It has no rule of its own.

mod requests;

use crate::effects::Outputs;
use crate::error::RequestError;
use crate::event::{Event, LinkId, Status};
use crate::journal::Operation;
use crate::links::{Link, Links};
use crate::options::{Limits, Options};
use crate::protocol::Protocol;
use crate::replays::Replays;
use crate::reports::describe::millis;
use crate::reports::{Listing, Reports};
use crate::storage::{STORAGE, Storage};
use leveret_core::{Broker, Micros, NEVER, Time};

/// A broker, and the protocol state of each of its clients.
pub struct Engine {
    broker: Broker,
    limits: Limits,
    links: Links,
    storage: Storage,
    reports: Reports,
    listing: Listing,
    replays: Replays,
    now: Time,
    /// The status as the host last heard of it.
    announced: Status,
    /// See [`Request::PauseTimers`](crate::Request::PauseTimers).
    timers_are_paused: bool,
}

fn micros(millis: f64) -> Micros {
    (millis * 1000.0 + 0.5) as Micros
}

impl Engine {
    /// An empty broker with no links.
    pub fn new(Options { broker, limits }: Options) -> Self {
        let (mut broker, never) = (Broker::new(broker), f64::INFINITY);
        broker.set_tracing(limits.trace_steps > 0);
        Self {
            broker,
            links: Links::default(),
            storage: Storage::default(),
            reports: Reports::new(limits.trace_steps),
            listing: Listing::default(),
            replays: Replays::default(),
            limits,
            now: Time::default(),
            announced: Status {
                deadline: never,
                lasting_deadline: never,
                is_awaited: false,
                is_blocking: false,
                memory_used: 0,
            },
            timers_are_paused: false,
        }
    }

    #[inline]
    fn lend(&mut self) -> (Protocol<'_>, &mut Replays) {
        let Self { broker, limits, links, storage, reports, replays, now, .. } = self;
        (Protocol { broker, out: Outputs { links, storage, reports, now: now.monotonic }, limits, now: *now }, replays)
    }

    /// Room for `length` more bytes from a client, which the caller must fill. `None` if there is no such link.
    pub fn input(&mut self, id: LinkId, length: usize) -> Option<&mut [u8]> {
        if id == STORAGE { Some(self.storage.input(length)) } else { self.links.input(id, length) }
    }

    /// Sets the time, in milliseconds, for the turns and requests that follow.
    pub fn set_time(&mut self, monotonic: f64, wall: f64) {
        self.now = Time { monotonic: micros(monotonic).max(self.now.monotonic), wall: micros(wall) };
    }

    /// Fires what is due and reads a bounded share of each link's input.
    #[inline]
    pub fn turn(&mut self) {
        let may_advance = self.storage.report_room(&mut self.broker) && !self.timers_are_paused;
        let (mut protocol, replays) = self.lend();
        if may_advance {
            protocol.broker.advance(protocol.now, &mut protocol.out);
            replays.advance(protocol.broker, protocol.now, &mut protocol.out);
        }
        protocol.read_links();
        self.links.send_confirms();
        if let Some(request) = self.listing.postponed.take() {
            // A queue that has been deleted meanwhile has nothing to list.
            _ = self.begin_peek(request);
        }
        if self.storage.pump(self.now.monotonic, &mut self.broker, &mut self.listing) {
            // It goes first, so that the disk works while the host runs callbacks.
            self.links.push_urgent_event(Event::Storage);
        }
        if self.storage.journal().is_some_and(|journal| journal.has_damage()) {
            self.links.push_urgent_event(Event::Damage);
        }
        #[cfg(fuzzing)]
        self.broker.audit().unwrap();
        let (status, step) = (self.status(), self.broker.config().memory_limit / 64 + 1);
        let status = Status { memory_used: status.memory_used - status.memory_used % step, ..status };
        if std::mem::replace(&mut self.announced, status) != status {
            self.links.push_urgent_event(Event::Status);
        }
    }

    /// The next event. Poll until it is [`Event::Idle`] or [`Event::Busy`].
    pub fn poll(&mut self) -> Event {
        self.links.next_event().unwrap_or_else(|| {
            let can_advance = !self.timers_are_paused && (self.broker.has_work() || self.replays.is_busy());
            let is_busy =
                (can_advance || self.links.readable_count() > 0) && self.storage.report_room(&mut self.broker);
            if is_busy { Event::Busy } else { Event::Idle }
        })
    }

    /// When the next turn is due, and how much memory is in use.
    pub fn status(&self) -> Status {
        let next_turn =
            |deadline: Micros| match self.storage.deadline().min(if self.timers_are_paused { NEVER } else { deadline })
            {
                NEVER => f64::INFINITY,
                deadline => millis(deadline),
            };
        Status {
            deadline: next_turn(self.broker.deadline()),
            lasting_deadline: next_turn(self.broker.lasting_deadline()),
            is_awaited: self.broker.deadline_is_awaited(),
            is_blocking: self.broker.is_blocking(),
            memory_used: self.broker.memory_used(),
        }
    }

    /// The whole frames that are ready for a client, or for [`STORAGE`] the bytes of the last write.
    pub fn output(&self, id: LinkId) -> &[u8] {
        if id == STORAGE { self.storage.output() } else { self.links.get(id).map_or(&[], Link::output) }
    }

    /// Discards the [output](Self::output), once the host has copied it.
    pub fn consume_output(&mut self, id: LinkId) {
        self.links.consume_output(id);
    }

    /// The next thing for the storage to do, if there is one. Several may be under way at once.
    pub fn next_operation(&mut self) -> Option<Operation> {
        self.storage.next_operation()
    }

    /// The storage has done an operation. Returns the number of the last durable batch. It needs a turn after it.
    ///
    /// # Errors
    /// No storage is open.
    pub fn finish_operation(&mut self, operation: Operation) -> Result<u64, RequestError> {
        let durable =
            self.storage.finish_operation(operation, self.now.monotonic, &mut self.broker, &mut self.listing)?;
        self.links.set_durable(durable);
        Ok(durable)
    }
}
