//! Lists of what exists besides queues, for export and for dashboards.

use crate::broker::Broker;
use crate::channel::Mode;
use crate::routing::Destination;
use crate::{Address, ConnectionId};
use leveret_codec::method::ExchangeDeclare;
use leveret_codec::{BStr, Table};

/// A binding.
#[derive(Debug, Clone, Copy)]
pub struct BindingInfo<'a> {
    /// Its virtual host.
    pub vhost: &'a BStr,
    /// The exchange that it leads from.
    pub source: &'a BStr,
    /// The queue or the exchange that it leads to.
    pub destination: &'a BStr,
    /// Which of the two that is.
    pub is_to_queue: bool,
    /// Its key or pattern.
    pub routing_key: &'a BStr,
    /// Its arguments, sorted by key.
    pub arguments: Table<'a>,
}

/// An exchange.
#[derive(Debug, Clone, Copy)]
pub struct ExchangeInfo<'a> {
    /// Its virtual host.
    pub vhost: &'a BStr,
    /// The method that would declare it.
    pub declare: ExchangeDeclare<'a>,
    /// How many messages wait in it, if it is a delayed exchange.
    pub delayed: Option<u32>,
}

/// An open channel.
#[derive(Debug, Clone, Copy)]
pub struct ChannelInfo {
    /// Whose it is.
    pub address: Address,
    /// For each new consumer, or 0.
    pub prefetch: u16,
    /// For the whole channel, or 0.
    pub global_prefetch: u16,
    /// Its subscriptions.
    pub consumers: u32,
    /// The messages that it holds.
    pub unacked: u32,
    /// Whether it is a confirm channel.
    pub confirms: bool,
    /// Whether it is in `tx` mode.
    pub transactional: bool,
}

impl Broker {
    /// The names of the virtual hosts.
    pub fn vhosts(&self) -> impl Iterator<Item = &BStr> {
        self.vhost_names.keys().map(AsRef::as_ref)
    }

    /// Every exchange but the default ones.
    pub fn exchanges(&self) -> impl Iterator<Item = ExchangeInfo<'_>> {
        self.exchanges.iter().map(|(_, exchange)| {
            let declare = ExchangeDeclare {
                exchange: exchange.name.as_ref(),
                kind: exchange.kind().into(),
                durable: exchange.durable,
                auto_delete: exchange.auto_delete,
                internal: exchange.internal,
                arguments: exchange.arguments.as_table(),
                ..Default::default()
            };
            let delayed = exchange.delay_queue.map(|queue| self.queues[queue].ready.len());
            ExchangeInfo { vhost: self.vhosts[exchange.vhost].name.as_ref(), declare, delayed }
        })
    }

    /// Every binding but the implicit ones of the default exchanges.
    pub fn bindings(&self) -> impl Iterator<Item = BindingInfo<'_>> {
        self.exchanges.iter().flat_map(move |(_, source)| {
            source.routes.bindings().iter().map(move |binding| BindingInfo {
                vhost: self.vhosts[source.vhost].name.as_ref(),
                source: source.name.as_ref(),
                destination: match binding.destination {
                    Destination::Queue(id) => self.queues[id].definition.name.as_ref(),
                    Destination::Exchange(id) => self.exchanges[id].name.as_ref(),
                },
                is_to_queue: matches!(binding.destination, Destination::Queue(_)),
                routing_key: binding.key.as_ref(),
                arguments: binding.arguments.as_table(),
            })
        })
    }

    /// The channels of a connection.
    pub fn channels(&self, id: ConnectionId) -> impl Iterator<Item = ChannelInfo> {
        let ids = self.connections.get(id).into_iter().flat_map(|connection| connection.channels.iter());
        ids.map(|&id| &self.channels[id]).map(|channel| ChannelInfo {
            address: channel.address,
            prefetch: channel.prefetch,
            global_prefetch: channel.window.limit as u16,
            consumers: channel.consumers.len() as u32 + u32::from(channel.reply_consumer.is_some()),
            unacked: channel.unacked.len() as u32,
            confirms: matches!(channel.mode, Mode::Confirming { .. }),
            transactional: matches!(channel.mode, Mode::Transactional(_)),
        })
    }
}
