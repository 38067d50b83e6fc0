//! Passes each of the broker's effects on: to a link as frames, to the journal, or to the reports.

use crate::event::LinkId;
use crate::journal::Reader;
use crate::links::Links;
use crate::reports::Reports;
use crate::storage::Storage;
use leveret_codec::{Content, Method, frame};
use leveret_core::{Address, Confirm, Dropped, Durable, Effects, Event, Fact, Hint, Micros, RecordId, Step};
use std::num::NonZeroU64;

pub(crate) struct Outputs<'a> {
    pub links: &'a mut Links,
    pub storage: &'a mut Storage,
    pub reports: &'a mut Reports,
    pub now: Micros,
}

impl Outputs<'_> {
    pub fn reply<'a>(&mut self, peer: LinkId, channel: u16, method: impl Into<Method<'a>>) {
        self.send(Address { peer, channel }, &method.into(), None);
    }

    /// Follows what an event means for the link, and says whether its client understands the event.
    fn note(&mut self, Address { peer: id, channel }: Address, event: Event) -> bool {
        match event {
            Event::Closed(..) if channel == 0 => self.links.begin_closing(id),
            Event::Closed(..) => self.links.close_channel(id, channel, true),
            Event::Blocked(_) | Event::Unblocked => {
                self.links.set_blocked(id, matches!(event, Event::Blocked(_)));
                return self.links[id].client.capabilities.blocked;
            }
            Event::Exempt(is_exempt) => {
                if is_exempt {
                    self.links.let_channel_go_on(Address { peer: id, channel });
                }
                return self.links[id].client.capabilities.channel_blocking;
            }
            Event::Cancelled(_) => return self.links[id].client.capabilities.cancel_notify,
            Event::Reply(_) | Event::Delivered(..) | Event::Got(..) | Event::Returned(_) => {}
        }
        true
    }
}

impl Effects for Outputs<'_> {
    #[inline]
    fn event(&mut self, to: Address, event: Event) {
        match event {
            // Nearly every event is this one, so it is written without being copied into a `Method`.
            Event::Delivered(deliver, content) => self.links.write(to.peer, |out, frame_max| {
                frame::write_deliver(out, to.channel, deliver);
                frame::write_content(out, to.channel, content, frame_max);
            }),
            _ if self.note(to, event) => event.encode(to.channel, |method, content| self.send(to, method, content)),
            _ => {}
        }
    }

    fn send(&mut self, to: Address, method: &Method, content: Option<Content>) {
        self.links.write(to.peer, |out, frame_max| {
            frame::write_method(out, to.channel, method);
            if let Some(content) = content {
                frame::write_content(out, to.channel, content, frame_max);
            }
        });
    }

    fn confirm(&mut self, to: Address, confirm: Confirm) {
        let batch = self.storage.journal().filter(|_| confirm.is_stored).map_or(0, |journal| journal.current());
        self.links.queue_confirm(to, confirm, batch);
    }

    fn resume(&mut self, channel: Address) {
        self.links.resume_reading(channel.peer);
    }

    fn await_storage(&mut self, to: Address, facts: Durable) {
        let Some(journal) = self.storage.journal() else { return };
        let batch = match facts {
            Durable::Entry(id) => journal.batch_of(id),
            Durable::Definitions => journal.definitions_batch(),
            Durable::ThisCall => journal.hurry(),
            Durable::Everything => journal.flush(),
        };
        self.links.add_barrier(to.peer, batch);
    }

    #[inline]
    fn record(&mut self, fact: Fact) {
        if let Fact::Enqueued { message, first_of: Some(_), .. } = fact {
            self.links.count_produced(message.len());
        }
        if let Some(journal) = self.storage.journal() {
            journal.record(fact, self.now);
        }
    }

    fn spill(&mut self, id: RecordId, message: &[u8], earlier: Option<NonZeroU64>) -> Option<NonZeroU64> {
        self.storage.journal()?.spill(id, message, earlier, self.now)
    }

    fn fetch(&mut self, id: RecordId) -> u32 {
        self.storage.journal().map_or(0, |journal| journal.fetch(id, Reader::Broker))
    }

    fn fetch_page(&mut self, id: RecordId) {
        if let Some(journal) = self.storage.journal() {
            journal.fetch_page(id);
        }
    }

    fn dropped(&mut self, dropped: Dropped) {
        self.reports.add_drop(dropped, self.links);
    }

    fn hint(&mut self, hint: Hint) {
        self.reports.add_hint(hint, self.links);
    }

    fn trace(&mut self, step: Step) {
        self.reports.add_step(step, self.links);
    }
}
