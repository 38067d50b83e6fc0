//! Checks a client's publish and routes it.

use crate::arguments::{Check, type_name};
use crate::broker::{Broker, Out};
use crate::channel::Mode;
use crate::consume::REPLY_TO;
use crate::enqueue::Publish;
use crate::message::{ExtraKey, ExtraKeys, Handle, Message};
use crate::routing::Target;
use crate::{ChannelId, Confirm, Envelope, Error, Micros, NEVER, Reason, StorageRoom, refusal};
use leveret_codec::method::BasicPublish;
use leveret_codec::{BStr, Content, Properties, Table, TableBuf, Value};

/// A transaction is stored in one piece.
const LARGEST_TRANSACTION: u64 = 1 << 30;

/// A header that gives a message another routing key once the default exchange has found its queue.
const KEPT_KEY: &str = "x-leveret-key";

/// A publish that waits for its transaction's commit. It holds its message.
pub(crate) struct Routed {
    pub message: Handle,
    pub publish: Publish,
    pub targets: Vec<Target>,
}

impl Broker {
    pub(crate) fn check_size(&self, size: u64) -> Result<(), Error> {
        let limit = self.config.max_message_size;
        if size > limit.into() {
            return Err(refusal!(PreconditionFailed, "message size {size} is larger than configured max size {limit}"));
        }
        Ok(())
    }

    pub(crate) fn accept(
        &mut self,
        id: ChannelId,
        method: BasicPublish,
        content: Content,
        out: Out,
    ) -> Result<(), Error> {
        if method.immediate {
            return Err(refusal!(NotImplemented, "immediate=true"));
        }
        if method.routing_key.len() > 255 {
            return Err(refusal!(PreconditionFailed, "the routing key is longer than 255 bytes"));
        }
        self.check_size(content.body.len() as u64)?;
        let (vhost, connection) = (self.channels[id].vhost, self.channels[id].connection);
        self.authorize_publish(id, method.exchange)?;
        let exchange = self.exchange_to_publish_to(vhost, method.exchange)?;
        let properties = Properties::decode(content.properties, self.config.max_table_nesting)
            .map_err(|error| refusal!(SyntaxError, "cannot decode the message's properties: {error}"))?;
        let mut extra_keys = Vec::new();
        let (ttl, rewritten) = self.check_properties(id, &properties, &mut extra_keys)?;
        let content = Content { properties: rewritten.as_deref().unwrap_or(content.properties), ..content };
        let kept_key = if rewritten.is_some() { kept_key(method.exchange, properties.headers)? } else { None };
        let mut message = Message {
            envelope: Envelope { exchange: method.exchange, routing_key: method.routing_key, content },
            extra_keys: ExtraKeys(&extra_keys),
            priority: properties.priority.unwrap_or(0),
            is_persistent: properties.delivery_mode == Some(2),
            has_died: false,
            is_in_doubt: false,
            failures: 0,
        };
        let mut targets = std::mem::take(&mut self.router.spare_targets);
        self.router.route(&self.exchanges, &self.vhosts[vhost], exchange, &message, &mut targets);
        if let Some(key) = kept_key.filter(|_| !targets.is_empty()) {
            message.envelope.routing_key = key;
        }
        let publish = Publish { ttl, mandatory: method.mandatory, ..Publish::of(&message) };
        let shortage = self.shortage(publish, &targets);
        let handle = self.messages.insert(message.encode(&mut self.spare_buffers));
        let mut confirm = Confirm { sequence: 0, accepted: false, is_stored: false };
        if let Some(reason) = shortage {
            self.turn_away(id, handle, reason, out)?;
        } else if let Mode::Transactional(transaction) = &mut self.channels[id].mode {
            transaction.publishes.push(Routed { message: handle, publish, targets: targets.clone() });
            transaction.bytes += (self.messages.bytes(handle).len() + 32 * targets.len()) as u64;
            if transaction.bytes > LARGEST_TRANSACTION {
                return Err(refusal!(PreconditionFailed, "the transaction is larger than {LARGEST_TRANSACTION} bytes"));
            }
        } else if self.faults.nacks > 0 && matches!(self.channels[id].mode, Mode::Confirming { .. }) {
            self.faults.nacks -= 1;
            self.messages.release(handle, &mut self.spare_buffers);
        } else {
            confirm = self.distribute(id, handle, publish, &targets, out);
        }
        let channel = &mut self.channels[id];
        if let Mode::Confirming { published } = &mut channel.mode {
            *published += 1;
            out.confirm(channel.address, Confirm { sequence: *published, ..confirm });
        }
        self.router.spare_targets = targets;
        self.block_if_short(connection, out);
        Ok(())
    }

    #[inline]
    fn shortage(&self, publish: Publish, targets: &[Target]) -> Option<Reason> {
        let would_store = |target: &Target| matches!(*target, Target::Queue(id) | Target::Delay(id) if self.queues[id].stores(publish));
        if self.storage_room == StorageRoom::Reserved && targets.iter().any(would_store) {
            return Some(Reason::DiskLimit);
        }
        (self.memory_used() > self.config.memory_ceiling()).then_some(Reason::MemoryLimit)
    }

    /// A confirm channel gets a nack for a full disk. Any other publisher can only be told by closing its channel.
    #[cold]
    fn turn_away(&mut self, id: ChannelId, message: Handle, reason: Reason, out: Out) -> Result<(), Error> {
        if self.is_tracing {
            self.trace_publish(id, message, out);
        }
        let vhost = self.vhosts[self.channels[id].vhost].name.clone();
        self.discard(vhost.as_ref(), None, (reason, None), Some(message), out);
        self.messages.release(message, &mut self.spare_buffers);
        match (reason, &self.channels[id].mode) {
            (Reason::DiskLimit, Mode::Confirming { .. }) => Ok(()),
            (Reason::DiskLimit, _) => {
                Err(refusal!(PreconditionFailed, "the broker's storage is too full to take this message"))
            }
            _ => Err(refusal!(
                PreconditionFailed,
                "the broker is past its memory limit of {} bytes, and this publisher went on after connection.blocked",
                self.config.memory_limit
            )),
        }
    }

    /// Returns the message's TTL, and its properties if the broker must change them.
    #[inline(always)]
    fn check_properties(
        &self,
        id: ChannelId,
        properties: &Properties,
        extra_keys: &mut Vec<u8>,
    ) -> Result<(Micros, Option<Vec<u8>>), Error> {
        let channel = &self.channels[id];
        let reply_to = match (properties.reply_to.is_some_and(|name| name == REPLY_TO), &channel.reply_consumer) {
            (false, _) => None,
            (true, Some(replies)) => Some(replies.name.as_ref()),
            (true, None) => return Err(refusal!(PreconditionFailed, "fast reply consumer does not exist")),
        };
        let millis = properties.expiration.map(parse_expiration).transpose()?;
        // Consumers get "007" as "7".
        let is_odd = |text: &BStr| text.len() > 1 && matches!(text[0], b'0' | b'+' | b'-');
        let expiration = millis.filter(|_| properties.expiration.is_some_and(is_odd)).map(|millis| millis.to_string());
        let headers = match properties.headers {
            Some(headers) if !headers.as_bytes().is_empty() => read_headers(headers, extra_keys)?,
            _ => None,
        };
        if let Some(claimed) = properties.user_id {
            let user = &self.connections[channel.connection].user;
            if claimed != user {
                return Err(refusal!(
                    PreconditionFailed,
                    "user_id property set to '{claimed}' but authenticated user was '{user}'"
                ));
            }
        }
        let rewritten = (reply_to.is_some() || expiration.is_some() || headers.is_some()).then(|| {
            Properties {
                reply_to: reply_to.or(properties.reply_to),
                expiration: expiration.as_ref().map(BStr::new).or(properties.expiration),
                headers: headers.as_ref().map(TableBuf::as_table).or(properties.headers),
                ..*properties
            }
            .encode()
        });
        Ok((millis.map_or(NEVER, |millis| millis * 1000), rewritten))
    }
}

pub(crate) fn parse_integer(text: &BStr) -> Option<i64> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn parse_expiration(text: &BStr) -> Result<u64, Error> {
    match parse_integer(text).map(|millis| (millis, Check::Expiry.number_problem(millis))) {
        Some((millis, None)) => Ok(millis as u64),
        Some((_, Some(problem))) => Err(refusal!(PreconditionFailed, "invalid expiration '{text}': {problem}")),
        None => Err(refusal!(PreconditionFailed, "invalid expiration '{text}': no_integer")),
    }
}

/// Collects the `CC` and `BCC` keys, and returns the headers if consumers must get other ones.
fn read_headers(headers: Table, extra_keys: &mut Vec<u8>) -> Result<Option<TableBuf>, Error> {
    let portable = headers.with_portable_tags();
    if !headers.iter().any(|(key, _)| key == "CC" || key == "BCC" || key == KEPT_KEY) {
        return Ok(portable);
    }
    for name in ["CC", "BCC"] {
        let Some(value) = headers.get(name) else { continue };
        let keys = value.as_array().ok_or_else(|| {
            let kind = type_name(value);
            refusal!(PreconditionFailed, "invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}")
        })?;
        for key in keys.iter().filter_map(Value::as_text) {
            ExtraKeys::append(extra_keys, ExtraKey { key, is_blind: name == "BCC" });
        }
    }
    let all = portable.as_ref().map_or(headers, TableBuf::as_table);
    Ok(Some(all.iter().filter(|(key, _)| *key != "BCC" && *key != KEPT_KEY).collect()))
}

#[cold]
fn kept_key<'a>(exchange: &BStr, headers: Option<Table<'a>>) -> Result<Option<&'a BStr>, Error> {
    let Some(value) = headers.and_then(|headers| headers.get(KEPT_KEY)) else { return Ok(None) };
    let key = value.as_text().filter(|key| key.len() <= 255 && exchange.is_empty());
    key.map(Some).ok_or_else(|| refusal!(PreconditionFailed, "{KEPT_KEY} takes a routing key, on the default exchange"))
}
