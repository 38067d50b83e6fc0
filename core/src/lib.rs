//! The thinnest broker: named queues, publish, consume and ack.
#![allow(missing_docs)]

mod config;
mod effects;
mod error;
mod time;

pub use {config::*, effects::*, error::*, time::*};

use leveret_codec::method::*;
use leveret_codec::{BStr, BString, Content};
use std::collections::{BTreeMap, VecDeque};

pub type ConnectionId = u32;
pub type ChannelId = Address;

pub struct Client<'a> {
    pub peer: u32,
    pub vhost: &'a BStr,
    pub user: &'a BStr,
}

#[derive(Default)]
struct Queue {
    ready: VecDeque<(usize, Box<[u8]>)>,
    unacked: VecDeque<(usize, Box<[u8]>)>,
    consumer: Option<Address>,
    tag: u64,
}

#[derive(Default)]
pub struct Broker {
    config: Config,
    name: BString,
    queues: BTreeMap<BString, Queue>,
    prefetch: usize,
}

impl Broker {
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }
    pub fn config(&self) -> &Config {
        &self.config
    }
    pub fn connect(&mut self, client: Client) -> Result<ConnectionId, Error> {
        Ok(client.peer)
    }
    pub fn open_channel(&mut self, peer: ConnectionId, channel: u16) -> Result<ChannelId, Error> {
        Ok(Address { peer, channel })
    }
    pub fn close_channel(&mut self, _: Time, _: ChannelId, _: &mut dyn Effects) {}
    pub fn disconnect(&mut self, _: Time, _: ConnectionId, _: &mut dyn Effects) {}
    pub fn advance(&mut self, _: Time, _: &mut dyn Effects) {}
    pub fn admit(&mut self, _: Time, _: ChannelId, _: u64, _: &mut dyn Effects) -> Result<(), Error> {
        Ok(())
    }
    pub fn deadline(&self) -> Micros {
        NEVER
    }
    pub fn deadline_is_awaited(&self, _: bool) -> bool {
        false
    }
    pub fn has_work(&self) -> bool {
        false
    }
    pub fn memory_used(&self) -> u64 {
        0
    }

    pub fn publish(
        &mut self,
        _: Time,
        _: ChannelId,
        publish: BasicPublish,
        content: Content,
        out: &mut dyn Effects,
    ) -> Result<(), Error> {
        if let Some(queue) = self.queues.get_mut(publish.routing_key) {
            queue.ready.push_back((content.properties.len(), [content.properties, content.body].concat().into()));
        }
        self.dispatch(out);
        Ok(())
    }

    pub fn call(&mut self, _: Time, to: ChannelId, method: &Method, out: &mut dyn Effects) -> Result<(), Error> {
        let reply: Method = match *method {
            Method::QueueDeclare(QueueDeclare { queue, .. }) => {
                self.name = queue.into();
                self.queues.entry(queue.into()).or_default();
                QueueDeclareOk { queue, ..Default::default() }.into()
            }
            Method::QueueDelete(_) => QueueDeleteOk::default().into(),
            Method::BasicQos(qos) => {
                self.prefetch = qos.prefetch_count.into();
                BasicQosOk {}.into()
            }
            Method::BasicConsume(consume) => {
                self.queues.entry(consume.queue.into()).or_default().consumer = Some(to);
                BasicConsumeOk { consumer_tag: "consumer".into() }.into()
            }
            Method::BasicAck(_) => {
                self.queues.get_mut(&self.name).and_then(|queue| queue.unacked.pop_front());
                self.dispatch(out);
                return Ok(());
            }
            _ => return Err(refusal!(NotImplemented, "not in the first slice")),
        };
        out.send(to, &reply, None);
        self.dispatch(out);
        Ok(())
    }

    fn dispatch(&mut self, out: &mut dyn Effects) {
        let Some(queue) = self.queues.get_mut(&self.name) else { return };
        let Some(to) = queue.consumer else { return };
        while queue.unacked.len() < self.prefetch {
            let Some(message) = queue.ready.pop_front() else { return };
            queue.tag += 1;
            let (properties, body) = message.1.split_at(message.0);
            let (consumer_tag, routing_key) = ("consumer".into(), self.name.as_ref());
            let deliver = BasicDeliver { consumer_tag, delivery_tag: queue.tag, routing_key, ..Default::default() };
            out.send(to, &deliver.into(), Some(Content { properties, body }));
            queue.unacked.push_back(message);
        }
    }
}
