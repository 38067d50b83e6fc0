//! Routes the messages in the [lists of unrouted dead letters](crate::unrouted), and passes them on to their targets or
//! makes them wait for room.

mod awaiting_room;
mod records;
mod rewrite;
mod x_death;

pub(crate) use awaiting_room::AwaitingRoom;
pub(crate) use records::{Recorded, record_all, record_unrouted};

use crate::container::Container;
use crate::containers::Containers;
use crate::context::{Context, subject};
use crate::events::{DeadLetterFailure, Reason, undefine};
use crate::ids::{ContainerId, QueueId, Target};
use crate::message::Arrival;
use crate::observe::hints::QueueMistake;
use crate::pressure::Pressure;
use crate::schedule::Waiter;
use crate::store::{Copies, QueuedMessage, Space};
use crate::topology::Topology;
use crate::unrouted::{DeadLetter, LETTER_OVERHEAD};
use rewrite::Rewrite;

/// What routing a dead letter and rewriting its headers adds to its cost in a call's [budget](crate::budget).
const FORWARDING_COST: usize = 352;

/// The parts that passing on a dead letter works with.
pub(crate) struct Forwarder<'a, 'c> {
    pub containers: &'a mut Containers,
    pub topology: &'a mut Topology,
    pub pressure: &'a mut Pressure,
    pub awaiting: &'a mut AwaitingRoom,
    pub cx: &'a mut Context<'c>,
}

impl Forwarder<'_, '_> {
    /// Routes one container's dead letters until the budget is spent or one has to wait.
    pub fn route(&mut self, id: ContainerId) {
        while let Some(first) = self.cx.unrouted.first(id) {
            if self.cx.budget.is_spent() {
                self.cx.unrouted.make_routable(id);
                break;
            }
            if !self.cx.store.is_loaded(&first.queued.entry) {
                if !self.cx.store.is_requested(&first.queued.entry) {
                    // Delays end in another order than their messages were written in. The more of them are read at
                    // once, the closer together they lie.
                    let (store, is_delay) = (&mut *self.cx.store, first.source.is_delay());
                    let window = if is_delay { store.cache_left() / 4 * 3 } else { store.read_window() };
                    store.read_ahead(&mut self.cx.unrouted.letters(id).map(|it| it.queued.entry), window, self.cx.out);
                }
                self.cx.unrouted.await_read(id);
                break;
            }
            if !self.route_first(id) {
                break;
            }
        }
        while let Some(record) = self.cx.unrouted.pop_finished_record(id) {
            // Some of the letters that it lists may have only got as far as waiting for room.
            self.awaiting.record(self.containers, self.cx);
            undefine(Some(record), self.cx.out);
        }
        self.cx.unrouted.end_turn(id);
        self.containers.after_passing_on(id, self.cx);
    }

    /// False if it has to wait for a target to catch up.
    fn route_first(&mut self, id: ContainerId) -> bool {
        let mut letter = self.cx.unrouted.pop(id).expect("a first dead letter");
        if self.set_aside_if_damaged(&letter) {
            return true;
        }
        self.cx.store.take_read(&mut letter.queued.entry);
        let rewrite = Rewrite::of(&letter, self.cx.now, self.cx.store);
        let (targets, arrival) = match self.find_targets(&letter, &rewrite) {
            Ok(found) => found,
            Err(why) => {
                self.fail(letter, why);
                return true;
            }
        };
        let mut has_left = true;
        if self.awaiting.has_letters_for(&targets) || !self.has_room_for(letter.queued, arrival.is_persistent, &targets)
        {
            self.awaiting.add(letter, arrival, &targets, self.cx);
        } else if let Some(obstacle) = self.containers.obstacle_to_passing_on(&targets, self.cx) {
            self.cx.unrouted.put_back(letter);
            self.containers.wait(Waiter::Routing(id), obstacle, self.cx);
            has_left = false;
        } else {
            self.pass_on(letter, &rewrite, arrival, &targets);
        }
        self.topology.recycle(targets);
        has_left
    }

    fn set_aside_if_damaged(&mut self, letter: &DeadLetter) -> bool {
        let is_damaged = self.cx.store.is_damaged(&letter.queued.entry);
        if is_damaged {
            self.cx.store.free_list_memory(LETTER_OVERHEAD);
            self.cx.store.set_aside(letter.queued.entry, letter.source.account);
        }
        is_damaged
    }

    fn find_targets(
        &mut self,
        letter: &DeadLetter,
        rewrite: &Rewrite,
    ) -> Result<(Vec<Target>, Arrival), DeadLetterFailure> {
        let (source, queues) = (&letter.source, &self.containers.queues);
        let exchange =
            source.dead_letter.as_ref().and_then(|rule| self.topology.start(source.vhost, rule.exchange.as_ref()));
        let copy = rewrite.view(letter, self.cx.store);
        let mut targets = self.topology.route(source.vhost, exchange.ok_or(DeadLetterFailure::NoExchange)?, &copy);
        // A queue that had ended before this death is only waiting for earlier dead letters.
        targets.retain(|target| target.queue().is_none_or(|queue| queues[queue].end() >= letter.died_at));
        let failure = if targets.is_empty() { DeadLetterFailure::NoRoute } else { DeadLetterFailure::Cycle };
        targets.retain(|&target| match target {
            Target::Queue(id) => !rewrite.would_cycle_in(queues[id].definition().name()),
            Target::Delay(_) => true,
            Target::Requester(channel) => channel.is_some(),
        });
        if targets.is_empty() { Err(failure) } else { Ok((targets, rewrite.arrival(letter, &copy))) }
    }

    fn has_room_for(&mut self, queued: QueuedMessage, is_persistent: bool, targets: &[Target]) -> bool {
        if !awaiting_room::has_disk_room(queued, is_persistent, targets, self.containers, self.cx.store) {
            return false;
        }
        // A letter that is in memory anyway takes no more of it by moving.
        if !queued.entry.body.is_written() || self.cx.store.memory_used() <= self.cx.config.memory_limit {
            return true;
        }
        let mut in_memory = self.containers.of(targets).into_iter().filter(|target| !target.stores(is_persistent));
        let lacks_memory = in_memory.any(|target| self.pressure.takes_too_much(target.account, Space::Memory, self.cx));
        self.awaiting.note_lack_of_memory(lacks_memory);
        !lacks_memory
    }

    /// Passes on those of the letters that wait for room for which there is some now.
    pub fn use_room(&mut self) {
        self.cx.schedule.set_may_have_room(false);
        for targets in self.awaiting.start_round() {
            while !self.cx.budget.is_spent() && self.pass_on_awaiting(&targets) {}
        }
        if self.cx.budget.is_spent() {
            self.cx.schedule.set_may_have_room(true);
        }
    }

    /// False if there is no letter for these targets, or it still has to wait.
    fn pass_on_awaiting(&mut self, targets: &[Target]) -> bool {
        let Some((mut letter, is_persistent)) = self.awaiting.first(targets) else { return false };
        if !self.has_room_for(letter.queued, is_persistent, targets) {
            return false;
        }
        if !self.cx.store.is_loaded(&letter.queued.entry) {
            self.cx.store.read_ahead(&mut self.awaiting.entries_for(targets), self.cx.store.read_window(), self.cx.out);
            return false;
        }
        if let Some(obstacle) = self.containers.obstacle_to_passing_on(targets, self.cx) {
            self.containers.wait(Waiter::AwaitingRoom, obstacle, self.cx);
            return false;
        }
        self.awaiting.remove_first(targets, self.cx);
        let source = letter.source.id;
        if !self.set_aside_if_damaged(&letter) {
            self.cx.store.take_read(&mut letter.queued.entry);
            let rewrite = Rewrite::of(&letter, self.cx.now, self.cx.store);
            let arrival = rewrite.arrival(&letter, &rewrite.view(&letter, self.cx.store));
            self.pass_on(letter, &rewrite, arrival, targets);
        }
        if self.cx.unrouted.remove_awaiting_room(source, 1) {
            self.containers.after_passing_on(source, self.cx);
        }
        true
    }

    /// Gives the targets their copy, and ends the original.
    fn pass_on(&mut self, letter: DeadLetter, rewrite: &Rewrite, arrival: Arrival, targets: &[Target]) {
        let (source, entry) = (&letter.source, letter.queued.entry);
        if let Some(id) = self.queue_that_parks(source) {
            if targets.iter().filter_map(|it| it.queue()).any(|id| self.containers.queues[id].is_full(arrival.size)) {
                return self.fail(letter, DeadLetterFailure::NoRoute);
            }
            self.containers.queues.reset_retries(id);
        }
        let cx = &mut *self.cx;
        if !source.is_delay() {
            cx.observer.dead_lettered(|| subject(cx.store, source, entry), letter.reason, cx.now, cx.out);
        }
        let copy = rewrite.insert(&letter, cx.store);
        cx.budget.spend(arrival.size as usize + FORWARDING_COST);
        self.containers.hand_over(&mut Copies::new(copy, targets.len()), arrival, targets, None, cx);
        if self.pressure.is_short_of_memory(cx.store, cx.config) {
            self.pressure.charge_for_passing_on(source.account, copy, &self.containers.of(targets), cx);
        }
        cx.store.release(copy);
        cx.store.free_list_memory(LETTER_OVERHEAD);
        cx.store.remove_entry(entry, source.account, cx.out);
    }

    fn fail(&mut self, DeadLetter { queued, reason, source, .. }: DeadLetter, why: DeadLetterFailure) {
        self.cx.store.free_list_memory(LETTER_OVERHEAD);
        let (ContainerId::Queue(id), Some(rule)) = (source.id, &source.dead_letter) else {
            return self.cx.drop_entry(queued.entry, &source, (Reason::Unroutable, None));
        };
        let is_parked = self.queue_that_parks(&source).is_some();
        let mistake = QueueMistake::DeadLetterRefused { exchange: rule.exchange.as_ref(), why, is_parked };
        self.containers.queues.hint(id, mistake, self.cx);
        match is_parked {
            true => self.containers.queues.park(id, queued, reason, self.cx),
            false => self.cx.drop_entry(queued.entry, &source, (reason, Some(why))),
        }
    }

    /// The source, if it is a queue that still exists and keeps the dead letters that cannot arrive.
    fn queue_that_parks(&self, source: &Container) -> Option<QueueId> {
        let id = Target::from(source.id)
            .queue()
            .filter(|_| source.dead_letter.as_ref().is_some_and(|it| it.at_least_once))?;
        self.containers.queues.get(id).map(|_| id)
    }
}
