//! One run of one case: a small client that sees what amqplib would.

use super::calls;
use super::notation::describe_message;
use crate::host::{Host, Received, method};
use leveret_codec::Method;
use leveret_codec::method::*;
use leveret_engine::LinkId;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;

const REPLY_TO: &str = "amq.rabbitmq.reply-to.";

#[derive(Default)]
struct Channel {
    link: LinkId,
    number: u16,
    is_closed: bool,
    is_confirming: bool,
    published: u64,
    /// Bodies by publish number.
    unconfirmed: BTreeMap<u64, Vec<u8>>,
    has_lost: bool,
    /// Each consumer's `onDeliver`.
    reactions: BTreeMap<String, Json>,
}

pub struct Replay {
    host: Host,
    connections: BTreeMap<String, LinkId>,
    channels: BTreeMap<String, Channel>,
    last_number: u16,
    /// Server-generated names and their placeholders.
    aliases: Vec<(String, String)>,
    /// The step whose call waits for a reply.
    pending: Option<Json>,
    seen: Json,
}

impl Replay {
    pub fn new() -> Self {
        Self {
            host: Host::new(),
            connections: BTreeMap::new(),
            channels: BTreeMap::new(),
            last_number: 0,
            aliases: Vec::new(),
            pending: None,
            seen: json!({}),
        }
    }

    /// Performs a step, and returns what was seen until the broker fell quiet.
    pub fn step(&mut self, step: &Json) -> Json {
        let text = |key: &str| step[key].as_str().unwrap_or_default();
        match (text("op"), self.connections.get(text("on")).copied()) {
            ("wait", _) => self.wait(step["args"][0].as_f64().unwrap()),
            ("connect", _) => _ = self.connections.insert(text("as").into(), self.host.connect()),
            ("close", Some(link)) => {
                self.host.write(link, &method(0, ConnectionClose { reply_code: 200, ..Default::default() }));
            }
            (op, Some(link)) => self.open_channel(link, text("as"), op == "createConfirmChannel"),
            (op, None) => self.call(text("on"), op, step),
        }
        self.settle();
        assert_eq!(self.pending, None, "the call got no answer");
        let mut seen = std::mem::replace(&mut self.seen, json!({}));
        self.normalise(&mut seen, "");
        seen
    }

    fn wait(&mut self, millis: f64) {
        let end = self.host.now + millis;
        while self.host.now < end {
            self.host.now = self.host.deadline().min(end);
            self.settle();
        }
    }

    fn open_channel(&mut self, link: LinkId, name: &str, is_confirming: bool) {
        self.last_number += 1;
        let number = self.last_number;
        let replies = self.host.exchange(link, &method(number, ChannelOpen::default()));
        assert!(matches!(&replies[..], [ok] if matches!(ok.method(), Method::ChannelOpenOk(_))));
        if is_confirming {
            let replies = self.host.exchange(link, &method(number, ConfirmSelect::default()));
            assert!(matches!(&replies[..], [ok] if ok.method() == ConfirmSelectOk {}.into()));
        }
        self.channels.insert(name.into(), Channel { link, number, is_confirming, ..Channel::default() });
    }

    fn call(&mut self, name: &str, op: &str, step: &Json) {
        let mut args = step["args"].clone();
        self.resolve(&mut args);
        let channel = self.channels.get_mut(name).expect("a channel of that name");
        if op == "waitForConfirms" {
            assert!(channel.unconfirmed.is_empty(), "a confirm never came");
            if channel.has_lost {
                self.fail_in_client();
            }
        } else if channel.is_closed {
            self.fail_in_client();
        } else if matches!(op, "publish" | "sendToQueue") {
            for (body, frames) in calls::publishes(channel.number, op, &args) {
                channel.published += 1;
                channel.unconfirmed.extend(channel.is_confirming.then_some((channel.published, body)));
                self.host.write(channel.link, &frames);
            }
        } else if let Some(frame) = calls::settlement(channel.number, op, &args) {
            self.host.write(channel.link, &frame);
        } else {
            self.host.write(channel.link, &calls::request(channel.number, op, &args));
            self.pending = Some(step.clone());
        }
    }

    fn fail_in_client(&mut self) {
        self.seen["error"] = json!({ "client": "the channel is closed" });
    }

    /// What the client does about an event gives the broker new work, so one idle moment is not enough.
    fn settle(&mut self) {
        let mut is_quiet = false;
        while !std::mem::replace(&mut is_quiet, true) {
            self.host.settle();
            for (connection, link) in self.connections.clone() {
                for received in self.host.take(link) {
                    is_quiet = false;
                    match self.channels.iter().find(|(_, channel)| channel.number == received.channel) {
                        Some((name, _)) => self.on_channel(&name.clone(), &received),
                        None => self.on_connection(&connection, link, received.method()),
                    }
                }
            }
        }
    }

    fn on_connection(&mut self, name: &str, link: LinkId, received: Method) {
        let event = match received {
            Method::ConnectionCloseOk(_) => json!({ "event": "close" }),
            Method::ConnectionClose(close) => {
                self.host.write(link, &method(0, ConnectionCloseOk {}));
                if self.pending.take().is_some() {
                    self.fail_in_client();
                }
                json!({ "event": "close", "code": close.reply_code, "text": close.reply_text.to_string() })
            }
            other => panic!("unexpected {other:?}"),
        };
        self.emit(name, event);
        let open = self.channels.iter().filter(|(_, channel)| channel.link == link && !channel.is_closed);
        for name in open.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.end_channel(&name, json!({}));
        }
    }

    fn on_channel(&mut self, name: &str, received: &Received) {
        let channel = self.channels.get_mut(name).unwrap();
        match received.method() {
            Method::BasicDeliver(deliver) => {
                let (consumer, tag) = (deliver.consumer_tag.to_string(), deliver.delivery_tag);
                let reaction = channel.reactions.get_mut(&consumer).expect("a known consumer");
                if reaction.is_object() && reaction["times"] != 0 {
                    reaction["times"] = json!(reaction["times"].as_u64().map(|times| times - 1));
                    let args = json!([tag, reaction["args"][0], reaction["args"][1]]);
                    let frame = calls::settlement(channel.number, reaction["op"].as_str().unwrap(), &args).unwrap();
                    self.host.write(channel.link, &frame);
                }
                let fields =
                    json!({ "event": "deliver", "consumer": consumer, "tag": tag, "redelivered": deliver.redelivered });
                self.emit(name, describe_message(fields, deliver.exchange, deliver.routing_key, received));
            }
            Method::BasicReturn(back) => {
                let mut fields =
                    json!({ "event": "return", "code": back.reply_code, "text": back.reply_text.to_string() });
                if channel.is_confirming {
                    fields["beforeConfirm"] = json!(channel.unconfirmed.values().any(|body| *body == received.body));
                }
                self.emit(name, describe_message(fields, back.exchange, back.routing_key, received));
            }
            Method::BasicCancel(cancel) => {
                self.emit(name, json!({ "event": "cancel", "consumer": cancel.consumer_tag.to_string() }));
            }
            Method::BasicAck(ack) => self.confirm(name, "ack", ack.delivery_tag, ack.multiple),
            Method::BasicNack(nack) => self.confirm(name, "nack", nack.delivery_tag, nack.multiple),
            Method::ChannelClose(ChannelClose { reply_code, reply_text, class_id, method_id }) => {
                self.host.write(channel.link, &method(channel.number, ChannelCloseOk {}));
                let text = reply_text.to_string();
                let error = json!({ "code": reply_code, "text": text, "classId": class_id, "methodId": method_id });
                if self.pending.take_if(|step| step["on"] == name).is_some() {
                    self.seen["error"] = error.clone();
                }
                self.end_channel(name, error);
            }
            _ => self.on_reply(name, received),
        }
    }

    fn on_reply(&mut self, name: &str, received: &Received) {
        let step = self.pending.take().filter(|step| step["on"] == name).expect("a call that waits for this reply");
        self.seen["result"] = match received.method() {
            Method::QueueDeclareOk(ok) => {
                let queue = ok.queue.to_string();
                if step["op"] == "assertQueue" && step["args"][0].as_str().is_none_or(str::is_empty) {
                    self.alias(&queue, "amq.gen-");
                }
                json!({ "queue": queue, "messageCount": ok.message_count, "consumerCount": ok.consumer_count })
            }
            Method::QueuePurgeOk(QueuePurgeOk { message_count })
            | Method::QueueDeleteOk(QueueDeleteOk { message_count }) => json!({ "messageCount": message_count }),
            Method::ExchangeDeclareOk(_) if step["op"] == "assertExchange" => json!({ "exchange": step["args"][0] }),
            Method::BasicConsumeOk(ok) => {
                let tag = ok.consumer_tag.to_string();
                if step["args"][1]["consumerTag"].as_str().is_none_or(str::is_empty) {
                    self.alias(&tag, "amq.ctag-");
                }
                self.channels.get_mut(name).unwrap().reactions.insert(tag.clone(), step["onDeliver"].clone());
                json!({ "consumerTag": tag })
            }
            Method::BasicCancelOk(ok) => json!({ "consumerTag": ok.consumer_tag.to_string() }),
            Method::BasicGetEmpty(_) => json!(false),
            Method::BasicGetOk(ok) => {
                let fields =
                    json!({ "tag": ok.delivery_tag, "redelivered": ok.redelivered, "messageCount": ok.message_count });
                describe_message(fields, ok.exchange, ok.routing_key, received)
            }
            Method::ChannelCloseOk(_) => return self.end_channel(name, json!({})),
            _ => return,
        };
    }

    fn end_channel(&mut self, name: &str, mut event: Json) {
        let channel = self.channels.get_mut(name).unwrap();
        channel.is_closed = true;
        if let Some(&last) = channel.unconfirmed.keys().last() {
            channel.has_lost = true;
            self.confirm(name, "lost", last, true);
        }
        event["event"] = json!("close");
        self.emit(name, event);
    }

    fn confirm(&mut self, name: &str, outcome: &str, last: u64, multiple: bool) {
        let unconfirmed = &mut self.channels.get_mut(name).unwrap().unconfirmed;
        assert!(unconfirmed.contains_key(&last), "publish {last} was confirmed twice, or never made");
        for number in (if multiple { 1 } else { last }..=last).filter(|number| unconfirmed.remove(number).is_some()) {
            append(&mut self.seen["confirms"][name][outcome], json!(number));
        }
    }

    fn emit(&mut self, name: &str, event: Json) {
        append(&mut self.seen["events"][name], event);
    }

    fn alias(&mut self, name: &str, stem: &str) {
        if self.aliases.iter().all(|(known, _)| known != name) {
            let stem = if name.starts_with(stem) { stem } else { "" };
            self.aliases.push((name.into(), format!("{stem}<{}>", self.aliases.len() + 1)));
        }
    }

    fn resolve(&self, json: &mut Json) {
        match json {
            Json::String(text) => {
                if let Some((name, _)) = self.aliases.iter().find(|(_, placeholder)| placeholder == text) {
                    text.clone_from(name);
                }
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.resolve(item)),
            Json::Object(entries) => entries.values_mut().for_each(|value| self.resolve(value)),
            _ => {}
        }
    }

    fn normalise(&mut self, json: &mut Json, key: &str) {
        match json {
            Json::String(text) => {
                if key == "replyTo" && text.starts_with(REPLY_TO) {
                    self.alias(text, REPLY_TO);
                }
                *text = self.aliases.iter().fold(text.clone(), |text, (name, alias)| match text == *name {
                    true => alias.clone(),
                    false => text.replace(&format!("'{name}'"), &format!("'{alias}'")),
                });
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.normalise(item, "")),
            Json::Object(entries) => entries.iter_mut().for_each(|(key, value)| self.normalise(value, key)),
            _ => {}
        }
    }
}

fn append(list: &mut Json, item: Json) {
    match list {
        Json::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
