//! The queues and the messages that the workloads use.

use crate::host::{Received, message, method};
use leveret_codec::method::*;
use leveret_codec::{Content, Method, Properties, TableBuf, Value};

pub const FAN: &str = "fan";
/// The delayed exchange, which is the only way to [`Queue::Late`].
const LATER: &str = "later";
pub const DELAY: f64 = 200.0;
pub const TTL: f64 = 300.0;
pub const LENGTH_LIMIT: usize = 3;
pub const DELIVERY_LIMIT: usize = 2;
/// From this serial on, a body is about as long as the longest read.
pub const FIRST_HUGE: u32 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    Plain,
    Ranked,
    Transient,
    Quorum,
    Timed,
    Short,
    /// Refuses what is over its length limit.
    Picky,
    /// Has the message that is never acked.
    Pinned,
    /// Gets each message after [`DELAY`].
    Late,
    Dead,
}
use Queue::*;

impl Queue {
    pub const ALL: [Self; 10] = [Plain, Ranked, Transient, Quorum, Timed, Short, Picky, Pinned, Late, Dead];
    pub const BINDABLE: [Self; 6] = [Plain, Ranked, Transient, Quorum, Timed, Short];

    pub fn name(self) -> &'static str {
        ["plain", "ranked", "transient", "quorum", "timed", "short", "picky", "pinned", "late", "dead"][self as usize]
    }

    fn named(name: &[u8]) -> Self {
        Self::ALL.into_iter().find(|queue| queue.name().as_bytes() == name).expect("a known queue")
    }

    /// Each queue is read on a channel of its own.
    pub fn channel(self) -> u16 {
        self as u16 + 1
    }

    pub fn of_channel(channel: u16) -> Self {
        Self::ALL[usize::from(channel) - 1]
    }

    pub fn dead_letters(self) -> bool {
        matches!(self, Quorum | Timed | Short)
    }

    pub fn declare(self, no_wait: bool) -> Vec<u8> {
        let mut arguments = TableBuf::from_iter(match self {
            Ranked => vec![("x-max-priority", Value::I32(2))],
            Quorum => {
                vec![("x-queue-type", Value::text("quorum")), ("x-delivery-limit", Value::I32(DELIVERY_LIMIT as i32))]
            }
            Timed => vec![("x-message-ttl", Value::I32(TTL as i32))],
            Short => vec![("x-max-length", Value::I32(LENGTH_LIMIT as i32))],
            Picky => vec![("x-max-length", Value::I32(1)), ("x-overflow", Value::text("reject-publish"))],
            _ => vec![],
        });
        if self.dead_letters() {
            arguments.push("x-dead-letter-exchange", Value::text(""));
            arguments.push("x-dead-letter-routing-key", Value::text(Dead.name()));
        }
        let (queue, arguments) = (self.name().into(), arguments.as_table());
        method(1, QueueDeclare { queue, durable: self != Transient, no_wait, arguments, ..Default::default() })
    }

    pub fn consume(self, no_ack: bool) -> Vec<u8> {
        let name = self.name().into();
        method(
            self.channel(),
            BasicConsume { queue: name, consumer_tag: name, no_ack, no_wait: true, ..Default::default() },
        )
    }
}

pub fn declare_later() -> Vec<u8> {
    let arguments = TableBuf::from_iter([("x-delayed-type", Value::text("fanout"))]);
    let (exchange, kind, arguments) = (LATER.into(), "x-delayed-message".into(), arguments.as_table());
    let declare = ExchangeDeclare { exchange, kind, durable: true, no_wait: true, arguments, ..Default::default() };
    let bind = QueueBind { queue: Late.name().into(), exchange, no_wait: true, ..Default::default() };
    [method(1, declare), method(1, bind)].concat()
}

/// What exists, and which queues are bound to [`FAN`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Topology {
    pub has_fan: bool,
    pub exists: [bool; Queue::ALL.len()],
    pub is_bound: [bool; Queue::ALL.len()],
}

impl Topology {
    pub fn without(mut self, queue: Queue) -> Self {
        (self.exists[queue as usize], self.is_bound[queue as usize]) = (false, false);
        self
    }
}

/// A message's number, and the queue that this copy of it entered first.
pub type Key = (u32, Queue);

pub fn priority(serial: u32) -> u8 {
    (serial.wrapping_mul(0x9E37_79B9) >> 24) as u8 % 3
}

pub fn body(serial: u32) -> Vec<u8> {
    let size = match serial {
        FIRST_HUGE.. => 600_000 + serial % 2 * 600_000,
        _ if serial % 23 == 22 => 900,
        _ => 4 + serial * 37 % 120,
    };
    let mut body = vec![serial as u8; size as usize];
    body[..4].copy_from_slice(&serial.to_le_bytes());
    body
}

/// With no queue it goes to [`FAN`].
pub fn publish(channel: u16, serial: u32, queue: Option<Queue>, is_persistent: bool) -> Vec<u8> {
    let (exchange, key) = queue.map_or((FAN, ""), |queue| (if queue == Late { LATER } else { "" }, queue.name()));
    let delay = TableBuf::from_iter([("x-delay", Value::I32(DELAY as i32))]);
    let headers = (queue == Some(Late)).then(|| delay.as_table());
    let (delivery_mode, priority) = (Some(1 + u8::from(is_persistent)), Some(priority(serial)));
    let properties = Properties { delivery_mode, priority, headers, ..Default::default() }.encode();
    let publish = BasicPublish { exchange: exchange.into(), routing_key: key.into(), ..Default::default() };
    message(channel, publish, Content { properties: &properties, body: &body(serial) })
}

#[derive(Debug, Clone, Copy)]
pub struct Delivery {
    pub key: Key,
    pub from: Queue,
    pub tag: u64,
    pub redelivered: bool,
    /// Its `x-delivery-count`.
    pub count: usize,
}

impl Delivery {
    /// Checks that the content is what was published.
    pub fn of(received: &Received, from: Queue) -> Self {
        let (tag, redelivered) = match received.method() {
            Method::BasicDeliver(deliver) => (deliver.delivery_tag, deliver.redelivered),
            Method::BasicGetOk(got) => (got.delivery_tag, got.redelivered),
            other => panic!("not a delivery: {other:?}"),
        };
        let serial = u32::from_le_bytes(*received.body.first_chunk().expect("a serial"));
        let properties = Properties::decode(&received.properties, u8::MAX).expect("valid properties");
        assert!(received.body == body(serial) && properties.priority == Some(priority(serial)), "{serial} has changed");
        let header = |name| properties.headers?.get(name);
        let home = header("x-first-death-queue").and_then(Value::as_text).map_or(from, |name| Queue::named(name));
        let count = if let Some(Value::I64(count)) = header("x-delivery-count") { count as usize } else { 0 };
        Self { key: (serial, home), from, tag, redelivered, count }
    }
}
