//! A durable broker, its storage and its clients, taking the steps of a script.

use super::script::{ADMIN, Action, Step};
use crate::support::unpadded;
use fastrand::Rng;
use leveret_core::codec::method::*;
use leveret_core::codec::{Content, Method, Properties, TableBuf, Value};
use leveret_core::*;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shortage {
    Disk,
    Memory,
}

#[derive(Default)]
struct World {
    stored: BTreeMap<RecordId, Vec<u8>>,
    /// Those of them that a restart would not bring back.
    spilled: BTreeSet<RecordId>,
    definitions: BTreeSet<RecordId>,
    pages: BTreeMap<RecordId, Vec<PagedEntry>>,
    /// Messages and pages.
    reads: Vec<RecordId>,
    is_resumed: bool,
    /// For each client, the bodies that it has got. Their tags count from 1.
    delivered: BTreeMap<u32, Vec<String>>,
    /// The counts in the replies to purges and deletes.
    counts: BTreeMap<u32, Vec<u32>>,
}

impl Effects for World {
    fn send(&mut self, to: Address, method: &Method, content: Option<Content>) {
        match *method {
            Method::BasicDeliver(_) | Method::BasicGetOk(_) => {
                self.delivered.entry(to.peer).or_default().push(unpadded(content.unwrap().body))
            }
            Method::QueuePurgeOk(QueuePurgeOk { message_count })
            | Method::QueueDeleteOk(QueueDeleteOk { message_count }) => {
                self.counts.entry(to.peer).or_default().push(message_count)
            }
            Method::ChannelClose(_) | Method::ConnectionClose(_) => panic!("refused: {method:?}"),
            _ => {}
        }
    }

    fn confirm(&mut self, _: Address, _: Confirm) {}

    fn resume(&mut self, _: Address) {
        self.is_resumed = true;
    }

    fn record(&mut self, fact: Fact) {
        match fact {
            Fact::Enqueued { entry, message, .. } => _ = self.stored.insert(entry.id, message.to_vec()),
            Fact::Settled { id } => _ = self.stored.remove(&id).expect("a stored message"),
            Fact::Paged { page, entries, .. } => self.pages.entry(page).or_default().extend(entries),
            Fact::Defined { id, .. } => _ = self.definitions.insert(id),
            Fact::Undefined { id } => assert!(self.definitions.remove(&id), "a stored definition"),
            Fact::Delivered { .. } => {}
        }
    }

    fn spill(&mut self, id: RecordId, message: &[u8], _: Option<NonZeroU64>) -> Option<NonZeroU64> {
        self.stored.insert(id, message.to_vec());
        self.spilled.insert(id);
        None
    }

    fn fetch(&mut self, id: RecordId) -> u32 {
        self.reads.push(id);
        self.stored[&id].len() as u32
    }

    fn fetch_page(&mut self, id: RecordId) {
        self.reads.push(id);
    }
}

#[derive(Debug, PartialEq)]
pub struct FinalState {
    /// The order among dead letters from different queues is a matter of when they arrived, so sinks are sorted.
    queues: BTreeMap<String, Vec<String>>,
    delivered: BTreeMap<u32, Vec<String>>,
    /// Only those of the `jobs` queues, since the count for a sink leaves out what waits for room.
    counts: BTreeMap<u32, Vec<u32>>,
    dropped: Vec<(Reason, u64)>,
    stored: (usize, usize),
}

pub struct Run {
    pub broker: Broker,
    world: World,
    now: u64,
    /// `None` has no limits.
    pace: Option<Rng>,
    shortage: Option<Shortage>,
    clients: BTreeMap<u32, (ConnectionId, ChannelId)>,
    pub reached: BTreeSet<&'static str>,
}

impl Run {
    pub fn unlimited() -> Self {
        Self::new(Config { work_per_call: u32::MAX, ..Config::default() }, None, None)
    }

    pub fn paced(mut rng: Rng, shortage: Option<Shortage>) -> Self {
        let memory_limit = if shortage == Some(Shortage::Memory) { 600 } else { 1 << 30 };
        let config = Config { work_per_call: 0, cache_size: 0, memory_limit, ..Config::default() };
        let reports_drops = rng.bool();
        let mut run = Self::new(config, Some(rng), shortage);
        run.broker.report_drops(reports_drops);
        run
    }

    fn new(config: Config, pace: Option<Rng>, shortage: Option<Shortage>) -> Self {
        let mut broker = Broker::new(config);
        broker.restore(Time::default(), 0, 0).finish();
        Self {
            broker,
            world: World::default(),
            now: 0,
            pace,
            shortage,
            clients: BTreeMap::new(),
            reached: BTreeSet::new(),
        }
    }

    pub fn delivered_to(&self, client: u32) -> usize {
        self.world.delivered.get(&client).map_or(0, Vec::len)
    }

    fn time(&self) -> Time {
        Time::from_millis(self.now)
    }

    /// Finishes one read, or does one call's work. False if there is neither.
    fn work(&mut self) -> bool {
        let (reads, has_work) = (&mut self.world.reads, self.broker.has_work());
        if !reads.is_empty() && (!has_work || self.pace.as_mut().is_none_or(|rng| rng.u8(..4) == 0)) {
            let id = reads.swap_remove(self.pace.as_mut().map_or(0, |rng| rng.usize(..reads.len())));
            if let Some(entries) = self.world.pages.remove(&id) {
                self.broker.load_page(id, entries);
                self.reached.insert("page");
            } else {
                self.broker.load(id, self.world.stored.get(&id).map(Vec::as_slice));
                self.reached.insert("read");
            }
            return true;
        }
        let is_due = self.broker.deadline() <= self.time().monotonic;
        self.broker.advance(self.time(), &mut self.world);
        let (disk, memory) = self.broker.awaiting_room();
        let seen = [(disk > 0, "awaited disk"), (memory > 0, "awaited memory")];
        self.reached.extend(seen.into_iter().filter(|it| it.0).map(|it| it.1));
        has_work || is_due
    }

    #[track_caller]
    fn work_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        for _ in 0..1_000_000 {
            if is_done(self) {
                return;
            }
            assert!(self.work() || is_done(self), "it waits for something that never comes");
        }
        panic!("it never comes to rest");
    }

    fn rest(&mut self) {
        while self.work() {}
    }

    fn command(
        &mut self,
        client: u32,
        attempt: impl Fn(&mut Broker, Time, ChannelId, &mut World) -> Result<Progress, Error>,
    ) {
        let (_, channel) = *self.clients.entry(client).or_insert_with(|| {
            let connection = self.broker.connect(Client::guest(client)).unwrap();
            (connection, self.broker.open_channel(connection, 1).unwrap())
        });
        loop {
            self.world.is_resumed = false;
            if attempt(&mut self.broker, Time::from_millis(self.now), channel, &mut self.world).unwrap()
                == Progress::Done
            {
                return;
            }
            self.reached.insert("command waited");
            self.work_until(|run| run.world.is_resumed);
        }
    }

    fn call<'a>(&mut self, client: u32, method: impl Into<Method<'a>>) {
        let method = method.into();
        self.command(client, |broker, now, channel, out| broker.try_call(now, channel, &method, out));
    }

    /// Deleting a queue is the documented way to be rid of its dead letters that wait for disk space.
    fn make_room_on_disk(&mut self) {
        self.broker.set_storage_room(StorageRoom::Plenty, u64::MAX);
        self.work_until(|run| run.broker.awaiting_room().0 == 0);
    }

    pub fn take(&mut self, Step { client, heard, action }: &Step) {
        let (client, now) = (*client, self.time());
        self.work_until(|run| run.delivered_to(client) >= *heard);
        match *action {
            Action::Wait(millis) => self.wait(millis),
            Action::Declare(ref queue) => self.call(client, queue.declaration()),
            Action::DeclareExchange(name) => {
                let arguments = TableBuf::from_iter([("x-delayed-type", Value::text("fanout"))]);
                let kind = if name == "later" { DELAYED_EXCHANGE } else { "fanout" }.into();
                let (exchange, arguments) = (name.into(), arguments.as_table());
                self.call(client, ExchangeDeclare { exchange, kind, durable: true, arguments, ..Default::default() });
            }
            Action::DeleteExchange(name) => {
                if name == "later" {
                    self.make_room_on_disk();
                }
                self.call(client, ExchangeDelete { exchange: name.into(), ..Default::default() })
            }
            Action::Bind(exchange, queue) => {
                self.call(client, QueueBind { queue: queue.into(), exchange: exchange.into(), ..Default::default() })
            }
            Action::Unbind(exchange, queue) => {
                self.call(client, QueueUnbind { queue: queue.into(), exchange: exchange.into(), ..Default::default() })
            }
            Action::Publish { exchange, key, ref bodies, delay, ttl, priority } => {
                let (headers, ttl) =
                    (TableBuf::from_iter([("x-delay", Value::I64(delay))]), ttl.map(|it| it.to_string()));
                let (headers, expiration) = (Some(headers.as_table()), ttl.as_deref().map(Into::into));
                let properties = &Properties { headers, expiration, priority, ..Default::default() }.encode();
                let publish = BasicPublish { exchange: exchange.into(), routing_key: key.into(), ..Default::default() };
                for body in bodies.clone().map(|serial| serial.to_string()) {
                    let content = Content { properties, body: body.as_bytes() };
                    self.command(client, |broker, now, channel, out| {
                        broker.try_publish(now, channel, publish, content, out)
                    });
                }
            }
            Action::Consume(queue, prefetch_count) => {
                self.call(client, BasicQos { prefetch_count, ..Default::default() });
                self.call(
                    client,
                    BasicConsume { queue: queue.into(), consumer_tag: "tag".into(), ..Default::default() },
                );
            }
            Action::Get(queue) => self.call(client, BasicGet { queue: queue.into(), ..Default::default() }),
            Action::Cancel => self.call(client, BasicCancel { consumer_tag: "tag".into(), no_wait: false }),
            Action::Ack(delivery_tag) => self.call(client, BasicAck { delivery_tag, multiple: true }),
            Action::Nack(delivery_tag, requeue) => {
                self.call(client, BasicNack { delivery_tag, multiple: true, requeue })
            }
            Action::Disconnect => {
                if let Some((connection, _)) = self.clients.remove(&client) {
                    self.work_until(|run| run.broker.finish_commands(connection, None) == Progress::Done);
                    self.broker.disconnect(now, connection, &mut self.world);
                }
            }
            Action::Purge(queue) => self.call(client, QueuePurge { queue: queue.into(), ..Default::default() }),
            Action::Delete(queue) => {
                if !queue.starts_with("sink") {
                    self.make_room_on_disk();
                }
                self.call(client, QueueDelete { queue: queue.into(), ..Default::default() })
            }
            Action::Policy(ref definition) => self.set_policy(definition.as_ref()),
        }
        if self.broker.is_settling() {
            self.reached.insert("long settlement");
        }
        self.broker.audit().unwrap();
        self.pause_or_rest();
    }

    fn pause_or_rest(&mut self) {
        let Some(rng) = &mut self.pace else { return self.rest() };
        let (calls, is_full) = (rng.u8(..4), rng.u8(..8) > 0);
        if self.shortage == Some(Shortage::Disk) {
            self.broker.set_storage_room(if is_full { StorageRoom::Reserved } else { StorageRoom::Plenty }, u64::MAX);
        }
        (0..calls).for_each(|_| _ = self.work());
    }

    fn wait(&mut self, millis: u64) {
        let end = self.now + millis;
        while self.pace.is_none() && self.broker.deadline() < end * 1000 {
            self.now = self.broker.deadline().div_ceil(1000).max(self.now);
            self.rest();
        }
        self.now = end;
    }

    fn set_policy(&mut self, definition: Option<&TableBuf>) {
        let (now, last_id) = (self.time(), self.broker.last_id());
        self.work_until(|run| run.broker.has_caught_up(now.monotonic, last_id));
        let names = [("kind", "policy"), ("vhost", "/"), ("name", "p"), ("pattern", "^jobs")];
        let mut setting: TableBuf = names.into_iter().map(|(key, text)| (key, Value::text(text))).collect();
        match definition {
            Some(definition) => {
                setting.push("definition", Value::Table(definition.as_table()));
                self.broker.set(now, setting.as_table(), &mut self.world).unwrap()
            }
            None => _ = self.broker.unset(now, setting.as_table(), &mut self.world).unwrap(),
        }
    }

    pub fn final_state(&mut self) -> FinalState {
        self.broker.set_storage_room(StorageRoom::Plenty, u64::MAX);
        self.rest();
        let mut queues = BTreeMap::new();
        let names: Vec<_> = self.broker.queues().map(|queue| queue.name.to_string()).collect();
        for name in names.iter().filter(|name| name.starts_with("sink")) {
            // Only emptying a sink lets in the dead letters that wait for memory.
            let consume = BasicConsume { queue: name.as_str().into(), no_ack: true, ..Default::default() };
            let client = 1_000_000 + u32::from(name.as_bytes()[name.len() - 1]);
            self.call(client, consume);
        }
        self.rest();
        self.world.delivered.range_mut(1_000_000..).for_each(|(_, bodies)| bodies.sort());
        for name in names {
            while self
                .broker
                .prepare_peek("/".into(), name.as_str().into(), (u32::MAX, u64::MAX), &mut self.world)
                .unwrap()
                == Progress::Later
            {
                assert!(self.work(), "a peek waits for something that never comes");
            }
            let waiting = self.broker.peek("/".into(), name.as_str().into()).unwrap();
            let body = |info: WaitingInfo| {
                let stored = self.world.stored.get(&info.id).and_then(|bytes| info.with_stored(Some(bytes)));
                unpadded(stored.unwrap_or(info).message.unwrap().content.body)
            };
            let mut bodies: Vec<_> = waiting.map(body).collect();
            if !name.starts_with("jobs") {
                bodies.sort();
            }
            queues.insert(name, bodies);
        }
        self.broker.audit().unwrap();
        FinalState {
            queues,
            delivered: self.world.delivered.clone(),
            counts: self.world.counts.range(ADMIN + 1..).map(|(&client, counts)| (client, counts.clone())).collect(),
            dropped: Reason::ALL.map(|reason| (reason, self.broker.totals().dropped(reason))).into(),
            stored: (
                self.world.stored.keys().filter(|id| !self.world.spilled.contains(id)).count(),
                self.world.definitions.len(),
            ),
        }
    }
}
