//! Stores which messages are dead letters on their way, so that a restart does not put them back in their queue.
//!
//! Most arrive at once and need no record. One is written when something is about to rely on it: a commit, a close, or a
//! change that would send the letters elsewhere if they were routed again. It is a setting of the kind [`KIND`].

use super::AwaitingRoom;
use super::awaiting_room::Group;
use crate::container::{Container, DeadLetterRule};
use crate::containers::Containers;
use crate::context::Context;
use crate::events::{Reason, StoredDefinition};
use crate::ids::{AccountId, ContainerId, Id, RecordId, Target};
use crate::store::{Entry, QueuedMessage};
use crate::time::Micros;
use crate::topology::Topology;
use crate::unrouted::{DeadLetter, LETTER_OVERHEAD};
use leveret_codec::{BString, Table, TableBuf, Value};
use std::collections::VecDeque;
use std::sync::Arc;

const KIND: &str = "dead letters";
/// The most letters in one record.
pub(super) const LARGEST_RECORD: usize = 4096;

fn encode_ids(ids: impl Iterator<Item = RecordId>) -> Vec<u8> {
    ids.flat_map(u64::to_le_bytes).collect()
}

fn decode_ids(value: Value) -> Option<Vec<RecordId>> {
    let Value::Bytes(bytes) = value else { return None };
    Some(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}

/// `routed` is their targets, if those are known, and whether their copies are persistent. Returns `None` if none of the
/// letters is stored.
pub(super) fn record_letters(
    source: &Container,
    reason: Reason,
    letters: impl Iterator<Item = Entry>,
    routed: Option<(&[&Container], bool)>,
    cx: &mut Context,
) -> Option<RecordId> {
    let ids = encode_ids(letters.filter(|entry| entry.body.is_stored()).map(|entry| entry.id));
    let rule = source.dead_letter.as_ref().filter(|_| !ids.is_empty())?;
    let mut record = TableBuf::from_iter([
        ("kind", Value::text(KIND)),
        ("vhost", Value::text(&source.vhost_name)),
        ("queue", Value::text(&source.name)),
        ("quorum", Value::Bool(source.stores_transient && !source.is_delay())),
        ("delayed", Value::Bool(source.is_delay())),
        ("exchange", Value::text(&rule.exchange)),
        ("at-least-once", Value::Bool(rule.at_least_once)),
        ("reason", Value::text(reason.name())),
        ("ids", Value::Bytes(&ids)),
    ]);
    if let Some(key) = &rule.routing_key {
        record.push("routing-key", Value::text(key));
    }
    if let Some((targets, is_persistent)) = routed {
        record.push("targets", Value::Bytes(&encode_ids(targets.iter().filter_map(|target| target.record))));
        record.push("persistent", Value::Bool(is_persistent));
    }
    cx.store.define(StoredDefinition::Setting(record.as_table()), cx.out)
}

/// Records a container's unrouted letters that died at this time or later.
pub(crate) fn record_unrouted(id: ContainerId, since: Micros, cx: &mut Context) {
    let mut letters: Vec<_> = cx.unrouted.letters(id).rev().take_while(|it| it.died_at >= since).cloned().collect();
    letters.reverse();
    record_each(&letters, cx);
}

fn record_each(letters: &[DeadLetter], cx: &mut Context) {
    let is_alike = |a: &DeadLetter, b: &DeadLetter| a.reason == b.reason && Arc::ptr_eq(&a.source, &b.source);
    for alike in letters.chunk_by(is_alike).flat_map(|alike| alike.chunks(LARGEST_RECORD)) {
        let DeadLetter { source, reason, died_at, .. } = &alike[alike.len() - 1];
        if let Some(record) = record_letters(source, *reason, alike.iter().map(|it| it.queued.entry), None, cx) {
            cx.unrouted.add_record(source.id, *died_at, record);
        }
    }
}

/// Records every dead letter that has not arrived, with the parked ones.
pub(crate) fn record_all(awaiting: &mut AwaitingRoom, containers: &Containers, cx: &mut Context) {
    awaiting.record(containers, cx);
    for (_, queue) in containers.queues.iter() {
        let died_at = cx.now.monotonic;
        let letter = |(queued, reason)| DeadLetter { queued, reason, died_at, source: queue.container().clone() };
        record_each(&queue.parked().map(letter).collect::<Vec<_>>(), cx);
    }
    cx.unrouted.busy().collect::<Vec<_>>().into_iter().for_each(|id| record_unrouted(id, 0, cx));
}

/// A record that a restart has read, and the messages in it that are still stored.
pub(crate) struct Recorded {
    id: RecordId,
    /// The container that they died in. Its ids are placeholders until the restart finds that it still exists.
    source: Container,
    reason: Reason,
    is_persistent: bool,
    /// The ids of the definitions of their targets. `None` if they were not routed yet.
    targets: Option<Vec<RecordId>>,
    ids: Vec<RecordId>,
    /// In the order of `ids`.
    found: Vec<Option<QueuedMessage>>,
}

impl Recorded {
    /// `None` if the setting is not such a record.
    pub fn read(id: RecordId, record: Table, topology: &Topology) -> Option<Self> {
        let text = |key| record.get(key).and_then(Value::as_text).map(BString::from);
        let flag = |key| record.get(key) == Some(Value::Bool(true));
        text("kind").filter(|kind| kind == KIND)?;
        let (vhost_name, reason, ids) = (text("vhost")?, text("reason")?, decode_ids(record.get("ids")?)?);
        let source = Container {
            id: if flag("delayed") { ContainerId::Delay(Id::stale()) } else { ContainerId::Queue(Id::stale()) },
            vhost: topology.vhost(vhost_name.as_ref())?,
            vhost_name,
            name: text("queue")?,
            account: AccountId::stale(),
            record: None,
            stores_transient: flag("quorum") || flag("delayed"),
            dead_letter: Some(DeadLetterRule {
                exchange: text("exchange")?,
                routing_key: text("routing-key"),
                at_least_once: flag("at-least-once"),
            }),
        };
        Some(Self {
            id,
            source,
            reason: Reason::ALL.into_iter().find(|known| reason == known.name())?,
            is_persistent: flag("persistent"),
            targets: record.get("targets").and_then(decode_ids),
            found: vec![None; ids.len()],
            ids,
        })
    }

    pub fn ids(&self) -> &[RecordId] {
        &self.ids
    }

    /// Takes the message for `ids()[place]`. `source` is the container that it is stored under, if that still exists.
    pub fn add_found(&mut self, place: usize, queued: QueuedMessage, source: Option<&Container>) {
        self.found[place] = Some(queued);
        if let Some(source) = source {
            (self.source.id, self.source.account) = (source.id, source.account);
        }
    }

    /// Puts the letters back on their way. Returns the record's id if it is no longer needed.
    pub fn restore(
        self,
        container_of: impl Fn(RecordId) -> Option<ContainerId>,
        awaiting: &mut AwaitingRoom,
        containers: &Containers,
        cx: &mut Context,
    ) -> Option<RecordId> {
        let Self { id, source, reason, is_persistent, targets, found, .. } = self;
        let (found, died_at): (Vec<_>, _) = (found.into_iter().flatten().collect(), cx.now.monotonic);
        let (source_exists, source) = (containers.get(source.id).is_some(), Arc::new(source));
        if found.is_empty() {
            return Some(id);
        }
        if targets.is_none() && source_exists {
            cx.unrouted.add_record(source.id, died_at, id);
            for queued in found {
                cx.unrouted.push(DeadLetter { queued, reason, died_at, source: source.clone() }, cx.store);
            }
            return None;
        }
        let targets: Vec<_> = targets.into_iter().flatten().filter_map(container_of).map(Target::from).collect();
        if targets.is_empty() {
            let entries: VecDeque<_> = found.iter().map(|queued| queued.entry).collect();
            cx.drops.add_many(entries, source, Reason::QueueDeleted, None, cx.store);
            return Some(id);
        }
        cx.store.add_list_memory(found.len() as u64 * LETTER_OVERHEAD);
        if source_exists {
            cx.unrouted.add_awaiting_room(source.id, found.len());
        }
        let letters = found.into_iter().map(|queued| (queued, died_at)).collect();
        awaiting.push(targets, Group { source, reason, is_persistent, letters, record: Some(id) }, cx);
        None
    }
}
