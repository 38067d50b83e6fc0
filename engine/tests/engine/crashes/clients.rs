//! The clients of one run of the broker: what they do at random, and what they make of the answers.

use super::model::{Model, NEVER, Step};
use super::topology::Queue::{self, *};
use super::topology::{DELAY, Delivery, FAN, Key, Topology, declare_later, publish};
use crate::host::{Host, Received, method};
use fastrand::Rng;
use leveret_codec::Method;
use leveret_codec::method::*;
use leveret_engine::LinkId;
use std::collections::BTreeMap;

const PREFETCH: u16 = 2;

/// A request that has no answer yet.
enum Pending {
    Get {
        queue: Queue,
        no_ack: bool,
    },
    /// The answer says that this step is durable, and that these copies are gone.
    Promise(Step, Vec<Key>),
}

struct Client {
    link: LinkId,
    pending: Option<Pending>,
    held: Vec<(u16, Delivery)>,
}

// Each has its own connection, since a reply that waits for the disk holds up all that follows it.
const PUBLISHER: usize = 0;
const ADMIN: usize = 1;
const TRANSACTOR: usize = 2;
const WORKER: usize = 3;
/// A quorum queue's deliveries wait for the disk too.
const QUORUM_WORKER: usize = 4;

fn worker_of(queue: Queue) -> usize {
    if queue == Quorum { QUORUM_WORKER } else { WORKER }
}

pub struct Clients {
    all: [Client; 5],
    /// The serials that wait for a confirm, by their tags, and the last tag.
    unconfirmed: BTreeMap<u64, u32>,
    published: u64,
    is_blocked: bool,
    /// For each queue that has a consumer, whether that is a no-ack one.
    consumers: [Option<bool>; Queue::ALL.len()],
    pub is_disk_low: bool,
    pub has_failed: bool,
    pub is_ending: bool,
}

/// What a client acts on.
pub struct Scene<'a> {
    pub host: &'a mut Host,
    pub model: &'a mut Model,
    pub rng: &'a mut Rng,
    pub last_serial: &'a mut u32,
    pub is_disk_idle: bool,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Clients {
    /// Connects, and declares whatever is missing.
    pub fn connect(scene: &mut Scene) -> Self {
        let all = [(); 5].map(|()| Client { link: scene.host.connect(), pending: None, held: Vec::new() });
        let open = |channel| method(channel, ChannelOpen::default());
        let qos = |channel| method(channel, BasicQos { prefetch_count: PREFETCH, ..Default::default() });
        let inputs = [
            [open(1), method(1, ConfirmSelect::default())].concat(),
            open(1),
            [open(1), method(1, TxSelect {})].concat(),
            Queue::ALL.map(|queue| [open(queue.channel()), qos(queue.channel())].concat()).concat(),
            [open(Quorum.channel()), qos(Quorum.channel())].concat(),
        ];
        for (client, input) in all.iter().zip(inputs) {
            scene.host.exchange(client.link, &input);
        }
        let mut clients = Self {
            all,
            unconfirmed: BTreeMap::new(),
            published: 0,
            is_blocked: false,
            consumers: [None; _],
            is_disk_low: false,
            has_failed: false,
            is_ending: false,
        };
        clients.declare_all(scene);
        clients
    }

    fn send(&mut self, scene: &mut Scene, client: usize, input: &[u8], pending: Option<Pending>) {
        scene.host.write(self.all[client].link, input);
        if pending.is_some() {
            self.all[client].pending = pending;
        }
    }

    fn redefine(&mut self, scene: &mut Scene, input: &[u8], topology: Topology) {
        let promise = Pending::Promise(scene.model.define(topology), Vec::new());
        self.send(scene, ADMIN, input, Some(promise));
    }

    fn declare_all(&mut self, scene: &mut Scene) {
        let fan = ExchangeDeclare {
            exchange: FAN.into(),
            kind: "fanout".into(),
            durable: true,
            no_wait: true,
            ..Default::default()
        };
        let mut input =
            [method(1, fan), Queue::ALL.map(|queue| queue.declare(true)).concat(), declare_later()].concat();
        let mut topology = Topology { has_fan: true, exists: [true; _], ..scene.model.topology };
        for queue in Queue::BINDABLE.into_iter().filter(|_| scene.rng.u8(..3) == 0) {
            topology.is_bound[queue as usize] = true;
            let (queue, exchange) = (queue.name().into(), FAN.into());
            input.extend(method(1, QueueBind { queue, exchange, no_wait: true, ..Default::default() }));
        }
        self.redefine(scene, &[input, Dead.declare(false)].concat(), topology);
    }

    /// Sends one thing that a client could send now, or nothing.
    pub fn act(&mut self, scene: &mut Scene) {
        let queue =
            pick(scene.rng, &[Plain, Plain, Ranked, Transient, Quorum, Quorum, Timed, Short, Picky, Late, Dead, Dead]);
        let is_free = |client: usize| self.all[client].pending.is_none();
        // The model hears of a quorum queue's delivery too late to know when one with no-ack has left the store.
        let no_ack = scene.rng.u8(..4) == 0 && queue != Quorum;
        let (exists, worker) = (scene.model.topology.exists[queue as usize], worker_of(queue));
        match scene.rng.u8(..32) {
            0..9 => {
                for _ in 0..scene.rng.u8(1..4) {
                    let (to, is_persistent) = (Self::target(scene), scene.rng.u8(..6) > 0);
                    self.publish(scene, if matches!(queue, Picky | Late) { Some(queue) } else { to }, is_persistent);
                }
            }
            9..15 if exists && is_free(worker) => self.get(scene, worker, queue, no_ack),
            15..22 if is_free(worker) => self.settle_some(scene, worker),
            22..25 if exists && is_free(worker) => self.toggle_consumer(scene, queue, no_ack),
            25 | 26 if exists && is_free(TRANSACTOR) => self.get(scene, TRANSACTOR, queue, false),
            27..29 if is_free(TRANSACTOR) => self.transact(scene),
            29.. if is_free(ADMIN) => self.administer(scene),
            _ => {}
        }
    }

    fn target(scene: &mut Scene) -> Option<Queue> {
        (!scene.model.topology.has_fan || scene.rng.u8(..4) > 0).then(|| pick(scene.rng, &Queue::BINDABLE))
    }

    pub fn publish(&mut self, scene: &mut Scene, to: Option<Queue>, is_persistent: bool) {
        *scene.last_serial += 1;
        let serial = *scene.last_serial;
        scene.model.publish(serial, to, is_persistent, self.is_disk_low || to == Some(Picky), scene.host.now);
        self.published += 1;
        self.unconfirmed.insert(self.published, serial);
        self.send(scene, PUBLISHER, &publish(1, serial, to, is_persistent), None);
    }

    /// Takes a message that nobody will ack.
    pub fn hold_pinned(&mut self, scene: &mut Scene) {
        self.get(scene, WORKER, Pinned, false);
    }

    fn get(&mut self, scene: &mut Scene, client: usize, queue: Queue, no_ack: bool) {
        let get = BasicGet { queue: queue.name().into(), no_ack, ..Default::default() };
        let channel = if client == worker_of(queue) { queue.channel() } else { 1 };
        self.send(scene, client, &method(channel, get), Some(Pending::Get { queue, no_ack }));
    }

    pub fn toggle_consumer(&mut self, scene: &mut Scene, queue: Queue, no_ack: bool) {
        let input = match self.consumers[queue as usize] {
            Some(_) => method(queue.channel(), BasicCancel { consumer_tag: queue.name().into(), no_wait: true }),
            None => queue.consume(no_ack),
        };
        self.consumers[queue as usize] = self.consumers[queue as usize].xor(Some(no_ack));
        self.send(scene, worker_of(queue), &input, None);
    }

    fn settle_some(&mut self, scene: &mut Scene, worker: usize) {
        let mut input = Vec::new();
        self.all[worker].held.retain(|&(channel, Delivery { key, from, tag: delivery_tag, .. })| {
            let nack = |requeue| method(channel, BasicNack { delivery_tag, multiple: false, requeue });
            match scene.rng.u8(..8) {
                _ if from == Pinned => return true,
                0 | 1 => return true,
                2 | 3 => {
                    let step = scene.model.step;
                    scene
                        .model
                        .copies
                        .entry(key)
                        .and_modify(|copy| copy.returns.extend((from == Quorum).then_some(step)));
                    input.extend(nack(true));
                }
                4 if from.dead_letters() => {
                    scene.model.copies.entry(key).and_modify(|copy| copy.was_rejected = true);
                    input.extend(nack(false));
                }
                4 => _ = (scene.model.end(key, NEVER), input.extend(nack(false))),
                _ => {
                    _ = (
                        scene.model.end(key, 0),
                        input.extend(method(channel, BasicAck { delivery_tag, multiple: false })),
                    )
                }
            }
            false
        });
        self.send(scene, worker, &input, None);
    }

    fn transact(&mut self, scene: &mut Scene) {
        let (mut input, commits) = (Vec::new(), scene.rng.u8(..5) > 0);
        for _ in 0..if self.is_disk_low { 0 } else { scene.rng.u8(..4) } {
            *scene.last_serial += 1;
            let to = Self::target(scene);
            input.extend(publish(1, *scene.last_serial, to, true));
            if commits {
                scene.model.publish(*scene.last_serial, to, true, false, scene.host.now);
            }
        }
        let held = &mut self.all[TRANSACTOR].held;
        input.extend(held.iter().flat_map(|(_, one)| method(1, BasicAck { delivery_tag: one.tag, multiple: false })));
        if commits {
            held.drain(..).for_each(|(_, delivery)| scene.model.end(delivery.key, 0));
        }
        input.extend(if commits { method(1, TxCommit {}) } else { method(1, TxRollback {}) });
        let promise = Pending::Promise(if commits { scene.model.step } else { 0 }, Vec::new());
        self.send(scene, TRANSACTOR, &input, Some(promise));
    }

    fn administer(&mut self, scene: &mut Scene) {
        let (mut topology, target) = (scene.model.topology, pick(scene.rng, &[Plain, Ranked, Transient]));
        let (queue, exchange) = (target.name().into(), FAN.into());
        let is_wanted =
            self.all.iter().any(|one| matches!(one.pending, Some(Pending::Get { queue, .. }) if queue == target));
        let mut keys: Vec<_> = scene.model.copies.keys().copied().filter(|key| key.1 == target).collect();
        match scene.rng.u8(..8) {
            _ if !topology.exists[target as usize] || !topology.has_fan => self.declare_all(scene),
            // Which messages its consumer gets first would depend on reads that the model does not follow.
            0..5 if is_wanted || (self.consumers[target as usize].is_some() && !scene.is_disk_idle) => {}
            0..3 => {
                keys.retain(|&key| !self.holds(key));
                keys.iter().for_each(|&key| scene.model.end(key, NEVER));
                let purge = method(1, QueuePurge { queue, ..Default::default() });
                self.send(scene, ADMIN, &purge, Some(Pending::Promise(scene.model.step, keys)));
            }
            3 | 4 => {
                keys.iter().for_each(|&key| scene.model.end(key, 0));
                self.consumers[target as usize] = None;
                self.redefine(scene, &method(1, QueueDelete { queue, ..Default::default() }), topology.without(target));
            }
            5 => {
                topology.is_bound[target as usize] = false;
                self.redefine(scene, &method(1, QueueUnbind { queue, exchange, ..Default::default() }), topology);
            }
            6 => {
                (topology.has_fan, topology.is_bound) = (false, [false; _]);
                self.redefine(scene, &method(1, ExchangeDelete { exchange, ..Default::default() }), topology);
            }
            _ => self.declare_all(scene),
        }
    }

    /// Whether a command waits that the model has already counted on. It counts on a `get` only at the answer.
    pub fn has_stalled(&self, host: &Host) -> bool {
        self.all.iter().any(|one| host.stalled.contains(&one.link) && !matches!(one.pending, Some(Pending::Get { .. })))
    }

    pub fn holds(&self, key: Key) -> bool {
        self.all.iter().flat_map(|client| &client.held).any(|(_, delivery)| delivery.key == key)
    }

    /// Reads what the broker has sent.
    pub fn listen(&mut self, scene: &mut Scene) {
        for client in 0..self.all.len() {
            for received in scene.host.take(self.all[client].link) {
                self.hear(scene, client, &received);
            }
        }
    }

    fn hear(&mut self, scene: &mut Scene, client: usize, received: &Received) {
        match received.method() {
            Method::BasicAck(ack) => self.confirm(scene.model, ack.delivery_tag, ack.multiple, true),
            Method::BasicNack(nack) => self.confirm(scene.model, nack.delivery_tag, nack.multiple, false),
            Method::BasicDeliver(_) => {
                let queue = Queue::of_channel(received.channel);
                let no_ack = queue != Quorum && self.consumers[queue as usize].expect("a consumer");
                self.receive(scene, client, received, queue, no_ack);
            }
            Method::ConnectionBlocked(_) => self.is_blocked |= client == PUBLISHER,
            Method::ConnectionUnblocked(_) => self.is_blocked &= client != PUBLISHER,
            Method::BasicCancel(_) => {}
            Method::ConnectionClose(_) if self.is_ending => {}
            close @ (Method::ConnectionClose(_) | Method::ChannelClose(_)) => panic!("refused: {close:?}"),
            reply => match self.all[client].pending.take().unwrap_or_else(|| panic!("unasked: {reply:?}")) {
                Pending::Get { .. } if matches!(reply, Method::BasicGetEmpty(_)) => {}
                Pending::Get { queue, no_ack } => self.receive(scene, client, received, queue, no_ack),
                Pending::Promise(step, gone) => {
                    scene.model.promised = scene.model.promised.max(step);
                    for key in gone {
                        scene.model.copies.entry(key).and_modify(|copy| copy.death.end = copy.death.start);
                    }
                }
            },
        }
    }

    fn receive(&mut self, scene: &mut Scene, client: usize, received: &Received, from: Queue, no_ack: bool) {
        let delivery = Delivery::of(received, from);
        assert!(self.is_ending || !self.holds(delivery.key), "held twice: {delivery:?}");
        scene.model.deliver(delivery, scene.host.now);
        if no_ack {
            // A step can have several turns, and a batch can end between them.
            scene.model.end(delivery.key, 1);
        } else {
            self.all[client].held.push((received.channel, delivery));
        }
    }

    /// A client takes a confirm of several as one of all that it still waits for.
    fn confirm(&mut self, model: &mut Model, tag: u64, multiple: bool, is_accepted: bool) {
        assert!(self.unconfirmed.contains_key(&tag) || self.has_failed, "{tag} is confirmed twice");
        let tags = if multiple { 0..=tag } else { tag..=tag };
        for (tag, serial) in self.unconfirmed.range(tags).map(|(&tag, &serial)| (tag, serial)).collect::<Vec<_>>() {
            self.unconfirmed.remove(&tag);
            // What a failure nacks may be stored all the same.
            if is_accepted || !self.has_failed {
                model.confirm(serial, is_accepted);
            }
        }
    }

    /// With the disk at rest, nobody may be waiting.
    pub fn check_progress(&self, model: &Model, releases_until: f64, awaits_memory: bool) {
        assert!(self.all.iter().all(|client| client.pending.is_none()), "a request hangs");
        assert!(self.unconfirmed.is_empty() || self.is_blocked, "a confirm hangs");
        let is_hungry = |queue: Queue| {
            let held = self.all[worker_of(queue)].held.iter().filter(|(_, delivery)| delivery.from == queue).count();
            self.consumers[queue as usize].is_some_and(|no_ack| no_ack || held < PREFETCH.into())
        };
        let is_on_trial = model.copies.iter().any(|(&key, copy)| copy.restarts > 0 && self.holds(key));
        for (&key, copy) in model.copies.iter().filter(|(_, copy)| copy.is_alive() && !copy.is_unsure) {
            let is_due = key.1 != Late || copy.published_at + DELAY <= releases_until;
            // On a low disk, dead letters and delayed messages wait. So does a quorum queue while a suspect is out.
            // A dead letter also waits behind a spilled one, if unacked messages take the memory that this needs.
            let may_wait = (self.is_disk_low && (key.1 == Late || key.1.dead_letters()))
                || (key.1 == Quorum && is_on_trial)
                || (awaits_memory && key.1.dead_letters() && self.all[WORKER].held.iter().any(|it| it.1.from == Dead));
            let is_awaited = is_due && !may_wait && is_hungry(key.1) && (!key.1.dead_letters() || is_hungry(Dead));
            assert!(!is_awaited || self.holds(key), "a consumer hangs: {key:?} {copy:?}");
        }
    }
}
