//! Sends dead letters back to the queues where they last died.
//!
//! Each message is moved in one step: its copy is stored together with the end of the original, so that no crash or
//! other consumer can leave both or neither. A message that cannot go back is not touched.

use crate::context::subject;
use crate::dispatch::Dispatcher;
use crate::error::{Error, refusal};
use crate::events::{Envelope, LifeEvent, Progress};
use crate::ids::{ContainerId, IdSet, QueueId, RecordId, Target};
use crate::message::{Arrival, Message};
use crate::schedule::Need;
use crate::store::{Copies, Handle, QueuedMessage};
use leveret_codec::{BStr, Content, Properties, TableBuf, Value};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One replay looks at no more messages than this.
pub const MOST_REPLAYED: u32 = 10_000;
/// How many messages one call looks at, at most.
const BATCH: usize = 256;
const NO_ROOM: &str = "The broker has run short of memory or disk space.";

/// Which dead letters to send back.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct ReplayRequest {
    /// The virtual host.
    pub vhost: String,
    /// The queue that they are in now.
    pub queue: String,
    /// The user whose permissions apply. Without one, none do.
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub user: Option<String>,
    /// The most messages to move.
    pub count: u32,
    /// Moves only the messages whose `x-death` names this queue, even if a publisher wrote that header.
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub died_in: Option<String>,
}

/// What a replay has done.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct ReplayReport {
    /// How many messages have been moved.
    pub replayed: u32,
    /// The messages that were passed over, counted by why.
    #[cfg_attr(feature = "typescript", ts(type = "Record<string, number>"))]
    pub left: BTreeMap<String, u32>,
    /// Why it ended early.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "typescript", ts(optional))]
    pub stopped: Option<String>,
}

/// A replay that is under way. Give it to [`Broker::replay`](crate::Broker::replay) until that is done.
#[derive(Debug)]
pub struct Replay {
    request: ReplayRequest,
    source: Option<QueueId>,
    /// Later messages are left alone, so that those which die again do not keep the replay going.
    last_id: Option<RecordId>,
    passed_over: IdSet<RecordId>,
    report: ReplayReport,
}

/// What becomes of one message.
enum Verdict {
    Move(QueueId),
    Leave(String),
    /// Its target must catch up with earlier work first.
    Wait,
}

impl Replay {
    /// One that has not started.
    pub fn new(request: ReplayRequest) -> Self {
        Self { request, source: None, last_id: None, passed_over: IdSet::default(), report: ReplayReport::default() }
    }

    /// How many messages it has moved or passed over so far.
    pub fn looked_at(&self) -> usize {
        self.passed_over.len() + self.report.replayed as usize
    }

    /// What it has done so far.
    pub fn into_report(self) -> ReplayReport {
        self.report
    }

    #[cold]
    pub(crate) fn advance(&mut self, parts: &mut Dispatcher) -> Result<Progress, Error> {
        let source = match self.find_source(parts) {
            Err(error) if self.last_id.is_some() => {
                self.source.into_iter().for_each(|source| parts.containers.queues.end_inspection(source));
                return Ok(self.stop(error.detail()));
            }
            found => *self.source.insert(found?),
        };
        let progress = self.advance_in(source, parts);
        if progress == Progress::Done {
            parts.containers.queues.end_inspection(source);
        }
        Ok(progress)
    }

    fn advance_in(&mut self, source: QueueId, parts: &mut Dispatcher) -> Progress {
        let last_id = *self.last_id.get_or_insert(parts.cx.store.last_id());
        let (queues, cx) = (&mut parts.containers.queues, &mut parts.cx);
        queues.resume(source, cx);
        if !queues.meets(source, Need::Head, cx.now.monotonic, cx.unrouted) {
            let id = ContainerId::Queue(source);
            // Room may never come, so a replay does not wait for it.
            let awaits_room = cx.unrouted.is_backed_up(id) && cx.unrouted.first(id).is_none();
            return if awaits_room { self.stop(NO_ROOM) } else { Progress::Later };
        }
        let looked_at = self.looked_at();
        let is_new = |it: &QueuedMessage| it.entry.id <= last_id && !self.passed_over.contains(&{ it.entry.id });
        let batch: Vec<_> = queues[source].ready_messages().filter(is_new).take(BATCH).collect();
        // Later messages can stand ahead of those that it is after, and it does not look past more than so many.
        let ahead = || queues[source].ready_messages().take(2 * MOST_REPLAYED as usize).count() as u32;
        let wanted = if batch.len() < BATCH { ahead() + 1 } else { 0 };
        let is_all = queues.inspect(source, (wanted, u64::MAX), cx) && batch.len() < BATCH;
        let mut progress = if is_all { Progress::Done } else { Progress::Later };
        for (index, &queued) in batch.iter().enumerate() {
            if self.report.replayed >= self.request.count {
                progress = Progress::Done;
            } else if looked_at + index >= MOST_REPLAYED as usize {
                progress = self.stop("One replay does no more than this. Start another for the rest.");
            } else if parts.pressure.alarm(parts.cx.store, parts.cx.config).is_some() {
                progress = self.stop(NO_ROOM);
            } else if !parts.cx.store.is_loaded(&queued.entry) {
                parts.cx.store.read_ahead(
                    &mut batch[index..].iter().map(|it| it.entry),
                    parts.cx.store.read_window(),
                    parts.cx.out,
                );
                progress = Progress::Later;
            } else if (index > 0 && parts.cx.budget.is_spent()) || !self.replay_one(source, queued, parts) {
                progress = Progress::Later;
            } else {
                continue;
            }
            break;
        }
        parts.containers.queues.resume(source, &mut parts.cx);
        progress
    }

    fn stop(&mut self, why: &str) -> Progress {
        self.report.stopped = Some(why.into());
        Progress::Done
    }

    fn find_source(&self, parts: &mut Dispatcher) -> Result<QueueId, Error> {
        let (vhost, queue) = (BStr::new(&self.request.vhost), BStr::new(&self.request.queue));
        if let Some(user) = &self.request.user {
            let grant = parts.access.grant(user.as_str().into(), vhost)?;
            grant.check_read(queue).and(grant.check_publish(Default::default()))?;
        }
        let vhost = parts.topology.vhost(vhost).ok_or_else(|| refusal!(NotFound, "no vhost '{vhost}'"))?;
        parts.declarations().usable_queue(vhost, queue, None)
    }

    /// False if it has to wait.
    fn replay_one(&mut self, source: QueueId, queued: QueuedMessage, parts: &mut Dispatcher) -> bool {
        parts.cx.budget.spend(parts.cx.store.body_size(&queued.entry) as usize);
        let verdict = match parts.cx.store.handle(&queued.entry) {
            Some(original) => self.judge(source, original, parts),
            None => Verdict::Leave("The stored message is damaged.".into()),
        };
        match verdict {
            Verdict::Wait => return false,
            Verdict::Leave(why) => {
                parts.cx.store.forget_read(&queued.entry);
                self.passed_over.insert(queued.entry.id);
                *self.report.left.entry(why).or_default() += 1;
            }
            Verdict::Move(target) => {
                move_message(queued, source, target, parts);
                self.report.replayed += 1;
            }
        }
        true
    }

    fn judge(&self, source: QueueId, message: Handle, parts: &mut Dispatcher) -> Verdict {
        let (message, queues) = (parts.cx.store.message(message), &parts.containers.queues);
        let leave = |why: &str| Verdict::Leave(why.into());
        let Some((name, _)) = last_death(&message) else { return leave("The message is not a dead letter.") };
        match &self.request.died_in {
            Some(only) if name != only => return leave("The message died in another queue."),
            None if !message.has_died => {
                return leave(
                    "This broker did not dead-letter the message. To trust its x-death header, name the queue in 'died_in'.",
                );
            }
            _ => {}
        }
        let target = match parts.topology[queues[source].container().vhost].queue(name) {
            Some(target) if target == source => return leave("The message died in this queue."),
            Some(target) => target,
            None => return Verdict::Leave(format!("Queue '{name}' does not exist.")),
        };
        let (arrival, refused) = (Arrival::of(&message), format!("Queue '{name}' did not take the message (nacked)."));
        if parts.containers.obstacle_to_publishing(&[Target::Queue(target)], arrival.into(), &mut parts.cx).is_some() {
            return Verdict::Wait;
        }
        let is_refused = parts.containers.queues[target].is_full(arrival.size)
            || u64::from(arrival.size) >= parts.cx.store.free_bytes()
            || parts.faults.nacks.strikes();
        if is_refused { Verdict::Leave(refused) } else { Verdict::Move(target) }
    }
}

/// The queue of a message's latest death, and the routing key that it had there. Any client can write this header.
fn last_death<'a>(message: &Message<'a>) -> Option<(&'a BStr, Option<&'a BStr>)> {
    let death = message.properties().headers?.get("x-death")?.as_array()?.iter().next()?.as_table()?;
    let name = |value: Value<'a>| value.as_text().filter(|text| text.len() <= 255);
    let key = death.get("routing-keys").and_then(Value::as_array).and_then(|keys| name(keys.iter().next()?));
    Some((name(death.get("queue")?)?, key))
}

fn move_message(queued: QueuedMessage, source: QueueId, target: QueueId, parts: &mut Dispatcher) {
    let (queues, cx) = (&mut parts.containers.queues, &mut parts.cx);
    let (entry, source) = queues.take_out(source, queued.level, queued.entry.id, cx).expect("a ready message");
    let copy = cx.store.insert_copy(entry.body.handle().expect("a loaded message"), |original, insert| {
        let (queue, key) = last_death(&original).expect("a dead letter");
        let properties = &properties_for_replay(original.properties());
        // Consumers and dead-letter bindings go by the routing key, so the copy keeps the one that it died with.
        let (routing_key, content) = (key.unwrap_or(queue), Content { properties, ..original.envelope.content });
        let envelope = Envelope { exchange: Default::default(), routing_key, content };
        let extra_keys = Default::default();
        insert(&Message {
            envelope,
            extra_keys,
            is_persistent: true,
            has_died: false,
            is_in_doubt: false,
            failures: 0,
            ..original
        });
    });
    if cx.observer.is_tracing() {
        cx.out.trace(subject(cx.store, &source, entry).step(LifeEvent::Acked, cx.now));
    }
    let arrival = Arrival { origin: entry.id, ..Arrival::of(&cx.store.message(copy)) };
    queues.enqueue(target, &mut Copies::new(copy, 1), arrival, None, cx);
    cx.store.release(copy);
    cx.store.remove_entry(entry, source.account, cx.out);
}

/// The copy must not expire where it waits, look like part of a dead-letter cycle, or speak for its first publisher.
fn properties_for_replay(properties: Properties) -> Vec<u8> {
    let is_dropped = |key: &BStr| {
        ["x-death", "x-first-death", "x-last-death"].iter().any(|prefix| key.starts_with(prefix.as_bytes()))
            || ["CC", "x-delivery-count", "x-acquired-count"].iter().any(|name| key == name)
    };
    let headers: TableBuf = properties.headers.unwrap_or_default().iter().filter(|(key, _)| !is_dropped(key)).collect();
    let headers = Some(headers.as_table());
    Properties { headers, delivery_mode: Some(2), expiration: None, user_id: None, cluster_id: None, ..properties }
        .encode()
}
