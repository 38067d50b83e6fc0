//! Policies: arguments that an operator gives to the queues and exchanges whose names match.

use super::{Meaning, pattern, text};
use crate::broker::{Broker, Out};
use crate::error::Resource;
use crate::queue::{Definition, QueueId, Settings};
use crate::routing::{ALTERNATE, ExchangeId};
use crate::timers::Timer;
use crate::topology::VhostId;
use crate::{Error, NEVER, QueueType, refusal};
use leveret_codec::{BStr, BString, Table, TableBuf, Value};
use regex_lite::Regex;
use std::sync::Arc;

const QUEUE_KEYS: [&str; 10] = [
    "message-ttl",
    "expires",
    "max-length",
    "max-length-bytes",
    "overflow",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "dead-letter-strategy",
    "delivery-limit",
    "consumer-timeout",
];

pub(crate) struct Policy {
    pattern: Regex,
    applies_to: BString,
    priority: i64,
    /// The keys that are about queues, as `x-` arguments.
    arguments: TableBuf,
    alternate: Option<BString>,
}

impl Policy {
    pub fn parse(setting: Table) -> Result<Self, Error> {
        let applies_to = if setting.get("apply-to").is_some() { text(setting, "apply-to")? } else { "all".into() };
        if !["all", "queues", "classic_queues", "quorum_queues", "exchanges"].iter().any(|known| applies_to == known) {
            return Err(refusal!(PreconditionFailed, "a policy cannot apply to '{applies_to}'"));
        }
        let definition = setting.get("definition").and_then(Value::as_table);
        let definition = definition.ok_or_else(|| refusal!(PreconditionFailed, "'definition' must be an object"))?;
        if let Some((key, _)) =
            definition.iter().find(|(key, _)| *key != ALTERNATE && !QUEUE_KEYS.iter().any(|known| key == known))
        {
            return Err(refusal!(PreconditionFailed, "the policy key '{key}' is not supported"));
        }
        let is_count = |key| ["delivery-limit", "consumer-timeout"].contains(&key);
        if let Some(key) = QUEUE_KEYS
            .into_iter()
            .find(|&key| is_count(key) && definition.get(key).is_some_and(|value| value.as_integer().is_none()))
        {
            return Err(refusal!(PreconditionFailed, "'{key}' must be an integer"));
        }
        let priority = setting.get("priority").map_or(Some(0), Value::as_integer);
        let priority = priority.ok_or_else(|| refusal!(PreconditionFailed, "'priority' must be an integer"))?;
        let arguments: TableBuf =
            QUEUE_KEYS.iter().filter_map(|key| Some((format!("x-{key}"), definition.get(key)?))).collect();
        // The quorum type knows every key. The exchange that a routing key needs may come from the queue.
        let mut sample = arguments.clone();
        sample.push("x-queue-type", Value::text("quorum"));
        sample.push("x-dead-letter-exchange", Value::text(""));
        let name = Resource { kind: "policy", name: text(setting, "name")?, vhost: text(setting, "vhost")? };
        Settings::check(sample.as_table(), name)?;
        Ok(Self {
            pattern: pattern(text(setting, "pattern")?)?,
            applies_to: applies_to.into(),
            priority,
            arguments,
            alternate: definition.get(ALTERNATE).map(|_| text(definition, ALTERNATE).map(BString::from)).transpose()?,
        })
    }
}

impl Broker {
    /// Only the matching policy with the highest priority applies.
    fn policy_for<'a>(&'a self, vhost: &'a BStr, name: &BStr, kinds: &[&str]) -> Option<(&'a BString, &'a Policy)> {
        let policies = self.settings_in("policy", vhost).filter_map(|(name, meaning)| match meaning {
            Meaning::Policy(policy) => Some((name, policy)),
            _ => None,
        });
        let applies =
            |policy: &Policy| policy.applies_to == "all" || kinds.iter().any(|kind| policy.applies_to == *kind);
        let matching =
            policies.filter(|(_, policy)| applies(policy) && policy.pattern.is_match(&String::from_utf8_lossy(name)));
        matching.max_by_key(|(_, policy)| policy.priority)
    }

    /// A queue's arguments and its policy together, with the policy's name. Of two limits the lower holds, and
    /// otherwise the argument does, except for a quorum queue's overflow.
    pub(crate) fn settings_for(
        &self,
        kind: QueueType,
        queue: Resource,
        arguments: Table,
    ) -> (Settings, Option<BString>) {
        let kinds = ["queues", ["classic_queues", "quorum_queues"][kind as usize]];
        let Some((name, policy)) = self.policy_for(queue.vhost, queue.name, &kinds) else {
            return (Settings::read(kind, arguments), None);
        };
        let wins = |&(key, value): &(&BStr, Value)| match (arguments.get(key), value.as_integer()) {
            (None, _) => true,
            // As unsigned numbers, so that the -1 of no limit is the highest.
            (Some(own), Some(limit)) => own.as_integer().is_none_or(|own| (limit as u64) < own as u64),
            (Some(_), None) => kind == QueueType::Quorum && key == "x-overflow",
        };
        let merged: TableBuf = policy.arguments.as_table().iter().filter(wins).chain(arguments.iter()).collect();
        (Settings::read(kind, merged.as_table()), Some(name.clone()))
    }

    pub(crate) fn apply_policy_to_exchange(&mut self, id: ExchangeId) {
        let exchange = &self.exchanges[id];
        let own = exchange.arguments.as_table().get(ALTERNATE).and_then(Value::as_text).map(BString::from);
        let policy = self.policy_for(self.vhosts[exchange.vhost].name.as_ref(), exchange.name.as_ref(), &["exchanges"]);
        self.exchanges[id].alternate = own.or_else(|| policy?.1.alternate.clone());
    }

    pub(super) fn apply_policies(&mut self, vhost: VhostId, out: Out) {
        for exchange in self.vhosts[vhost].exchanges.values().copied().collect::<Vec<_>>() {
            self.apply_policy_to_exchange(exchange);
        }
        for queue in self.vhosts[vhost].queues.values().copied().collect::<Vec<_>>() {
            self.apply_policy_to_queue(queue, out);
        }
    }

    /// A new TTL is for the messages that come from now on, and a new timeout for the consumers that do.
    fn apply_policy_to_queue(&mut self, id: QueueId, out: Out) {
        let old = self.queues[id].definition.clone();
        let (settings, policy) = self.settings_for(old.settings.kind, old.resource(), old.arguments.as_table());
        if policy.is_none() && old.policy.is_none() {
            return;
        }
        let queue = &mut self.queues[id];
        let timer = Timer::Expiry { queue: id, dead_letters: old.settings.dead_letter.is_some() };
        self.timers.set(timer, &mut queue.head_expires, NEVER);
        queue.head_has_jumped = false;
        queue.definition = Arc::new(Definition { settings, policy, ..Definition::clone(&old) });
        for &consumer in queue.rota.attached.iter() {
            self.consumers[consumer].definition = queue.definition.clone();
        }
        self.renew_lease(id);
        self.serve(id, out);
    }
}
