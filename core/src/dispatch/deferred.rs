//! The work that no command asks for: timers, and what earlier calls have left.

use super::Dispatcher;
use crate::ids::ChannelId;
use crate::schedule::Timer;

impl Dispatcher<'_> {
    #[inline]
    pub fn trim_cache(&mut self) {
        self.cx.store.lower_trim_floor();
        if self.cx.store.needs_trim() {
            self.containers.queues.trim_cache(&mut self.cx);
        }
    }

    /// Each kind of work gets a budget of its own, so that a long backlog of one cannot starve the others.
    pub fn advance(&mut self) {
        self.trim_cache();
        if self.cx.store.has_new_reads() {
            self.resume_after_reads();
        }
        self.cx.budget.renew_half();
        self.containers.queues.resume_postponed(&mut self.cx);
        self.cx.budget.renew_half();
        self.fire_timers();
        self.settler().continue_long();
        if self.cx.schedule.may_have_room() {
            self.cx.budget.renew_half();
            self.forwarder().use_room();
        }
        if self.cx.drops.can_run() {
            self.cx.budget.renew_half();
            self.cx.run_drops();
        }
        self.cx.budget.renew();
    }

    fn resume_after_reads(&mut self) {
        self.containers.queues.resume_after_reads(&mut self.cx);
        self.cx.unrouted.resume_after_reads();
        self.cx.drops.set_awaits_read(false);
        if !self.awaiting.is_empty() {
            self.cx.schedule.set_may_have_room(true);
        }
    }

    fn fire_timers(&mut self) {
        while !self.cx.budget.is_spent()
            && let Some(timer) = self.cx.schedule.first_due(self.cx.now.monotonic)
        {
            self.cx.budget.spend(0);
            let (queues, cx) = (&mut self.containers.queues, &mut self.cx);
            match timer {
                Timer::Expiry { queue, .. } => queues.on_expiry(queue, cx),
                Timer::Delay(id) => self.containers.delays.release_due(id, cx),
                Timer::Lease(queue) => self.declarations().end_queue(queue),
                Timer::Retry { queue, .. } => queues.retry_parked(queue, cx),
                Timer::Trial => queues.end_trial(cx),
                Timer::Stall(queue) => queues.check_for_stall(queue, cx),
                Timer::AckTimeout(channel) => self.check_ack_timeout(channel),
            }
        }
    }

    fn check_ack_timeout(&mut self, id: ChannelId) {
        self.settler().finish_long(id);
        let timeout_of = |consumer| self.containers.queues.consumer(consumer).timeout();
        if let Err(error) = self.cx.sessions[id].check_ack_timeout(timeout_of, self.cx.now.monotonic, self.cx.schedule)
        {
            self.fail(id, &error, (0, 0));
        }
    }

    /// Ends every call. What is left of the budget goes to deletions, dead letters and drops, so that in a quiet broker
    /// they are done when the call that caused them returns.
    #[inline(always)]
    pub fn finish(&mut self) {
        if self.cx.unrouted.has_routable() || self.cx.schedule.has_deletions() || self.cx.drops.can_run() {
            self.run_leftovers();
        }
        if self.pressure.has_eased(self.cx.store) || self.pressure.is_blocking() || self.awaiting.lacks_memory() {
            self.review_pressure();
        }
    }

    #[cold]
    fn review_pressure(&mut self) {
        let has_memory = self.awaiting.lacks_memory() && self.cx.store.memory_used() <= self.cx.config.memory_limit;
        if self.pressure.review(&mut self.cx) || has_memory {
            self.cx.schedule.set_may_have_room(true);
        }
    }

    fn run_leftovers(&mut self) {
        while !self.cx.budget.is_spent() {
            if let Some(id) = self.cx.schedule.next_deletion() {
                self.declarations().delete_if_caught_up(id);
            } else if let Some(id) = self.cx.unrouted.next_routable() {
                self.forwarder().route(id);
            } else {
                return self.cx.run_drops();
            }
        }
    }
}
