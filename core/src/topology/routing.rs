//! Which queues a message reaches.

use super::routes::{Destination, Scratch};
use super::{Topology, Vhost};
use crate::delay::delay_of;
use crate::error::{Error, refusal};
use crate::ids::{ExchangeId, IdSet, Target, VhostId};
use crate::message::Message;
use crate::names::is_reply_name;
use crate::time::Micros;
use leveret_codec::BStr;

/// The exchange at which a message starts.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    Default,
    Exchange(ExchangeId),
}

/// Buffers that each routing reuses.
#[derive(Default)]
pub(super) struct Buffers {
    targets: Vec<Target>,
    found: Vec<Destination>,
    scratch: Scratch,
}

impl Topology {
    /// `None` if there is no such exchange, or the virtual host is gone.
    #[inline]
    pub fn start(&self, vhost: VhostId, name: &BStr) -> Option<Start> {
        let vhost = self.vhosts.get(vhost)?;
        if name.is_empty() { Some(Start::Default) } else { vhost.exchange(name).map(Start::Exchange) }
    }

    /// As [`start`](Self::start), for a client's publish.
    #[inline]
    pub fn start_of_publish(&self, vhost: VhostId, name: &BStr) -> Result<Start, Error> {
        let resource = || self.vhosts[vhost].exchange_resource(name);
        match self.start(vhost, name) {
            None => Err(resource().not_found()),
            Some(Start::Exchange(id)) if self.exchanges[id].is_internal() => {
                Err(refusal!(AccessRefused, "cannot publish to internal {}", resource()))
            }
            Some(start) => Ok(start),
        }
    }

    /// Where the message goes, each target once, oldest queue first. [Give the list back](Self::recycle) afterwards.
    #[inline]
    pub fn route(&mut self, vhost: VhostId, start: Start, message: &Message) -> Vec<Target> {
        let mut targets = std::mem::take(&mut self.buffers.targets);
        targets.clear();
        match start {
            Start::Default => {
                for key in message.routing_keys() {
                    if let Some(target) = by_name(&self.vhosts[vhost], key) {
                        targets.push(target);
                    }
                }
            }
            Start::Exchange(first) => self.follow(vhost, first, message, &mut targets),
        }
        if targets.len() > 1 {
            targets.sort_unstable();
            targets.dedup();
        }
        targets
    }

    #[inline]
    pub fn recycle(&mut self, targets: Vec<Target>) {
        self.buffers.targets = targets;
    }

    #[inline]
    fn follow(&mut self, vhost: VhostId, first: ExchangeId, message: &Message, targets: &mut Vec<Target>) {
        let Buffers { found, scratch, .. } = &mut self.buffers;
        // Both stay empty, and so cost nothing, unless an exchange leads to another.
        let (mut pending, mut seen) = (Vec::new(), IdSet::default());
        let mut next = Some(first);
        while let Some(id) = next {
            let exchange = &self.exchanges[id];
            found.clear();
            if let Some(delay) = exchange.delay().filter(|_| delay_of(message).is_some()) {
                targets.push(Target::Delay(delay));
            } else {
                exchange.routes.find(message, scratch, found);
                let alternate = exchange.alternate().filter(|_| found.is_empty());
                pending.extend(alternate.and_then(|name| self.vhosts[vhost].exchange(name)));
            }
            for &destination in &*found {
                match destination {
                    Destination::Queue(queue) => targets.push(Target::Queue(queue)),
                    Destination::Exchange(exchange) => pending.push(exchange),
                }
            }
            next = std::iter::from_fn(|| pending.pop()).find(|&exchange| exchange != first && seen.insert(exchange));
        }
    }

    /// Whether the exchange may give its hint about an ignored delay now.
    pub fn may_hint(&mut self, vhost: VhostId, start: Start, now: Micros) -> bool {
        match start {
            Start::Default => self.vhosts[vhost].delay_hint.allows(now),
            Start::Exchange(id) => self.exchanges[id].delay_hint.allows(now),
        }
    }
}

#[inline]
fn by_name(vhost: &Vhost, name: &BStr) -> Option<Target> {
    match is_reply_name(name) {
        true => Some(Target::Requester(vhost.requester(name))),
        false => vhost.queue(name).map(Target::Queue),
    }
}
