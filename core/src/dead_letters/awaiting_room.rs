//! Dead letters whose targets are known, and which wait for disk space or memory to be copied there.
//!
//! That wait has no end that the broker could promise, so no command may wait for it. Because these letters are routed
//! already, a later change of bindings does not affect them. They also outlive their own queue, unless a client deletes
//! it while they wait for disk space: see [`AwaitingRoom::drop_awaiting_disk`].

use super::records::{LARGEST_RECORD, record_letters};
use crate::container::Container;
use crate::containers::Containers;
use crate::context::Context;
use crate::events::{Reason, undefine};
use crate::ids::{ContainerId, IdMap, RecordId, Target};
use crate::message::Arrival;
use crate::store::{Entry, QueuedMessage, StorageRoom, Store};
use crate::time::Micros;
use crate::unrouted::{DeadLetter, LETTER_OVERHEAD};
use std::collections::VecDeque;
use std::sync::Arc;

/// Letters that left one container for one reason.
pub(super) struct Group {
    pub source: Arc<Container>,
    pub reason: Reason,
    /// Whether a durable queue stores their copies.
    pub is_persistent: bool,
    /// Each with the time of its death.
    pub letters: VecDeque<(QueuedMessage, Micros)>,
    pub record: Option<RecordId>,
}

impl Group {
    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.letters.iter().map(|(queued, _)| queued.entry)
    }

    fn has_disk_room(&self, targets: &[Target], containers: &Containers, store: &Store) -> bool {
        has_disk_room(self.letters[0].0, self.is_persistent, targets, containers, store)
    }

    fn discard(self, reason: Reason, containers: &mut Containers, cx: &mut Context) {
        undefine(self.record, cx.out);
        cx.store.free_list_memory(self.letters.len() as u64 * LETTER_OVERHEAD);
        if cx.unrouted.remove_awaiting_room(self.source.id, self.letters.len()) {
            containers.after_passing_on(self.source.id, cx);
        }
        cx.drops.add_many(self.entries().collect::<VecDeque<_>>(), self.source, reason, None, cx.store);
    }
}

/// The copy has to be written before the original's space comes back.
pub(super) fn has_disk_room(
    queued: QueuedMessage,
    is_persistent: bool,
    targets: &[Target],
    containers: &Containers,
    store: &Store,
) -> bool {
    let fits = u64::from(store.body_size(&queued.entry)) < store.free_bytes();
    (store.room() != StorageRoom::Reserved && fits) || !containers.any_stores(targets, is_persistent)
}

#[derive(Default)]
pub(crate) struct AwaitingRoom {
    /// By their targets, oldest first. No list and no group is empty.
    groups: IdMap<Vec<Target>, VecDeque<Group>>,
    /// Some wait for memory, rather than for disk space.
    lacks_memory: bool,
    /// Some groups have no record.
    has_unrecorded: bool,
}

impl AwaitingRoom {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    #[inline]
    pub fn lacks_memory(&self) -> bool {
        self.lacks_memory
    }

    pub(super) fn note_lack_of_memory(&mut self, lacks_memory: bool) {
        self.lacks_memory |= lacks_memory;
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.groups.values().flatten().flat_map(Group::entries)
    }

    /// How many letters have left a delayed exchange.
    pub fn count_delayed(&self) -> usize {
        self.groups.values().flatten().filter(|group| group.source.is_delay()).map(|group| group.letters.len()).sum()
    }

    pub fn targets(&self) -> impl Iterator<Item = ContainerId> {
        self.groups.keys().flatten().filter_map(|target| match *target {
            Target::Queue(id) => Some(ContainerId::Queue(id)),
            Target::Delay(id) => Some(ContainerId::Delay(id)),
            Target::Requester(_) => None,
        })
    }

    /// How many letters wait for disk space, and how many for memory.
    pub fn counts(&self, containers: &Containers, store: &Store) -> (u64, u64) {
        let (mut disk, mut memory) = (0, 0);
        for (targets, groups) in &self.groups {
            let count = if groups[0].has_disk_room(targets, containers, store) { &mut memory } else { &mut disk };
            *count += groups.iter().map(|group| group.letters.len() as u64).sum::<u64>();
        }
        (disk, memory)
    }

    /// If so, a later letter for the same targets must wait behind them.
    pub(super) fn has_letters_for(&self, targets: &[Target]) -> bool {
        self.groups.contains_key(targets)
    }

    pub(super) fn add(&mut self, letter: DeadLetter, arrival: Arrival, targets: &[Target], cx: &mut Context) {
        let (DeadLetter { mut queued, reason, died_at, source }, is_persistent) = (letter, arrival.is_persistent);
        cx.budget.spend(arrival.size as usize);
        cx.store.unload(&mut queued.entry);
        cx.unrouted.add_awaiting_room(source.id, 1);
        let is_open = |group: &&mut Group| {
            Arc::ptr_eq(&group.source, &source)
                && (group.reason, group.is_persistent, group.record) == (reason, is_persistent, None)
                && group.letters.len() < LARGEST_RECORD
        };
        match self.groups.get_mut(targets).and_then(VecDeque::back_mut).filter(is_open) {
            Some(group) => group.letters.push_back((queued, died_at)),
            None => {
                let letters = VecDeque::from([(queued, died_at)]);
                self.push(targets.to_vec(), Group { source, reason, is_persistent, letters, record: None }, cx);
            }
        }
    }

    pub(super) fn push(&mut self, targets: Vec<Target>, group: Group, cx: &mut Context) {
        self.has_unrecorded |= group.record.is_none();
        cx.schedule.set_may_have_room(true);
        self.groups.entry(targets).or_default().push_back(group);
    }

    /// Starts another try of all the waiting dead letters, and returns their lists of targets.
    pub(super) fn start_round(&mut self) -> Vec<Vec<Target>> {
        self.lacks_memory = false;
        self.groups.keys().cloned().collect()
    }

    /// The oldest letter for these targets, and whether its copy is persistent.
    pub(super) fn first(&self, targets: &[Target]) -> Option<(DeadLetter, bool)> {
        let group = self.groups.get(targets)?.front()?;
        let (queued, died_at) = group.letters[0];
        Some((DeadLetter { queued, reason: group.reason, died_at, source: group.source.clone() }, group.is_persistent))
    }

    pub(super) fn entries_for(&self, targets: &[Target]) -> impl Iterator<Item = Entry> {
        self.groups.get(targets).into_iter().flatten().flat_map(Group::entries)
    }

    pub(super) fn remove_first(&mut self, targets: &[Target], cx: &mut Context) {
        let groups = self.groups.get_mut(targets).expect("a letter for these targets");
        groups[0].letters.pop_front();
        if groups[0].letters.is_empty() {
            undefine(groups.pop_front().and_then(|group| group.record), cx.out);
        }
        if groups.is_empty() {
            self.groups.swap_remove(targets);
        }
    }

    /// Takes out the groups that `is_meant` chooses, each with its targets.
    fn extract(&mut self, is_meant: impl Fn(&[Target], &Group) -> bool, cx: &mut Context) -> Vec<(Vec<Target>, Group)> {
        let mut chosen = Vec::new();
        for (targets, groups) in std::mem::take(&mut self.groups) {
            for group in groups {
                match is_meant(&targets, &group) {
                    true => chosen.push((targets.clone(), group)),
                    false => self.push(targets.clone(), group, cx),
                }
            }
        }
        chosen
    }

    /// A container is purged or deleted. The letters that were on their way to it go as if they had arrived first.
    pub fn drop_bound_for(&mut self, id: ContainerId, reason: Reason, containers: &mut Containers, cx: &mut Context) {
        if !self.targets().any(|target| target == id) {
            return;
        }
        for (mut targets, mut group) in self.extract(|targets, _| targets.contains(&id.into()), cx) {
            targets.retain(|&target| target != id.into());
            if targets.is_empty() {
                group.discard(reason, containers, cx);
            } else {
                cx.observer.count_drops(reason, group.letters.len() as u64);
                undefine(group.record.take(), cx.out);
                self.push(targets, group, cx);
            }
        }
        self.record(containers, cx);
    }

    /// A client deletes a container whose letters wait for disk space. They go too, because they may be all that the
    /// store has, and then nothing else could make room.
    pub fn drop_awaiting_disk(&mut self, source: ContainerId, containers: &mut Containers, cx: &mut Context) {
        if cx.unrouted.awaiting_room(source) == 0 {
            return;
        }
        for (targets, group) in self.extract(|_, group| group.source.id == source, cx) {
            match group.has_disk_room(&targets, containers, cx.store) {
                true => self.push(targets, group, cx),
                false => group.discard(Reason::QueueDeleted, containers, cx),
            }
        }
    }

    /// Stores where the letters are bound, for those whose groups have no record yet.
    pub fn record(&mut self, containers: &Containers, cx: &mut Context) {
        if !std::mem::take(&mut self.has_unrecorded) {
            return;
        }
        for (targets, groups) in &mut self.groups {
            for group in groups.iter_mut().filter(|group| group.record.is_none()) {
                let routed = Some((&containers.of(targets)[..], group.is_persistent));
                group.record = record_letters(&group.source, group.reason, group.entries(), routed, cx);
            }
        }
    }
}
