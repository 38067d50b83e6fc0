//! Policies: arguments that an operator gives to the queues and exchanges whose names match.

use super::Access;
use super::setting::{Meaning, pattern, text};
use crate::arguments::ALTERNATE;
use crate::error::{Error, Resource, refusal};
use crate::queue::{Definition, Kind, QueueRules, QueueType, Settings, check_queue_arguments};
use crate::topology::Exchange;
use leveret_codec::{BStr, BString, Table, TableBuf, Value};
use regex_lite::Regex;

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

/// RabbitMQ keeps a whole policy from a queue if one of its keys is among these for the queue's type.
const UNFIT_FOR_CLASSIC: [&str; 5] =
    ["delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size"];
const UNFIT_FOR_QUORUM: [&str; 8] = [
    "max-priority",
    "queue-mode",
    "queue-master-locator",
    "ha-mode",
    "ha-params",
    "ha-sync-mode",
    "ha-promote-on-shutdown",
    "ha-promote-on-failure",
];
const UNFIT_FOR_BOTH: [&str; 3] = ["max-age", "stream-max-segment-size-bytes", "initial-cluster-size"];

/// What a key in a policy's definition means to the broker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PolicyKey {
    /// Whether a policy may have it.
    pub is_supported: bool,
    /// Whether a policy that has it applies to classic queues at all.
    pub fits_classic: bool,
    /// The same for quorum queues.
    pub fits_quorum: bool,
}

impl PolicyKey {
    /// Looks a key up.
    pub fn named(key: &BStr) -> Self {
        let is_among = |keys: &[&str]| keys.iter().any(|known| key == known);
        Self {
            is_supported: key == ALTERNATE || is_among(&QUEUE_KEYS),
            fits_classic: !is_among(&UNFIT_FOR_CLASSIC) && !is_among(&UNFIT_FOR_BOTH),
            fits_quorum: !is_among(&UNFIT_FOR_QUORUM) && !is_among(&UNFIT_FOR_BOTH),
        }
    }
}

/// What a policy can apply to.
#[derive(Clone, Copy)]
enum Subject {
    Queue(QueueType),
    Exchange,
}

pub(super) struct Policy {
    pattern: Regex,
    /// Whether it applies to classic queues, to quorum queues and to exchanges.
    applies_to: [bool; 3],
    priority: i64,
    /// The keys that are about queues, as `x-` arguments.
    arguments: TableBuf,
    alternate: Option<BString>,
}

impl Policy {
    /// Only a new policy has its keys and values checked.
    pub fn parse(setting: Table, is_new: bool) -> Result<Self, Error> {
        let applies_to = if setting.get("apply-to").is_some() { text(setting, "apply-to")? } else { "all".into() };
        let [classic, quorum, exchanges] = match &**applies_to {
            b"all" => [true, true, true],
            b"queues" => [true, true, false],
            b"classic_queues" => [true, false, false],
            b"quorum_queues" => [false, true, false],
            b"exchanges" => [false, false, true],
            _ => return Err(refusal!(PreconditionFailed, "a policy cannot apply to '{applies_to}'")),
        };
        let definition = setting.get("definition").and_then(Value::as_table);
        let definition = definition.ok_or_else(|| refusal!(PreconditionFailed, "'definition' must be an object"))?;
        let all_keys = |fits: fn(PolicyKey) -> bool| definition.iter().all(|(key, _)| fits(PolicyKey::named(key)));
        let priority = setting.get("priority").map_or(Some(0), Value::as_integer);
        let priority = priority.ok_or_else(|| refusal!(PreconditionFailed, "'priority' must be an integer"))?;
        let arguments: TableBuf =
            QUEUE_KEYS.iter().filter_map(|key| Some((format!("x-{key}"), definition.get(key)?))).collect();
        if is_new {
            Self::check(setting, definition, &arguments)?;
        }
        Ok(Self {
            pattern: pattern(text(setting, "pattern")?)?,
            applies_to: [
                classic && all_keys(|key| key.fits_classic),
                quorum && all_keys(|key| key.fits_quorum),
                exchanges,
            ],
            priority,
            arguments,
            alternate: definition.get(ALTERNATE).map(|_| text(definition, ALTERNATE).map(BString::from)).transpose()?,
        })
    }

    fn check(setting: Table, definition: Table, arguments: &TableBuf) -> Result<(), Error> {
        if let Some((key, _)) = definition.iter().find(|(key, _)| !PolicyKey::named(key).is_supported) {
            return Err(refusal!(PreconditionFailed, "the policy key '{key}' is not supported"));
        }
        let is_count = |key| ["delivery-limit", "consumer-timeout"].contains(&key);
        if let Some(key) = QUEUE_KEYS
            .into_iter()
            .find(|&key| is_count(key) && definition.get(key).is_some_and(|value| value.as_integer().is_none()))
        {
            return Err(refusal!(PreconditionFailed, "'{key}' must be an integer"));
        }
        // The quorum type knows every key. The exchange that a routing key needs may come from the queue.
        let mut sample = arguments.clone();
        sample.push("x-queue-type", Value::text("quorum"));
        sample.push("x-dead-letter-exchange", Value::text(""));
        let name = Resource { kind: "policy", name: text(setting, "name")?, vhost: text(setting, "vhost")? };
        check_queue_arguments(sample.as_table(), name).map(|_| ())
    }

    /// Of two limits the lower one counts. Otherwise the queue's own argument does, unless its type prefers the policy.
    fn merged_with(&self, name: &BString, queue_type: QueueType, arguments: Table) -> Settings {
        let wins = |&(key, value): &(&BStr, Value)| match (arguments.get(key), value.as_integer()) {
            (None, _) => true,
            // They are compared as unsigned numbers, so that the -1 of no limit is the highest.
            (Some(own), Some(limit)) => own.as_integer().is_none_or(|own| (limit as u64) < own as u64),
            (Some(_), None) => Kind::read(queue_type, arguments).prefers_policy(key),
        };
        let merged: TableBuf = self.arguments.as_table().iter().filter(wins).chain(arguments.iter()).collect();
        Settings { policy: Some(name.clone()), ..Settings::read(queue_type, merged.as_table()) }
    }

    fn matches(&self, subject: Subject, name: &BStr) -> bool {
        let index = match subject {
            Subject::Queue(kind) => kind as usize,
            Subject::Exchange => 2,
        };
        self.applies_to[index] && self.pattern.is_match(&String::from_utf8_lossy(name))
    }
}

impl Access {
    /// Only the matching policy with the highest priority applies.
    fn policy_for<'a>(&'a self, vhost: &'a BStr, name: &BStr, subject: Subject) -> Option<(&'a BString, &'a Policy)> {
        let policies = self.settings_in("policy", vhost).filter_map(|(name, meaning)| Some((name, meaning.policy()?)));
        policies.filter(|(_, policy)| policy.matches(subject, name)).max_by_key(|(_, policy)| policy.priority)
    }

    /// What a queue's arguments and its policy say together.
    pub fn queue_settings(&self, queue_type: QueueType, queue: Resource, arguments: Table) -> Settings {
        match self.policy_for(queue.vhost, queue.name, Subject::Queue(queue_type)) {
            Some((name, policy)) => policy.merged_with(name, queue_type, arguments),
            None => Settings::read(queue_type, arguments),
        }
    }

    /// The name of an exchange's policy, and the alternate exchange that this gives it.
    pub fn exchange_policy(&self, vhost: &BStr, exchange: &BStr) -> (Option<BString>, Option<BString>) {
        let found = self.policy_for(vhost, exchange, Subject::Exchange);
        (found.map(|(name, _)| name.clone()), found.and_then(|(_, policy)| policy.alternate.clone()))
    }

    /// For after the policy with this name has been set or removed.
    pub fn policy_change<'a>(&'a self, vhost: &'a BStr, name: &'a BString) -> PolicyChange<'a> {
        PolicyChange { access: self, vhost, name, policy: self.policy_named(vhost, name) }
    }

    fn policy_named(&self, vhost: &BStr, name: &BString) -> Option<&Policy> {
        self.meaning(["policy".into(), vhost, name.as_ref()]).and_then(Meaning::policy)
    }
}

/// Works out what a change to one policy affects. It matches only that policy's pattern against most names, so that
/// setting many policies does not take time with the square of their number.
pub(crate) struct PolicyChange<'a> {
    access: &'a Access,
    vhost: &'a BStr,
    name: &'a BString,
    /// `None` if it has been removed.
    policy: Option<&'a Policy>,
}

impl PolicyChange<'_> {
    /// The policy, if it matches and ranks above the `current` one.
    fn takes_over(&self, current: Option<&BString>, subject: Subject, subject_name: &BStr) -> Option<&Policy> {
        let outranks = |policy: &Policy, current: &BString| {
            let other = self.access.policy_named(self.vhost, current);
            other.is_none_or(|other| (policy.priority, self.name) > (other.priority, current))
        };
        self.policy.filter(|it| it.matches(subject, subject_name) && current.is_none_or(|other| outranks(it, other)))
    }

    pub fn affects(&self, exchange: &Exchange) -> bool {
        exchange.policy() == Some(self.name)
            || self.takes_over(exchange.policy(), Subject::Exchange, exchange.name()).is_some()
    }

    /// `None` if the queue is not affected.
    pub fn new_settings(&self, queue: &Definition) -> Option<Settings> {
        let (queue_type, arguments) = (queue.kind().queue_type(), queue.arguments.as_table());
        if queue.settings.policy.as_ref() == Some(self.name) {
            return Some(self.access.queue_settings(queue_type, queue.resource(), arguments));
        }
        let policy = self.takes_over(queue.settings.policy.as_ref(), Subject::Queue(queue_type), queue.name())?;
        Some(policy.merged_with(self.name, queue_type, arguments))
    }
}
