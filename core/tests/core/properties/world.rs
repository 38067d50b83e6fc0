//! Clients that do random things, and tell the model what they asked for.

use super::model::{ChannelState, Model, Source, Verdict};
use crate::support::*;
use fastrand::Rng;
use leveret_core::codec::method::*;
use leveret_core::codec::{Content, Properties, TableBuf};
use leveret_core::testing::*;
use leveret_core::{NEVER, QueueType};
use std::collections::{BTreeMap, BTreeSet};

const LANES: u8 = 3;
const LARGEST_BODY: usize = 4000;

/// A body, and the queues that it was routed to with their serial numbers.
type Routed = (String, Vec<(String, u32)>);

pub struct World {
    rng: Rng,
    driver: Driver,
    model: Model,
    connections: BTreeSet<Connection>,
    channels: Vec<Channel>,
    /// Each queue's serial number, which tells it from a later one of the same name.
    queues: BTreeMap<String, u32>,
    uncommitted: BTreeMap<Channel, Vec<Routed>>,
    /// Whether `dead-N` dead-letters back to `work-N`.
    has_loops: bool,
    serial: u32,
}

impl World {
    pub fn new(mut rng: Rng) -> Self {
        let config = Config {
            seed: [rng.u32(..); 4],
            memory_limit: if rng.u8(..3) == 0 { 30_000 } else { 1 << 30 },
            memory_margin: 0,
            max_message_size: LARGEST_BODY as u32,
            consumer_timeout: (rng.u8(..4) == 0).then_some(800),
            ..Config::default()
        };
        Self {
            has_loops: rng.u8(..3) == 0,
            rng,
            driver: Driver::new(config),
            model: Model::default(),
            connections: BTreeSet::new(),
            channels: Vec::new(),
            queues: BTreeMap::new(),
            uncommitted: BTreeMap::new(),
            serial: 0,
        }
    }

    pub fn step(&mut self) {
        while self.channels.len() < 4 {
            self.open();
        }
        let ch = self.channels[self.rng.usize(..self.channels.len())];
        let name = self.rng.choice(self.queues.keys()).cloned().unwrap_or("work-0".into());
        let queue = name.as_str().into();
        match self.rng.u8(..100) {
            0..10 => self.declare(ch),
            10..34 => self.publish(ch, 1),
            34 => self.publish(ch, 250),
            35..43 => self.consume(ch, &name),
            43..48 => {
                let no_ack = self.one_in(4);
                self.state(ch).sources.insert(None, Source { queue: name.clone(), no_ack, ..Source::default() });
                _ = self.driver.call(ch, BasicGet { reserved: 0, queue, no_ack });
            }
            48..68 => self.settle(ch),
            68..73 => self.set_prefetch(ch),
            73..79 => self.transact(ch),
            79..81 => {
                let tags = self.model.channels[&ch.address].sources.keys();
                let tag = self.rng.choice(tags).cloned().flatten().unwrap_or_default();
                self.driver.call(ch, BasicCancel { consumer_tag: tag.as_str().into(), no_wait: false }).unwrap();
            }
            81 => _ = self.driver.call(ch, QueuePurge { queue, ..Default::default() }),
            82 => _ = self.driver.call(ch, QueueDelete { queue, ..Default::default() }),
            83 => {
                self.unsettled(ch).into_iter().for_each(|tag| self.model.settle(ch.address, tag, Verdict::Refuse));
                self.driver.call(ch, BasicRecover { requeue: true }).unwrap();
            }
            84 => {
                self.model.close(ch.address);
                self.driver.close(ch);
            }
            85 => self.disconnect(ch.connection),
            86..89 => {
                let (peer, is_paused) = (ch.address.peer, self.one_in(3));
                _ = if is_paused { self.model.paused.insert(peer) } else { self.model.paused.remove(&peer) };
                self.driver.set_paused(ch.connection, is_paused);
            }
            // Time also passes with no `advance`, as it does between a host's turns.
            89..91 => self.driver.skip(millis(self.rng.u64(..100))),
            _ => {
                self.driver.skip(millis(self.rng.u64(..2) * self.rng.u64(..500)));
                self.driver.work();
            }
        }
        self.check();
    }

    /// Closes and deletes everything, checks that nothing is left, and returns what the run came to.
    pub fn finish(mut self) -> BTreeSet<&'static str> {
        for connection in std::mem::take(&mut self.connections) {
            self.disconnect(connection);
            self.check();
        }
        let janitor = self.driver.channel();
        for name in self.queues.clone().keys() {
            self.driver.call(janitor, QueueDelete { queue: name.as_str().into(), ..Default::default() }).unwrap();
            self.check();
        }
        self.driver.disconnect(janitor.connection);
        self.driver.run_until_idle();
        self.check();

        let broker = self.driver.broker();
        assert!(self.model.is_empty(), "every message is accounted for");
        assert_eq!((broker.queues().count(), broker.memory_used(), broker.deadline()), (0, 0, NEVER));
        if !self.has_loops {
            assert_eq!(broker.totals().dead_lettered, self.model.dead.len() as u64);
        }
        self.model.reached
    }

    fn observe(&mut self) {
        self.model.observe(self.driver.effects());
        self.channels.retain(|ch| self.model.channels.contains_key(&ch.address));
        self.forget_deleted_queues();
    }

    fn forget_deleted_queues(&mut self) {
        self.queues.retain(|name, _| self.driver.broker().queues().any(|queue| queue.name == name));
    }

    fn check(&mut self) {
        self.driver.broker().audit().unwrap();
        self.observe();
        self.model.check(self.driver.broker());
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    fn state(&mut self, ch: Channel) -> &mut ChannelState {
        self.model.channels.get_mut(&ch.address).unwrap()
    }

    fn open(&mut self) {
        let sibling = self.channels.get(self.rng.usize(..4));
        let ch = match sibling {
            Some(sibling) => self.driver.open(sibling.connection).unwrap(),
            None => self.driver.channel(),
        };
        let is_transactional = self.one_in(4);
        if is_transactional {
            self.driver.call(ch, TxSelect {}).unwrap();
        } else if self.one_in(2) {
            self.driver.call(ch, ConfirmSelect::default()).unwrap();
        }
        self.model.channels.entry(ch.address).or_default().is_transactional = is_transactional;
        self.connections.insert(ch.connection);
        self.channels.push(ch);
    }

    fn disconnect(&mut self, connection: Connection) {
        self.model.close(connection.address);
        self.driver.disconnect(connection);
    }

    fn declare(&mut self, ch: Channel) {
        let (lane, is_work) = (self.rng.u8(..LANES), !self.one_in(3));
        let [name, partner] =
            if is_work { ["work", "dead"] } else { ["dead", "work"] }.map(|it| format!("{it}-{lane}"));
        if self.queues.contains_key(&name) {
            return;
        }
        let (mut spec, is_quorum) = (queue(&name), self.one_in(3));
        let dead_letters = if is_work { !self.one_in(4) } else { self.has_loops };
        if dead_letters {
            spec = spec.dead_letter_to("", &partner);
        }
        spec = match is_quorum && dead_letters && self.one_in(2) {
            true => spec.at_least_once(),
            false => spec.overflow(
                [Overflow::DropHead, Overflow::RejectPublish, Overflow::RejectPublishDlx][self.rng.usize(..3)],
            ),
        };
        let by_type = if is_quorum { ("x-delivery-limit", 0..3) } else { ("x-max-priority", 1..4) };
        for (key, range) in [
            ("x-message-ttl", 0..600),
            ("x-expires", 500..3000),
            ("x-max-length", 0..8),
            ("x-max-length-bytes", 0..400_000),
            ("x-consumer-timeout", 100..2000),
            by_type,
        ] {
            if self.one_in(4) {
                spec = spec.number(key, self.rng.i64(range));
            }
        }
        spec = spec.argument("x-single-active-consumer", Value::Bool(self.one_in(5)));
        if is_quorum {
            spec = spec.quorum();
        } else {
            (spec.exclusive, spec.auto_delete) = (self.one_in(10), self.one_in(8));
        }
        self.driver.call(ch, spec.declaration()).unwrap();
        if is_work {
            self.driver.call(ch, QueueBind { exchange: "amq.fanout".into(), ..Default::default() }).unwrap();
        }
        let serial = self.next_serial();
        self.queues.insert(name, serial);
    }

    fn publish(&mut self, ch: Channel, count: usize) {
        let (is_fanout, key) = (self.one_in(4), format!("work-{}", self.rng.u8(..LANES)));
        let exchange = if is_fanout { "amq.fanout" } else { "" }.into();
        let publish = BasicPublish { exchange, routing_key: key.as_str().into(), ..Default::default() };
        for _ in 0..count {
            let is_target = |name: &str| if is_fanout { name.starts_with("work") } else { name == key };
            let targets = self.queues.clone().into_iter().filter(|(name, _)| is_target(name)).collect();
            let body = self.next_serial().to_string();
            let size = if count > 1 || self.one_in(3) { self.rng.usize(LARGEST_BODY / 2..LARGEST_BODY) } else { 0 };
            let expiration = self.one_in(6).then(|| self.rng.u32(..400).to_string());
            let (expiration, priority) = (expiration.as_deref().map(Into::into), Some(self.rng.u8(..7)));
            let properties = &Properties { expiration, priority, ..Default::default() }.encode();

            if self.driver.publish(ch, publish, Content { properties, body: &padded(&body, size) }).is_err() {
                return self.model.publish(&body, &[]);
            } else if self.state(ch).is_transactional {
                self.uncommitted.entry(ch).or_default().push((body, targets));
            } else {
                // A publish waits for the deletion of a queue that has ended, and then does not reach it.
                self.forget_deleted_queues();
                self.arrive((body, targets));
            }
            self.observe();
        }
    }

    fn arrive(&mut self, (body, targets): Routed) {
        let surviving = targets.into_iter().filter(|(name, serial)| self.queues.get(name) == Some(serial));
        self.model.publish(&body, &surviving.map(|(name, _)| name).collect::<Vec<_>>());
    }

    fn consume(&mut self, ch: Channel, name: &str) {
        let (tag, no_ack, exclusive) = (self.next_serial().to_string(), self.one_in(6), self.one_in(15));
        let is_quorum = self.driver.broker().queues().any(|it| it.name == name && it.kind == QueueType::Quorum);
        let state = self.state(ch);
        let source = Source { queue: name.into(), no_ack, prefetch: state.prefetch, is_quorum };
        state.sources.insert(Some(tag.clone()), source);
        let arguments = TableBuf::from_iter([("x-priority", Value::I8(self.rng.i8(0..4) / 3))]);
        let (queue, consumer_tag, arguments) = (name.into(), tag.as_str().into(), arguments.as_table());
        _ = self
            .driver
            .call(ch, BasicConsume { queue, consumer_tag, no_ack, exclusive, arguments, ..Default::default() });
    }

    fn unsettled(&mut self, ch: Channel) -> Vec<u64> {
        self.state(ch).held.iter().filter(|(_, held)| held.verdict.is_none()).map(|(&tag, _)| tag).collect()
    }

    fn settle(&mut self, ch: Channel) {
        if self.one_in(40) {
            self.driver.call(ch, BasicAck { delivery_tag: u64::MAX, multiple: false }).unwrap_err();
            return;
        }
        let tags = self.unsettled(ch);
        let Some(&delivery_tag) = self.rng.choice(&tags) else { return };
        let (multiple, verdict) = (self.one_in(4), if self.one_in(2) { Verdict::Ack } else { Verdict::Refuse });
        for tag in tags.into_iter().filter(|&tag| tag == delivery_tag || (multiple && tag < delivery_tag)) {
            match self.state(ch).is_transactional {
                true => self.state(ch).held.get_mut(&tag).unwrap().verdict = Some(verdict),
                false => self.model.settle(ch.address, tag, verdict),
            }
        }
        let method: Method = match verdict {
            Verdict::Ack => BasicAck { delivery_tag, multiple }.into(),
            Verdict::Refuse => BasicNack { delivery_tag, multiple, requeue: self.rng.bool() }.into(),
        };
        self.driver.call(ch, method).unwrap();
    }

    fn set_prefetch(&mut self, ch: Channel) {
        let (prefetch_count, global) = (self.rng.u16(..5), self.one_in(2));
        let state = self.state(ch);
        state.has_drifted |= global && state.held.values().any(|held| held.verdict.is_some());
        // As in RabbitMQ, a per-consumer limit lifts the shared one.
        (state.prefetch, state.global_prefetch) =
            if global { (state.prefetch, prefetch_count) } else { (prefetch_count, 0) };
        self.driver.call(ch, BasicQos { prefetch_size: 0, prefetch_count, global }).unwrap();
    }

    fn transact(&mut self, ch: Channel) {
        if !self.state(ch).is_transactional {
            return;
        }
        let publishes = self.uncommitted.remove(&ch).unwrap_or_default();
        let held = self.state(ch).held.iter_mut();
        let verdicts: Vec<_> = held.filter_map(|(&tag, held)| Some((tag, held.verdict.take()?))).collect();
        if self.one_in(3) {
            return self.driver.call(ch, TxRollback {}).unwrap();
        }
        publishes.into_iter().for_each(|routed| self.arrive(routed));
        verdicts.into_iter().for_each(|(tag, verdict)| self.model.settle(ch.address, tag, verdict));
        _ = self.driver.call(ch, TxCommit {});
    }
}
