//! Virtual hosts, exchanges and bindings, and the routing of a message through them. It knows queues only by id.

mod exchange;
mod headers;
mod routes;
mod routing;
mod topic;
mod vhost;

pub use exchange::DELAYED_EXCHANGE;
pub(crate) use exchange::{Exchange, check_not_default};
pub(crate) use routes::{Binding, Destination};
pub(crate) use routing::Start;
pub(crate) use vhost::Vhost;

use crate::error::{Error, ensure};
use crate::events::{Out, undefine};
use crate::ids::{Arena, DelayId, ExchangeId, IdMap, QueueId, RecordId, VhostId};
use crate::names::{Keys, NameMap};
use leveret_codec::method::ExchangeDeclare;
use leveret_codec::{BStr, BString};
use routes::Bindings;
use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

/// Each with its type, and whether it is internal.
const STANDARD_EXCHANGES: [(&str, &str, bool); 7] = [
    ("amq.direct", "direct", false),
    ("amq.fanout", "fanout", false),
    ("amq.topic", "topic", false),
    ("amq.headers", "headers", false),
    ("amq.match", "headers", false),
    ("amq.rabbitmq.trace", "topic", true),
    ("amq.rabbitmq.log", "topic", true),
];

pub(crate) struct Topology {
    keys: Keys,
    vhost_names: NameMap<VhostId>,
    vhosts: Arena<VhostId, Vhost>,
    exchanges: Arena<ExchangeId, Exchange>,
    /// The bindings that lead to each queue or exchange, so that deleting one scans nothing. No map is empty.
    inbound: IdMap<Destination, Bindings>,
    buffers: routing::Buffers,
}

impl Topology {
    /// It has the virtual host `/`.
    pub fn new(keys: Keys) -> Self {
        let mut topology = Self {
            keys,
            vhost_names: NameMap::with_hasher(keys),
            vhosts: Arena::default(),
            exchanges: Arena::default(),
            inbound: IdMap::default(),
            buffers: routing::Buffers::default(),
        };
        topology.add_vhost("/".into(), None);
        topology
    }

    pub fn vhost(&self, name: &BStr) -> Option<VhostId> {
        self.vhost_names.get(name).copied()
    }

    pub fn vhosts(&self) -> impl Iterator<Item = &Vhost> {
        self.vhost_names.values().map(|&id| &self.vhosts[id])
    }

    /// Creates a virtual host with the standard exchanges.
    pub fn add_vhost(&mut self, name: &BStr, record: Option<RecordId>) -> VhostId {
        let id = self.vhosts.insert(Vhost::new(name, record, self.keys));
        self.vhost_names.insert(name.into(), id);
        for (exchange, kind, internal) in STANDARD_EXCHANGES {
            let (exchange, kind) = (exchange.into(), kind.into());
            let declare = ExchangeDeclare { exchange, kind, durable: true, internal, ..Default::default() };
            self.add_exchange(self.prepare_exchange(id, declare).expect("a standard type"), None, None);
        }
        id
    }

    /// The virtual host must be empty.
    pub fn remove_vhost(&mut self, id: VhostId, out: Out) {
        let vhost = self.vhosts.remove(id).expect("a live virtual host");
        self.vhost_names.shift_remove(vhost.name());
        undefine(vhost.record, out);
    }

    pub fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges.values()
    }

    /// The exchange that a declare would make. Fails if there is no such type.
    pub fn prepare_exchange(&self, vhost: VhostId, declare: ExchangeDeclare) -> Result<Exchange, Error> {
        Exchange::new(vhost, declare, self.keys)
    }

    pub fn add_exchange(
        &mut self,
        mut exchange: Exchange,
        record: Option<RecordId>,
        delay: Option<DelayId>,
    ) -> ExchangeId {
        (exchange.record, exchange.delay) = (record, delay);
        exchange.set_policy(None, None);
        let (vhost, name) = (exchange.vhost, exchange.name.clone());
        let id = self.exchanges.insert(exchange);
        self.vhosts[vhost].exchanges.insert(name, id);
        id
    }

    pub fn set_policy(&mut self, id: ExchangeId, name: Option<BString>, alternate: Option<BString>) {
        self.exchanges[id].set_policy(name, alternate);
    }

    /// Deletes an exchange with the bindings from it and to it. Returns as [`unbind`](Self::unbind) does.
    pub fn remove_exchange(&mut self, id: ExchangeId, out: Out) -> Vec<DelayId> {
        let (mut bindings, mut delays) = (Vec::new(), Vec::new());
        self.take_exchange(id, &mut bindings, &mut delays, out);
        delays.append(&mut self.unbind(bindings, out));
        delays
    }

    fn take_exchange(&mut self, id: ExchangeId, bindings: &mut Vec<Binding>, delays: &mut Vec<DelayId>, out: Out) {
        let exchange = self.exchanges.remove(id).expect("a live exchange");
        undefine(exchange.record, out);
        self.vhosts[exchange.vhost].exchanges.swap_remove(&exchange.name);
        delays.extend(exchange.delay);
        bindings.extend(exchange.bindings().chain(self.bindings_to(Destination::Exchange(id))).cloned());
    }

    pub fn bindings_to(&self, destination: Destination) -> impl Iterator<Item = &Binding> {
        self.inbound.get(&destination).into_iter().flat_map(Bindings::keys)
    }

    pub fn is_bound(&self, binding: &Binding) -> bool {
        self.exchanges[binding.source].routes.bindings().contains_key(binding)
    }

    pub fn check_binding(&self, binding: &Binding) -> Result<(), Error> {
        match self.exchanges[binding.source].routes.kind() == "headers" {
            true => headers::check_match_argument(binding.arguments.as_table()),
            false => Ok(()),
        }
    }

    /// False if the binding was there already.
    pub fn bind(&mut self, binding: &Binding) -> bool {
        self.exchanges[binding.source].routes.bind(binding)
            && self.inbound.entry(binding.destination).or_default().insert(binding.clone(), None).is_none()
    }

    pub fn set_binding_record(&mut self, binding: Binding, record: RecordId) {
        self.inbound[&binding.destination].insert(binding, Some(record));
    }

    /// Removes bindings. An auto-delete exchange goes with its last one, and the bindings to it go with it. Returns the
    /// delays of the exchanges that have gone, which the caller must remove.
    pub fn unbind(&mut self, mut bindings: Vec<Binding>, out: Out) -> Vec<DelayId> {
        let mut delays = Vec::new();
        while let Some(binding) = bindings.pop() {
            if let Some(inbound) = self.inbound.get_mut(&binding.destination) {
                undefine(inbound.remove(&binding).flatten(), out);
                if inbound.is_empty() {
                    self.inbound.swap_remove(&binding.destination);
                }
            }
            if let Some(source) = self.exchanges.get_mut(binding.source)
                && source.routes.unbind(&binding)
                && source.is_auto_delete()
                && source.routes.bindings().is_empty()
            {
                self.take_exchange(binding.source, &mut bindings, &mut delays, out);
            }
        }
        delays
    }

    pub fn audit(&self, queue_exists: impl Fn(QueueId) -> bool) -> Result<(), Error> {
        let outbound: BTreeSet<_> = self.exchanges.values().flat_map(Exchange::bindings).collect();
        ensure(
            outbound == self.inbound.values().flat_map(Bindings::keys).collect(),
            "a binding is listed at both ends",
        )?;
        let exists = |destination: &Destination| match *destination {
            Destination::Queue(id) => queue_exists(id),
            Destination::Exchange(id) => self.exchanges.get(id).is_some(),
        };
        ensure(self.inbound.keys().all(exists), "a binding has a destination")
    }
}

impl Index<VhostId> for Topology {
    type Output = Vhost;

    #[inline]
    fn index(&self, id: VhostId) -> &Vhost {
        &self.vhosts[id]
    }
}

impl IndexMut<VhostId> for Topology {
    fn index_mut(&mut self, id: VhostId) -> &mut Vhost {
        &mut self.vhosts[id]
    }
}

impl Index<ExchangeId> for Topology {
    type Output = Exchange;

    fn index(&self, id: ExchangeId) -> &Exchange {
        &self.exchanges[id]
    }
}
