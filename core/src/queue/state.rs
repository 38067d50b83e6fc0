//! One queue's state, and what other parts may read of it.

use super::kind::{ConsumerCounts, Refusal};
use super::latecomers::Latecomer;
use super::level::Item;
use super::parked::Parked;
use super::ready::Ready;
use super::round_robin::RoundRobin;
use super::stall::StallWatch;
use super::{Definition, Overflow, QueueRules};
use crate::container::Container;
use crate::ids::{ConsumerId, IdSet, QueueId, RecordId};
use crate::message::Load;
use crate::observe::hints::QueueHints;
use crate::schedule::{Deadline, Timer};
use crate::store::QueuedMessage;
use crate::time::{Micros, NEVER};
use std::collections::VecDeque;
use std::sync::Arc;

/// What has happened in one queue since the broker started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    /// Messages that it accepted.
    pub enqueued: u64,
    /// Deliveries and gets, repeated ones included.
    pub delivered: u64,
    /// The repeated ones.
    pub redelivered: u64,
    /// Messages acknowledged, or delivered with no-ack.
    pub acked: u64,
}

pub(crate) struct Queue {
    pub(super) definition: Arc<Definition>,
    pub(super) ready: Ready,
    pub(super) parked: Parked,
    pub(super) unacked: u32,
    pub(super) counts: Counts,
    pub(super) hints: QueueHints,
    pub(super) stall_watch: StallWatch,

    /// Every consumer, with the cancelled ones and the `get`s that still have unacked messages.
    pub(super) attached: IdSet<ConsumerId>,
    /// How many of those are subscribed.
    pub(super) subscribed: u32,
    pub(super) round_robin: RoundRobin,
    /// The single active consumer, or the exclusive one.
    pub(super) active: Option<ConsumerId>,
    /// The single active consumer gets nothing more, so that a higher priority can take over once it has settled all.
    pub(super) active_is_yielding: bool,

    /// The timer for the TTL of its first message, which is called its head.
    pub(super) expiry: Deadline,
    /// The head got there by its priority. RabbitMQ does not look at its TTL until something else moves or expires.
    pub(super) head_has_overtaken: bool,
    /// The timer for `x-expires`.
    pub(super) lease: Deadline,
    /// When it ended, if it has and is only waiting to be deleted, and whether that was by `x-expires`.
    pub(super) ended_at: Micros,
    pub(super) ended_by_lease: bool,

    /// Under [`Refusal::OncePastTheLimit`]: whether it is refusing, and how often it has been found past its limit.
    pub(super) is_refusing: bool,
    pub(super) overflows: u64,

    // A queue can fall behind the clock. The rest lets it do later exactly what it would have done at once.
    /// When a consumer last may have got room.
    pub(super) offered_at: Micros,
    /// When its head was due to become the head, and so the earliest that the head can have expired.
    pub(super) head_since: Micros,
    /// How many long settlements may be bringing messages back to it. Meanwhile it delivers nothing.
    pub(super) settling: u32,
    /// When it last evicted all that was due, some of that was in a page.
    pub(super) has_due_page: bool,
    pub(super) latecomers: VecDeque<Latecomer>,
    /// It is in `Queues::postponed`.
    pub(super) is_postponed: bool,
    /// It ran out of budget, or began to wait for a read, while a consumer had room.
    pub(super) owes_deliveries: bool,
    /// It ran out of budget while it dropped messages to get within its length limit.
    pub(super) is_trimming: bool,
    /// How many more messages leave before it reads ahead again.
    pub(super) read_again_in: u32,
    /// How often the amount that it reads ahead has been doubled.
    pub(super) window_doublings: u8,
    /// A listing or a replay needs its first entries, so they do not go to pages.
    pub(super) is_inspected: bool,
}

impl Queue {
    pub(super) fn new(definition: Definition) -> Self {
        Self {
            ready: Ready::new(definition.kind()),
            definition: Arc::new(definition),
            parked: Parked::default(),
            unacked: 0,
            counts: Counts::default(),
            hints: QueueHints::default(),
            stall_watch: StallWatch::default(),
            attached: IdSet::default(),
            subscribed: 0,
            round_robin: RoundRobin::default(),
            active: None,
            active_is_yielding: false,
            expiry: Deadline::default(),
            head_has_overtaken: false,
            lease: Deadline::default(),
            ended_at: NEVER,
            ended_by_lease: false,
            is_refusing: false,
            overflows: 0,
            offered_at: 0,
            head_since: 0,
            settling: 0,
            has_due_page: false,
            latecomers: VecDeque::new(),
            is_postponed: false,
            owes_deliveries: false,
            is_trimming: false,
            read_again_in: 0,
            window_doublings: 0,
            is_inspected: false,
        }
    }

    #[inline]
    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    #[inline]
    pub fn container(&self) -> &Arc<Container> {
        &self.definition.container
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn ready_count(&self) -> u32 {
        self.ready.len()
    }

    pub fn ready_bytes(&self) -> u64 {
        self.ready.bytes()
    }

    /// Every ready message whose entry is in memory.
    pub fn unpaged_messages(&self) -> impl Iterator<Item = QueuedMessage> {
        self.ready.items().filter_map(Item::message).chain(self.latecomers.iter().map(|it| it.queued))
    }

    /// The ready messages ahead of the first page, in the order in which they would be delivered.
    pub fn ready_messages(&self) -> impl Iterator<Item = QueuedMessage> {
        self.ready.iter()
    }

    pub fn unacked_count(&self) -> u32 {
        self.unacked
    }

    pub fn consumer_count(&self) -> u32 {
        self.subscribed
    }

    /// The count for `queue.declare-ok`.
    pub fn reported_consumers(&self) -> u32 {
        let counts = ConsumerCounts { subscribed: self.subscribed, attached: self.attached.len() as u32 };
        self.definition.kind().reported_consumers(counts, self.definition.settings.single_active)
    }

    /// When it ends by itself, or [`NEVER`].
    #[inline]
    pub fn end(&self) -> Micros {
        self.lease.at().min(self.ended_at)
    }

    /// The messages and bytes that count against the length limits.
    #[inline]
    fn length(&self) -> (u64, u64) {
        (u64::from(self.ready.len()) + self.parked.len() as u64, self.ready.bytes() + self.parked.bytes())
    }

    /// Whether it would be past a length limit with this many more messages and bytes.
    #[inline]
    pub(super) fn is_over_limit_with(&self, messages: u64, bytes: u64) -> bool {
        let (settings, length) = (&self.definition.settings, self.length());
        length.0 + messages > settings.max_length || length.1 + bytes > settings.max_bytes
    }

    pub(super) fn is_well_under_limit(&self) -> bool {
        let (settings, length) = (&self.definition.settings, self.length());
        length.0 <= settings.max_length.saturating_mul(4) / 5 && length.1 <= settings.max_bytes.saturating_mul(4) / 5
    }

    /// Whether it is past a limit that makes it drop its head.
    #[inline]
    pub fn must_trim(&self) -> bool {
        self.is_over_limit_with(0, 0) && self.definition.settings.overflow == Overflow::DropHead && self.ready.len() > 0
    }

    /// Whether it would refuse a message of this size from a sender that knows its state.
    pub fn is_full(&self, size: u32) -> bool {
        self.definition.settings.overflow != Overflow::DropHead
            && match self.definition.kind().refusal() {
                Refusal::AtTheLimit => self.is_over_limit_with(1, size.into()),
                Refusal::OncePastTheLimit => self.is_refusing,
            }
    }

    /// Whether what becomes of these messages could depend on work that the queue has not done yet. Catching up only makes
    /// it shorter, unless messages are on their way back.
    #[inline]
    pub fn may_refuse_or_drop(&self, load: Load) -> bool {
        let settings = &self.definition.settings;
        let may_be_full =
            || self.is_taking_back() || self.is_refusing || self.is_over_limit_with(load.messages, load.bytes);
        load.shortest_ttl.min(settings.message_ttl) == 0 || (settings.has_length_limit() && may_be_full())
    }

    /// This entry has just joined with a priority, and so may be the head.
    #[inline]
    pub(super) fn note_overtaking(&mut self, entry: RecordId) {
        if self.ready.len() > 1 && self.definition.kind().defers_ttl_on_overtaking() {
            self.head_has_overtaken |= self.ready.head().is_some_and(|head| head.id == entry);
        }
    }

    /// When it next looks at the TTL of its head.
    #[inline]
    pub(super) fn next_expiry(&self) -> Micros {
        if self.head_has_overtaken { self.expiry.at() } else { self.ready.head_expires() }
    }

    #[inline]
    pub(super) fn expiry_timer(&self, id: QueueId) -> Timer {
        Timer::Expiry { queue: id, dead_letters: self.definition.settings.dead_letter.is_some() }
    }
}
