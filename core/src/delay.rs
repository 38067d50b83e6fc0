//! The messages that wait in `x-delayed-message` exchanges. When one falls due, it is routed by the bindings of that
//! moment, in the same way as a dead letter.

use crate::arguments::{LONGEST_EXPIRY, parse_integer};
use crate::container::{Container, DeadLetterRule};
use crate::context::Context;
use crate::events::Reason;
use crate::ids::{Arena, ContainerId, DelayId, RecordId, VhostId};
use crate::message::{Arrival, Message};
use crate::schedule::{Deadline, Need, Timer};
use crate::store::{Body, Copies, Entry, QueuedMessage};
use crate::time::{Micros, NEVER};
use crate::unrouted::{DeadLetter, LETTER_OVERHEAD, MOST_ON_THEIR_WAY, Unrouted};
use leveret_codec::{BStr, BString};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Index;
use std::sync::Arc;

/// The header that asks for a delay.
pub(crate) const DELAY: &str = "x-delay";

const LEAST_STREAK: usize = 1024;

/// A message's `x-delay`. As RabbitMQ's plugin does, it takes any number, or the text of one.
pub(crate) fn asked_delay(message: &Message) -> Option<i64> {
    let value = message.properties().headers?.get(DELAY)?;
    value.as_text().map_or_else(|| value.as_number().map(|number| number as i64), parse_integer)
}

/// The milliseconds that a message asks to wait, if that is more than none. Ten years is the most.
pub(crate) fn delay_of(message: &Message) -> Option<i64> {
    Some(asked_delay(message)?.min(LONGEST_EXPIRY)).filter(|&millis| millis > 0)
}

/// The properties of a message whose delay is over, and its own TTL, which starts only now.
pub(crate) fn after_delay(message: &Message) -> (Vec<u8>, Micros) {
    let expiration = message.properties().expiration.and_then(parse_integer);
    // A negative delay tells consumers how long the message waited, and keeps it from waiting again.
    let properties = message.properties_with(DELAY, -delay_of(message).unwrap_or(0));
    (properties, expiration.map_or(NEVER, |millis| (millis as Micros).saturating_mul(1000)))
}

/// It is packed, and kept in a heap, because every delayed message has one in memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Delayed {
    /// It is negative for one that fell due before the clock's zero.
    due: i64,
    id: RecordId,
    body: Body,
}

/// One exchange's delayed messages.
pub(crate) struct Delay {
    container: Arc<Container>,
    /// When it was declared or restored. Whatever was due earlier counts as due then.
    since: Micros,
    waiting: BinaryHeap<Reverse<Delayed>>,
    /// When many are due at once, sorting them is far quicker than taking each from the heap. The next is last.
    sorted: Vec<Reverse<Delayed>>,
    /// How many have been taken from the heap since it last had none that was due.
    streak: usize,
    timer: Deadline,
}

impl Delay {
    pub fn container(&self) -> &Arc<Container> {
        &self.container
    }

    pub fn len(&self) -> usize {
        self.waiting.len() + self.sorted.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.waiting.iter().chain(&self.sorted).map(|&Reverse(delayed)| self.entry(delayed))
    }

    fn entry(&self, Delayed { due, id, body }: Delayed) -> Entry {
        Entry { id, expires: (due.max(0) as Micros).max(self.since), body }
    }

    fn pop(&mut self) -> Option<Entry> {
        let is_sorted = self.sorted.last() > self.waiting.peek();
        let Reverse(first) = if is_sorted { self.sorted.pop() } else { self.waiting.pop() }?;
        self.streak += usize::from(!is_sorted);
        if self.waiting.len() < self.waiting.capacity() / 4 {
            self.waiting.shrink_to(self.waiting.capacity() / 2);
        }
        if self.sorted.len() < self.sorted.capacity() / 4 {
            self.sorted.shrink_to_fit();
        }
        Some(self.entry(first))
    }

    /// It looks at every message, so it waits until a good part of them has come due in a row.
    fn sort_if_many_are_due(&mut self, now: Micros) {
        if self.sorted.is_empty() && self.streak > LEAST_STREAK.max(self.waiting.len() / 64) {
            let is_due = |delayed: &Reverse<Delayed>| delayed.0.due <= now as i64;
            let later: Vec<_>;
            (self.sorted, later) = std::mem::take(&mut self.waiting).into_iter().partition(is_due);
            self.sorted.sort_unstable();
            (self.waiting, self.streak) = (later.into(), 0);
        }
    }

    pub fn has_timer(&self) -> bool {
        self.timer.is_set()
    }

    fn next_due(&self) -> Micros {
        self.waiting.peek().max(self.sorted.last()).map_or(NEVER, |&Reverse(first)| self.entry(first).expires)
    }
}

#[derive(Default)]
pub(crate) struct Delays(Arena<DelayId, Delay>);

impl Delays {
    pub fn create(
        &mut self,
        vhost: (VhostId, &BStr),
        exchange: &BStr,
        record: Option<RecordId>,
        cx: &mut Context,
    ) -> DelayId {
        self.0.insert_with(|id| {
            let container = Container {
                id: ContainerId::Delay(id),
                vhost: vhost.0,
                vhost_name: vhost.1.into(),
                name: BString::default(),
                account: cx.store.accounts_mut().open(),
                record,
                stores_transient: true,
                dead_letter: Some(DeadLetterRule {
                    exchange: exchange.into(),
                    routing_key: None,
                    at_least_once: false,
                }),
            };
            let (container, since) = (Arc::new(container), cx.now.monotonic);
            Delay {
                container,
                since,
                waiting: BinaryHeap::new(),
                sorted: Vec::new(),
                streak: 0,
                timer: Deadline::default(),
            }
        })
    }

    pub fn get(&self, id: DelayId) -> Option<&Delay> {
        self.0.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Delay> {
        self.0.values()
    }

    /// Takes in a message that asks for a delay. It is never refused.
    #[cold]
    pub fn add(&mut self, id: DelayId, copies: &mut Copies, arrival: Arrival, cx: &mut Context) {
        let delay = delay_of(&cx.store.message(copies.message())).unwrap_or(0) as Micros * 1000;
        let (container, due) = (&self.0[id].container, arrival.due_at.min(cx.now.monotonic) + delay);
        let mut entry = cx.make_entry(copies, container, arrival, container.stores(arrival.is_persistent), due);
        cx.store.unload_if_short(&mut entry, container.account, cx.out);
        self.insert(id, entry, 0, cx);
    }

    /// A stored message that fell due before a restart is `overdue` by then, which keeps such messages in order.
    pub fn insert(&mut self, id: DelayId, entry: Entry, overdue: Micros, cx: &mut Context) {
        cx.store.count_delayed(1);
        let due = (entry.expires.min(i64::MAX as Micros) as i64).saturating_sub_unsigned(overdue);
        self.0[id].waiting.push(Reverse(Delayed { due, id: entry.id, body: entry.body }));
        self.set_timer(id, cx);
    }

    /// Makes sure that the next message is released in time, unless too many are on their way already.
    pub fn set_timer(&mut self, id: DelayId, cx: &mut Context) {
        let delay = &mut self.0[id];
        let at = if cx.unrouted.is_backed_up(ContainerId::Delay(id)) { NEVER } else { delay.next_due() };
        cx.schedule.set(Timer::Delay(id), &mut delay.timer, at);
    }

    /// Moves the messages that are due to the list of unrouted dead letters. If the budget runs out first, the timer stays due.
    pub fn release_due(&mut self, id: DelayId, cx: &mut Context) {
        let (delay, container) = (&mut self.0[id], ContainerId::Delay(id));
        // Messages on disk are read faster the more of them are asked for at once.
        let in_cache = if cx.store.is_durable() { cx.store.cache_size() / 8 / LETTER_OVERHEAD } else { 0 };
        let most = MOST_ON_THEIR_WAY.max(in_cache as usize);
        delay.sort_if_many_are_due(cx.now.monotonic);
        while delay.next_due() <= cx.now.monotonic
            && !cx.unrouted.back_up_if_full(container, most, cx.schedule.has_waiters(container))
            && let Some(entry) = delay.pop()
        {
            cx.store.count_delayed(-1);
            let (queued, source) = (QueuedMessage::fresh(entry, 0), delay.container.clone());
            cx.unrouted.push(DeadLetter { queued, reason: Reason::Expired, died_at: entry.expires, source }, cx.store);
            cx.budget.spend(0);
            if cx.budget.is_spent() {
                break;
            }
        }
        if delay.next_due() > cx.now.monotonic {
            delay.streak = 0;
        }
        self.set_timer(id, cx);
    }

    /// Whether the exchange has routed all that was due by the time that `need` names. True if it has been deleted.
    pub fn meets(&self, id: DelayId, need: Need, unrouted: &Unrouted) -> bool {
        let (Some(delay), Need::Routed(time)) = (self.0.get(id), need) else { return true };
        delay.next_due() > time && unrouted.first(ContainerId::Delay(id)).is_none_or(|first| first.died_at > time)
    }

    /// Drops an exchange's delayed messages, with those in `unrouted`, which were due already.
    pub fn remove(&mut self, id: DelayId, unrouted: Vec<Entry>, cx: &mut Context) {
        let mut delay = self.0.remove(id).expect("a live delayed exchange");
        let waiting: VecDeque<_> = std::iter::from_fn(|| delay.pop()).collect();
        let Delay { container, mut timer, .. } = delay;
        cx.schedule.set(Timer::Delay(id), &mut timer, NEVER);
        cx.store.count_delayed(-(waiting.len() as i64));
        cx.store.accounts_mut().close(container.account);
        if !unrouted.is_empty() {
            cx.drops.add_many(VecDeque::from(unrouted), container.clone(), Reason::QueueDeleted, None, cx.store);
        }
        cx.drops.add_many(waiting, container, Reason::QueueDeleted, None, cx.store);
        cx.wake_waiters(ContainerId::Delay(id), |_, _| true);
    }
}

impl Index<DelayId> for Delays {
    type Output = Delay;

    fn index(&self, id: DelayId) -> &Delay {
        &self.0[id]
    }
}
