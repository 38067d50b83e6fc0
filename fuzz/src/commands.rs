//! Well-formed commands. They draw on few names, so that they meet each other's queues and exchanges.

use crate::dice::Dice;
use leveret_codec::frame::{self, MIN_FRAME_MAX, PROTOCOL_HEADER};
use leveret_codec::method::*;
use leveret_codec::{ArrayBuf, BStr, Content, Method, Properties, Table, TableBuf, Value};

/// Unlike `/`, it can be deleted.
pub const VHOST: &str = "fuzz";
pub const QUEUES: &[&str] = &["a", "b", "c", "a", "b", "d", "", "amq.rabbitmq.reply-to"];
const EXCHANGES: &[&str] = &["", "", "", "x", "y", "amq.fanout", "amq.topic", "amq.headers"];
const KEYS: &[&str] = &["a", "b", "c", "a", "d", "", "a.b", "#", "*.b", "a.#.b"];
const KINDS: &[&str] = &["direct", "fanout", "topic", "headers"];
const DECLARED_KINDS: &[&str] = &["direct", "fanout", "topic", "headers", "x-delayed-message", "x-delayed-message"];
const TAGS: &[&str] = &["", "one", "two"];
const COUNTS: &[&str] = &[
    "x-message-ttl",
    "x-expires",
    "x-max-length",
    "x-max-length-bytes",
    "x-max-priority",
    "x-delivery-limit",
    "x-consumer-timeout",
    "x-priority",
    "x-delivery-count",
    "count",
    "x-delay",
    "x-delay",
    "x-delay",
];
const CHOICES: &[(&str, &[&str])] = &[
    ("x-dead-letter-exchange", EXCHANGES),
    ("x-dead-letter-routing-key", KEYS),
    ("x-queue-type", &["quorum", "classic", "stream"]),
    ("x-overflow", &["reject-publish", "reject-publish-dlx", "drop-head"]),
    ("x-dead-letter-strategy", &["at-least-once", "at-most-once"]),
    ("x-match", &["all", "any", "all-with-x", "any-with-x"]),
    ("alternate-exchange", EXCHANGES),
    ("queue", QUEUES),
    ("reason", &["expired", "rejected", "maxlen"]),
];

pub fn encode<'a>(channel: u16, method: impl Into<Method<'a>>) -> Vec<u8> {
    let mut out = Vec::new();
    frame::write_method(&mut out, channel, &method.into());
    out
}

/// What a client sends to log in, in the parts between which it waits for the broker.
pub fn handshake() -> [Vec<u8>; 2] {
    let capabilities =
        TableBuf::from_iter(["connection.blocked", "consumer_cancel_notify"].map(|key| (key, Value::Bool(true))));
    let properties = TableBuf::from_iter([("capabilities", Value::Table(capabilities.as_table()))]);
    let start_ok = ConnectionStartOk {
        client_properties: properties.as_table(),
        mechanism: "PLAIN".into(),
        response: b"\0guest\0guest",
        locale: "en_US".into(),
    };
    let tune_ok = ConnectionTuneOk { channel_max: 8, frame_max: MIN_FRAME_MAX, heartbeat: 2 };
    let open = ConnectionOpen { virtual_host: VHOST.into(), ..Default::default() };
    let opens =
        [encode(0, tune_ok), encode(0, open), encode(1, ChannelOpen::default()), encode(2, ChannelOpen::default())];
    [[PROTOCOL_HEADER.to_vec(), encode(0, start_ok)].concat(), opens.concat()]
}

fn name<'a>(dice: &mut Dice<'a>, names: &[&'static str]) -> &'a BStr {
    if dice.one_in(64) { dice.bytes(255).into() } else { dice.pick(names).into() }
}

fn table(dice: &mut Dice, depth: u8) -> TableBuf {
    let mut entries = TableBuf::default();
    for _ in 0..dice.pick(&[0, 0, 1, 1, 2, 3, 5]) {
        match dice.below(16) {
            0..5 => entries.push(dice.pick(COUNTS), Value::I64(dice.number() as i64)),
            5..12 => {
                let (key, choices) = dice.pick(CHOICES);
                entries.push(key, Value::Text(name(dice, choices)));
            }
            12 => entries.push("x-single-active-consumer", Value::Bool(dice.flag())),
            13 => {
                let keys = ArrayBuf::from_iter([Value::Text(name(dice, KEYS))]);
                entries.push(dice.pick(&["CC", "BCC"]), Value::Array(keys.as_array()));
            }
            14 if depth < 2 => {
                let deaths = ArrayBuf::from_iter([Value::Table(table(dice, depth + 1).as_table())]);
                entries.push("x-death", Value::Array(deaths.as_array()));
            }
            _ => Table::decode(dice.bytes(40), 8)
                .unwrap_or_default()
                .iter()
                .for_each(|(key, value)| entries.push(key, value)),
        }
    }
    entries
}

pub fn publish(dice: &mut Dice, channel: u16) -> Vec<u8> {
    let (exchange, routing_key) = (name(dice, EXCHANGES), name(dice, KEYS));
    let mut out = encode(channel, BasicPublish { exchange, routing_key, mandatory: dice.flag(), ..Default::default() });
    let mut properties = Properties { delivery_mode: Some(dice.pick(&[2, 2, 1])), ..Default::default() };
    let (headers, expiration);
    if dice.one_in(3) {
        (headers, expiration) = (table(dice, 0), dice.number().to_string());
        properties.headers = Some(headers.as_table());
        properties.expiration = dice.flag().then_some(expiration.as_str().into());
        properties.priority = dice.flag().then(|| dice.number() as u8);
        properties.reply_to = dice.one_in(4).then(|| name(dice, QUEUES));
        properties.user_id = dice.one_in(16).then(|| name(dice, &["guest", "other"]));
    }
    let body = vec![b'm'; dice.pick(&[1, 0, 5, 5, 30, 30, 300, 300, 300, 4200])];
    frame::write_content(&mut out, channel, Content { properties: &properties.encode(), body: &body }, MIN_FRAME_MAX);
    out
}

pub fn declare(dice: &mut Dice, channel: u16, queue: &BStr) -> Vec<u8> {
    let (arguments, odd) = (table(dice, 0), dice.below(16));
    let declare = QueueDeclare {
        queue,
        passive: odd == 12,
        durable: odd != 13,
        exclusive: odd == 14,
        auto_delete: odd == 15,
        arguments: arguments.as_table(),
        ..Default::default()
    };
    encode(channel, declare)
}

/// Any one command for a channel.
pub fn command(dice: &mut Dice, channel: u16) -> Vec<u8> {
    let (reserved, choice) = (0, dice.below(40));
    let owned = if (14..21).contains(&choice) { table(dice, 0) } else { TableBuf::default() };
    let (arguments, no_wait) = (owned.as_table(), dice.one_in(8));
    let method: Method = match choice {
        0..12 => return publish(dice, channel),
        12 | 13 => {
            let queue = name(dice, QUEUES);
            return declare(dice, channel, queue);
        }
        14 | 15 => {
            let (queue, consumer_tag) = (name(dice, QUEUES), name(dice, TAGS));
            let (no_ack, exclusive) = (dice.one_in(4), dice.one_in(8));
            BasicConsume { reserved, queue, consumer_tag, no_local: false, no_ack, exclusive, no_wait, arguments }
                .into()
        }
        16 => {
            let (exchange, kind) = (name(dice, EXCHANGES), name(dice, DECLARED_KINDS));
            let mut all = TableBuf::from(arguments);
            all.push("x-delayed-type", Value::Text(name(dice, KINDS)));
            let arguments = all.as_table();
            let [passive, transient, auto_delete, internal] = [(); 4].map(|()| dice.one_in(4));
            let durable = !transient;
            return encode(
                channel,
                ExchangeDeclare {
                    reserved,
                    exchange,
                    kind,
                    passive,
                    durable,
                    auto_delete,
                    internal,
                    no_wait,
                    arguments,
                },
            );
        }
        17 | 18 => {
            let (queue, exchange, routing_key) = (name(dice, QUEUES), name(dice, &EXCHANGES[2..]), name(dice, KEYS));
            QueueBind { reserved, queue, exchange, routing_key, no_wait, arguments }.into()
        }
        19 => {
            let (queue, exchange, routing_key) = (name(dice, QUEUES), name(dice, &EXCHANGES[2..]), name(dice, KEYS));
            QueueUnbind { reserved, queue, exchange, routing_key, arguments }.into()
        }
        20 => {
            let [destination, source, routing_key] = [&EXCHANGES[2..], &EXCHANGES[2..], KEYS].map(|of| name(dice, of));
            match dice.one_in(3) {
                false => ExchangeBind { reserved, destination, source, routing_key, no_wait, arguments }.into(),
                true => ExchangeUnbind { reserved, destination, source, routing_key, no_wait, arguments }.into(),
            }
        }
        21 => ExchangeDelete { reserved, exchange: name(dice, EXCHANGES), if_unused: dice.flag(), no_wait }.into(),
        22 => {
            let queue = name(dice, QUEUES);
            QueueDelete { reserved, queue, if_unused: dice.flag(), if_empty: dice.flag(), no_wait }.into()
        }
        23 => QueuePurge { reserved, queue: name(dice, QUEUES), no_wait }.into(),
        24 => BasicQos { prefetch_size: 0, prefetch_count: dice.number() as u16, global: dice.flag() }.into(),
        25 => BasicCancel { consumer_tag: name(dice, TAGS), no_wait }.into(),
        26 | 27 => BasicGet { reserved, queue: name(dice, QUEUES), no_ack: dice.one_in(4) }.into(),
        28..31 => BasicAck { delivery_tag: dice.number(), multiple: dice.flag() }.into(),
        31 | 32 => BasicNack { delivery_tag: dice.number(), multiple: dice.flag(), requeue: dice.flag() }.into(),
        33 => BasicReject { delivery_tag: dice.number(), requeue: dice.flag() }.into(),
        34 => BasicRecover { requeue: !dice.one_in(8) }.into(),
        35 => ConfirmSelect { no_wait }.into(),
        36 | 37 => dice.pick(&[TxSelect {}.into(), TxCommit {}.into(), TxCommit {}.into(), TxRollback {}.into()]),
        38 => ChannelFlow { active: dice.flag() }.into(),
        _ if dice.one_in(4) => return encode(0, ConnectionClose::default()),
        _ => ChannelClose::default().into(),
    };
    encode(channel, method)
}

/// A policy, a user or a permission.
pub fn setting(dice: &mut Dice) -> TableBuf {
    let mut definition = TableBuf::default();
    table(dice, 0)
        .as_table()
        .iter()
        .for_each(|(key, value)| definition.push(key.strip_prefix(b"x-").unwrap_or(key), value));
    let kind = dice.pick(&["policy", "policy", "user", "permission"]);
    let texts = [("kind", kind), ("vhost", VHOST), ("name", dice.pick(&["guest", "other"])), ("user", "guest")];
    let mut setting = TableBuf::from_iter(texts.map(|(key, text)| (key, Value::text(text))));
    for key in ["pattern", "configure", "write", "read"] {
        setting.push(key, Value::text(dice.pick(&[".*", ".*", "^[abx]", "^$"])));
    }
    setting.push("definition", Value::Table(definition.as_table()));
    setting
}
