//! The way of a message from its publisher into its queues.

use crate::arguments::{Check, type_name};
use crate::broker::{Broker, Out};
use crate::channel::Mode;
use crate::consume::REPLY_TO;
use crate::message::{ExtraKey, ExtraKeys, Handle, Message};
use crate::queue::{Entry, Overflow, QueueId, Taken};
use crate::routing::Target;
use crate::{ChannelId, Confirm, Envelope, Error, Micros, NEVER, Reason, Unroutable, refusal};
use leveret_codec::method::{BasicDeliver, BasicPublish, BasicReturn};
use leveret_codec::{BStr, Content, Properties, Table, TableBuf, Value};

/// An accepted message. It holds `message` until it has been distributed.
#[derive(Clone, Copy)]
pub(crate) struct Publish {
    pub message: Handle,
    pub priority: u8,
    pub ttl: Micros,
    pub mandatory: bool,
}

/// A publish that waits for its transaction's commit.
pub(crate) struct Routed {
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
        let exchange = self.exchange_to_publish_to(vhost, method.exchange)?;
        let properties = Properties::decode(content.properties, self.config.max_table_nesting)
            .map_err(|error| refusal!(SyntaxError, "cannot decode the message's properties: {error}"))?;
        let mut extra_keys = Vec::new();
        let (ttl, rewritten) = self.check_properties(id, &properties, &mut extra_keys)?;
        let content = Content { properties: rewritten.as_deref().unwrap_or(content.properties), ..content };
        let message = Message {
            envelope: Envelope { exchange: method.exchange, routing_key: method.routing_key, content },
            extra_keys: ExtraKeys(&extra_keys),
            priority: properties.priority.unwrap_or(0),
            is_persistent: properties.delivery_mode == Some(2),
            has_died: false,
            failures: 0,
        };
        if self.memory_used() > self.config.memory_ceiling() {
            self.totals.report(
                Reason::MemoryLimit,
                self.vhosts[vhost].name.as_ref(),
                None,
                None,
                message.envelope,
                out,
            );
            return Err(refusal!(
                PreconditionFailed,
                "the broker is past its memory limit of {} bytes, and this publisher went on after connection.blocked",
                self.config.memory_limit
            ));
        }

        let mut targets = std::mem::take(&mut self.router.spare_targets);
        self.router.route(&self.exchanges, &self.vhosts[vhost], exchange, &message, &mut targets);
        let (priority, mandatory) = (message.priority, method.mandatory);
        let publish = Publish {
            message: self.messages.insert(message.encode(&mut self.spare_buffers)),
            priority,
            ttl,
            mandatory,
        };
        if let Mode::Transactional(transaction) = &mut self.channels[id].mode {
            transaction.publishes.push(Routed { publish, targets: targets.clone() });
        } else {
            let accepted = self.distribute(id, publish, &targets, out);
            let channel = &mut self.channels[id];
            if let Mode::Confirming { published } = &mut channel.mode {
                *published += 1;
                out.confirm(channel.address, Confirm { sequence: *published, accepted });
            }
        }
        self.router.spare_targets = targets;
        self.block_if_short(connection, out);
        Ok(())
    }

    /// Returns the message's TTL, and its properties if the broker must change them.
    #[inline]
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

    /// Hands a client's message to its targets, and says whether to ack it.
    #[inline]
    pub(crate) fn distribute(&mut self, id: ChannelId, publish: Publish, targets: &[Target], out: Out) -> bool {
        self.totals.published += 1;
        let (mut accepted, mut arrived) = (true, false);
        for &target in targets {
            let outcome = self.hand_over(target, publish, Some(id), out);
            accepted &= outcome.unwrap_or(true);
            arrived |= outcome.is_some();
        }
        if !arrived {
            let channel = &self.channels[id];
            let envelope @ Envelope { exchange, routing_key, content } = self.messages.get(publish.message).envelope;
            if publish.mandatory && targets.is_empty() {
                let method = BasicReturn { reply_code: 312, reply_text: "NO_ROUTE".into(), exchange, routing_key };
                out.send(channel.address, &method.into(), Some(content));
            }
            self.totals.report(Reason::Unroutable, self.vhosts[channel.vhost].name.as_ref(), None, None, envelope, out);
            accepted = self.config.unroutable == Unroutable::Ack;
        }
        self.messages.release(publish.message, &mut self.spare_buffers);
        accepted
    }

    /// Whether the target took the message, or `None` if it is gone. A dead letter has no `publisher`.
    #[inline]
    pub(crate) fn hand_over(
        &mut self,
        target: Target,
        publish: Publish,
        publisher: Option<ChannelId>,
        out: Out,
    ) -> Option<bool> {
        match target {
            Target::Queue(queue) => {
                self.queues.get(queue).is_some().then(|| self.enqueue(queue, publish, publisher, out))
            }
            Target::Requester(channel) => {
                let channel = self.channels.get_mut(channel?)?;
                let consumer_tag = channel.reply_consumer.as_ref()?.tag.as_ref();
                let Envelope { exchange, routing_key, content } = self.messages.get(publish.message).envelope;
                channel.last_tag += 1;
                let delivery_tag = channel.last_tag;
                let method = BasicDeliver { consumer_tag, delivery_tag, redelivered: false, exchange, routing_key };
                out.send(channel.address, &method.into(), Some(content));
                Some(true)
            }
        }
    }

    #[inline]
    fn enqueue(&mut self, id: QueueId, publish: Publish, publisher: Option<ChannelId>, out: Out) -> bool {
        if self.queues[id].is_postponed {
            // Its consumers have room, so make the step that keeps this message from overflowing it.
            self.serve(id, out);
        }
        let size = self.messages.body_size(publish.message);
        let is_refused = self.refuses(id, size, publisher);
        let entry_id = self.next_serial();
        let queue = &mut self.queues[id];
        let settings = &queue.definition.settings;
        if is_refused && settings.overflow == Overflow::RejectPublish {
            let (definition, envelope) = (&queue.definition, self.messages.get(publish.message).envelope);
            let name = Some(definition.name.as_ref());
            self.totals.report(Reason::Maxlen, definition.vhost_name.as_ref(), name, None, envelope, out);
            return false;
        }
        let expires = self.now.monotonic.saturating_add(publish.ttl.min(settings.message_ttl));
        let entry = Entry { id: entry_id, expires, message: publish.message };
        self.messages.hold(publish.message);
        self.totals.entered += 1;
        if is_refused {
            let definition = queue.definition.clone();
            self.evict(id, definition, Taken::fresh(entry, 0), Reason::Maxlen);
            return false;
        }
        queue.counts.enqueued += 1;
        let level = queue.ready.level_for(publish.priority);
        // Going straight to a consumer is what lets a message pass a TTL or a length limit of zero.
        if queue.ready.len() == 0
            && let Some(consumer) = self.next_consumer(id)
        {
            self.queues[id].ready.count_turn(level);
            self.deliver(consumer, Taken::fresh(entry, level), out);
        } else {
            let queue = &mut self.queues[id];
            queue.ready.push(entry, level, size);
            if level > 0 && queue.ready.len() > 1 && !queue.definition.is_quorum() {
                queue.head_has_jumped |= queue.ready.head().is_some_and(|head| head.id == entry_id);
            }
            let may_lead = queue.definition.is_quorum() && queue.ready.head_expires() != NEVER;
            // Behind a message that no consumer could take, a new one changes nothing unless it overflows the queue.
            if queue.ready.len() == 1 || queue.is_postponed || may_lead || queue.is_over_limit_with(0, 0) {
                if !queue.is_postponed {
                    self.enforce_limits(id);
                }
                self.serve(id, out);
            }
        }
        true
    }

    #[inline]
    fn refuses(&mut self, id: QueueId, size: u32, publisher: Option<ChannelId>) -> bool {
        let queue = &self.queues[id];
        if queue.definition.settings.overflow == Overflow::DropHead {
            return false;
        }
        if !queue.definition.is_quorum() {
            return queue.is_over_limit_with(1, size.into());
        }
        // A quorum queue tells its publishers to stop only once it is past the limit, and tells new ones nothing.
        let Some(publisher) = publisher else { return false };
        let known = &mut self.channels[publisher].known_overflows;
        if !known.contains_key(&id) && known.len().is_power_of_two() {
            known.retain(|&other, _| self.queues.get(other).is_some());
        }
        let is_over = queue.is_over_limit_with(0, 0);
        let seen = *known.entry(id).or_insert(if is_over { 0 } else { queue.overflows });
        queue.is_refusing && seen < queue.overflows
    }
}

fn parse_expiration(text: &BStr) -> Result<u64, Error> {
    let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
    match number.map(|millis| (millis, Check::Expiry.number_problem(millis))) {
        Some((millis, None)) => Ok(millis as u64),
        Some((_, Some(problem))) => Err(refusal!(PreconditionFailed, "invalid expiration '{text}': {problem}")),
        None => Err(refusal!(PreconditionFailed, "invalid expiration '{text}': no_integer")),
    }
}

/// Collects the `CC` and `BCC` keys, and returns the headers if consumers must get other ones.
fn read_headers(headers: Table, extra_keys: &mut Vec<u8>) -> Result<Option<TableBuf>, Error> {
    let portable = headers.with_portable_tags();
    if !headers.iter().any(|(key, _)| key == "CC" || key == "BCC") {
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
    Ok(Some(portable.as_ref().map_or(headers, TableBuf::as_table).iter().filter(|(key, _)| *key != "BCC").collect()))
}
