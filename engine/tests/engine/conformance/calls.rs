//! amqplib's channel calls as frames, with amqplib's defaults.

use super::notation::{bytes_of, one_or_many, properties_of, table_of};
use crate::host::{message, method};
use leveret_codec::method::*;
use leveret_codec::{BStr, Content, TableBuf};
use serde_json::Value as Json;

/// The options that stand for an argument.
const ARGUMENTS: [(&str, &str); 10] = [
    ("expires", "x-expires"),
    ("messageTtl", "x-message-ttl"),
    ("deadLetterExchange", "x-dead-letter-exchange"),
    ("deadLetterRoutingKey", "x-dead-letter-routing-key"),
    ("maxLength", "x-max-length"),
    ("maxPriority", "x-max-priority"),
    ("overflow", "x-overflow"),
    ("queueMode", "x-queue-mode"),
    ("alternateExchange", "alternate-exchange"),
    ("priority", "x-priority"),
];

fn arguments_of(options: &Json) -> TableBuf {
    let mut arguments = options["arguments"].clone();
    for (option, argument) in ARGUMENTS {
        if let Some(value) = options.get(option) {
            arguments[argument] = value.clone();
        }
    }
    table_of(&arguments)
}

fn text(json: &Json) -> &BStr {
    json.as_str().unwrap_or_default().into()
}

/// The body and the frames of each message of a `publish` or a `sendToQueue`.
pub fn publishes(channel: u16, op: &str, args: &Json) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (exchange, key_at) = if op == "publish" { (text(&args[0]), 1) } else { ("".into(), 0) };
    let (routing_key, options) = (text(&args[key_at]), &args[key_at + 2]);
    let publish = BasicPublish { exchange, routing_key, mandatory: options["mandatory"] == true, ..Default::default() };
    let properties = &properties_of(options);
    let frames = |body| (bytes_of(body), message(channel, publish, Content { properties, body: &bytes_of(body) }));
    one_or_many(&args[key_at + 1]).iter().map(frames).collect()
}

/// The frame of a call that has no reply, if `op` is one.
pub fn settlement(channel: u16, op: &str, args: &Json) -> Option<Vec<u8>> {
    // "b:3" is sent as tag 3, whichever channel got it.
    let tag = || args[0].as_u64().or_else(|| args[0].as_str()?.split_once(':')?.1.parse().ok()).expect("a tag");
    let multiple = args[1] == true;
    let settlement: Method = match op {
        "ack" => BasicAck { delivery_tag: tag(), multiple }.into(),
        "nack" => BasicNack { delivery_tag: tag(), multiple, requeue: args[2] != false }.into(),
        "reject" => BasicReject { delivery_tag: tag(), requeue: args[1] != false }.into(),
        "ackAll" => BasicAck { delivery_tag: 0, multiple: true }.into(),
        "nackAll" => BasicNack { delivery_tag: 0, multiple: true, requeue: args[0] != false }.into(),
        _ => return None,
    };
    Some(method(channel, settlement))
}

/// The frame of a call that waits for a reply.
pub fn request(channel: u16, op: &str, args: &Json) -> Vec<u8> {
    let options = &args[if op == "assertExchange" { 2 } else { 1 }];
    let table = if args[3].is_object() { table_of(&args[3]) } else { arguments_of(options) };
    let (name, source, routing_key, arguments) = (text(&args[0]), text(&args[1]), text(&args[2]), table.as_table());
    let flag = |name: &str| options[name] == true;
    let (durable, exclusive, auto_delete) = (options["durable"] != false, flag("exclusive"), flag("autoDelete"));
    let (reserved, passive, no_wait, if_unused, no_ack) = (0, false, false, flag("ifUnused"), flag("noAck"));
    let request: Method = match op {
        "assertQueue" => {
            QueueDeclare { reserved, queue: name, passive, durable, exclusive, auto_delete, no_wait, arguments }.into()
        }
        "checkQueue" => QueueDeclare { queue: name, passive: true, ..Default::default() }.into(),
        "purgeQueue" => QueuePurge { reserved, queue: name, no_wait }.into(),
        "deleteQueue" => QueueDelete { reserved, queue: name, if_unused, if_empty: flag("ifEmpty"), no_wait }.into(),
        "bindQueue" => QueueBind { reserved, queue: name, exchange: source, routing_key, no_wait, arguments }.into(),
        "unbindQueue" => QueueUnbind { reserved, queue: name, exchange: source, routing_key, arguments }.into(),
        "assertExchange" => {
            let (kind, internal) = (args[1].as_str().unwrap_or("direct").into(), flag("internal"));
            ExchangeDeclare { exchange: name, kind, durable, auto_delete, internal, arguments, ..Default::default() }
                .into()
        }
        "checkExchange" => ExchangeDeclare { exchange: name, passive: true, ..Default::default() }.into(),
        "deleteExchange" => ExchangeDelete { reserved, exchange: name, if_unused, no_wait }.into(),
        "bindExchange" => ExchangeBind { reserved, destination: name, source, routing_key, no_wait, arguments }.into(),
        "unbindExchange" => {
            ExchangeUnbind { reserved, destination: name, source, routing_key, no_wait, arguments }.into()
        }
        "consume" => {
            let (consumer_tag, no_local) = (text(&options["consumerTag"]), flag("noLocal"));
            BasicConsume { reserved, queue: name, consumer_tag, no_local, no_ack, exclusive, no_wait, arguments }.into()
        }
        "cancel" => BasicCancel { consumer_tag: name, no_wait }.into(),
        "get" => BasicGet { reserved, queue: name, no_ack }.into(),
        "prefetch" => {
            let prefetch_count = args[0].as_u64().unwrap_or(0) as u16;
            BasicQos { prefetch_size: 0, prefetch_count, global: args[1] == true }.into()
        }
        "recover" => BasicRecover { requeue: true }.into(),
        "close" => ChannelClose { reply_code: 200, ..Default::default() }.into(),
        _ => panic!("unknown op {op}"),
    };
    method(channel, request)
}
