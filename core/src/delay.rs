//! The `x-delayed-message` exchange.
//!
//! Its messages wait in a queue that has no name and is ordered by deadline, so that they are stored, paged out and
//! timed like any others. When one falls due, it is routed by the bindings of that moment.

use crate::arguments::LONGEST_EXPIRY;
use crate::broker::{Broker, Out};
use crate::enqueue::Publish;
use crate::message::{Handle, Message};
use crate::publish::parse_integer;
use crate::queue::{DeadLetter, Definition, Entry, Queue, QueueId, Settings};
use crate::routing::Target;
use crate::topology::VhostId;
use crate::{Envelope, Error, Micros, NEVER, QueueType, Reason, RecordId, refusal};
use leveret_codec::method::ExchangeDeclare;
use leveret_codec::{BStr, Content, Table, TableBuf, Value};

/// The type of an exchange that delays messages.
pub const DELAYED_EXCHANGE: &str = "x-delayed-message";
/// The argument that says how it routes.
pub(crate) const DELAYED_TYPE: &str = "x-delayed-type";
/// What ordering a message by its deadline costs, beyond a place in a queue.
pub(crate) const DELAY_OVERHEAD: u64 = 64;
const DELAY: &str = "x-delay";

/// The type that an exchange routes by.
pub(crate) fn routing_type<'a>(declare: &ExchangeDeclare<'a>) -> Result<&'a BStr, Error> {
    if declare.kind != DELAYED_EXCHANGE {
        return Ok(declare.kind);
    }
    let named = declare.arguments.get(DELAYED_TYPE).and_then(Value::as_text).filter(|kind| *kind != DELAYED_EXCHANGE);
    named.ok_or_else(|| {
        refusal!(PreconditionFailed, "Invalid argument, '{DELAYED_TYPE}' must be an existing exchange type")
    })
}

/// The milliseconds that a message asks to wait, if that is more than none. As the plugin does, it takes any number, or
/// the text of one. Ten years is the most.
pub(crate) fn delay_of(message: &Message) -> Option<i64> {
    let value = message.properties().headers?.get(DELAY)?;
    let millis = value.as_text().map_or_else(|| value.as_number().map(|number| number as i64), parse_integer)?;
    Some(millis.min(LONGEST_EXPIRY)).filter(|&millis| millis > 0)
}

impl Broker {
    pub(crate) fn create_delay_queue(&mut self, vhost: VhostId, exchange: &BStr, record: Option<RecordId>) -> QueueId {
        let dead_letter = Some(DeadLetter { exchange: exchange.into(), routing_key: None, at_least_once: false });
        self.queues.insert(Queue::new(Definition {
            name: Default::default(),
            vhost,
            vhost_name: self.vhosts[vhost].name.clone(),
            durable: record.is_some(),
            auto_delete: false,
            owner: None,
            arguments: TableBuf::default(),
            settings: Settings { dead_letter, ..Settings::read(QueueType::Classic, Table::default()) },
            policy: None,
            record,
            is_delay: true,
        }))
    }

    /// Puts a message into a delayed exchange's queue, which always takes it.
    #[inline(never)]
    pub(crate) fn hold_back(&mut self, id: QueueId, message: Handle, publish: Publish, out: Out) {
        let due = self.now.monotonic + delay_of(&self.messages.get(message)).unwrap_or(0) as Micros * 1000;
        let mut entry = self.enter(id, message, due, self.queues[id].stores(publish), out);
        self.page_out_if_short(id, &mut entry);
        self.queues[id].ready.schedule(entry, publish.size, 0);
        self.delayed += 1;
        self.watch_head(id);
    }

    /// Routes a message whose delay is over. Its own TTL starts only now.
    pub(crate) fn release_delayed(&mut self, source: &Definition, exchange: &BStr, entry: Entry, out: Out) {
        let waited = entry.body.handle().expect("a loaded message");
        let original = self.messages.get(waited);
        // A negative delay tells consumers how long the message waited, and keeps it from waiting again.
        let properties = original.properties_with(DELAY, -delay_of(&original).unwrap_or(0));
        let content = Content { properties: &properties, ..original.envelope.content };
        // What was stored while it waited stays persistent, whatever its delivery mode says.
        let is_persistent = original.is_persistent || source.record.is_some();
        let is_in_doubt = self.is_in_doubt(entry.id, Some(&original));
        let message =
            Message { envelope: Envelope { content, ..original.envelope }, is_persistent, is_in_doubt, ..original };
        let mut targets: Vec<Target> = std::mem::take(&mut self.router.spare_targets);
        targets.clear();
        if let Some(vhost) = self.vhosts.get(source.vhost)
            && let Some(start) = vhost.exchange(exchange)
        {
            self.router.route(&self.exchanges, vhost, start, &message, &mut targets);
        }
        let expiration = original.properties().expiration.and_then(parse_integer);
        let ttl = expiration.map_or(NEVER, |millis| (millis as Micros).saturating_mul(1000));
        let (publish, copy) = (Publish { ttl, ..Publish::of(&message) }, message.encode(&mut self.spare_buffers));
        if !self.pass_on(copy, publish, &targets, out) {
            self.discard(source.vhost_name.as_ref(), None, (Reason::Unroutable, None), Some(waited), out);
        }
        self.router.spare_targets = targets;
    }
}
