//! Queues and delayed exchanges together, for whatever treats the two alike: a routed message can go to either.

use crate::container::Container;
use crate::context::Context;
use crate::delay::Delays;
use crate::events::{Envelope, Event, LifeEvent};
use crate::ids::{ChannelId, ContainerId, Target};
use crate::message::{Arrival, Load};
use crate::queue::Queues;
use crate::schedule::{Need, Obstacle, Waiter};
use crate::store::Copies;
use crate::time::Micros;
use crate::unrouted::Unrouted;
use leveret_codec::method::BasicDeliver;
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Containers {
    pub queues: Queues,
    pub delays: Delays,
}

impl Containers {
    /// `None` if the target is gone, or is a requester.
    #[inline]
    pub fn get(&self, target: impl Into<Target>) -> Option<&Arc<Container>> {
        match target.into() {
            Target::Queue(id) => Some(self.queues.get(id)?.container()),
            Target::Delay(id) => Some(self.delays.get(id)?.container()),
            Target::Requester(_) => None,
        }
    }

    /// Those of the targets that still exist.
    pub fn of(&self, targets: &[Target]) -> Vec<&Container> {
        targets.iter().filter_map(|&target| self.get(target)).map(Arc::as_ref).collect()
    }

    /// Whether a message to these targets would be stored.
    pub fn any_stores(&self, targets: &[Target], is_persistent: bool) -> bool {
        targets.iter().filter_map(|&target| self.get(target)).any(|container| container.stores(is_persistent))
    }

    /// Gives a message to its targets. Says whether all of them took it, or `None` if they are all gone. A dead letter
    /// has no `publisher`.
    #[inline]
    pub fn hand_over(
        &mut self,
        copies: &mut Copies,
        arrival: Arrival,
        targets: &[Target],
        publisher: Option<ChannelId>,
        cx: &mut Context,
    ) -> Option<bool> {
        if targets.len() > 1 && cx.store.is_durable() {
            let containers = targets.iter().filter_map(|&target| self.get(target));
            copies.expect_stored(containers.filter(|it| it.stores(arrival.is_persistent)).count());
        }
        let mut all = None;
        for &target in targets {
            let one = match target {
                Target::Requester(channel) => channel.and_then(|channel| send_reply(channel, copies, arrival, cx)),
                Target::Queue(id) if self.queues.get(id).is_none() => None,
                Target::Delay(id) if self.delays.get(id).is_none() => None,
                Target::Queue(id) => Some(self.queues.enqueue(id, copies, arrival, publisher, cx)),
                Target::Delay(id) => {
                    self.delays.add(id, copies, arrival, cx);
                    Some(true)
                }
            };
            all = one.map_or(all, |one| Some(one && all != Some(false)));
        }
        all
    }

    /// What a client's publish to these targets must wait for. Some may be gone, if it was made in a transaction.
    #[inline(always)]
    pub fn obstacle_to_publishing(&mut self, targets: &[Target], load: Load, cx: &mut Context) -> Option<Obstacle> {
        for id in targets.iter().filter_map(|target| target.queue()) {
            let Some(queue) = self.queues.get(id) else { continue };
            if queue.end() <= cx.now.monotonic {
                return Some((ContainerId::Queue(id), Need::Gone));
            }
            if queue.may_refuse_or_drop(load)
                && let Some(obstacle) = self.queues.obstacle_to_arrival(id, cx)
            {
                return Some(obstacle);
            }
        }
        None
    }

    /// What a dead letter to these targets must wait for.
    pub fn obstacle_to_passing_on(&mut self, targets: &[Target], cx: &mut Context) -> Option<Obstacle> {
        targets.iter().filter_map(|target| target.queue()).find_map(|id| {
            self.queues[id].definition().settings.has_arrival_rule().then(|| self.queues.obstacle_to_arrival(id, cx))?
        })
    }

    pub fn meets(&self, (id, need): Obstacle, now: Micros, unrouted: &Unrouted) -> bool {
        match id {
            ContainerId::Queue(id) => self.queues.meets(id, need, now, unrouted),
            ContainerId::Delay(id) => self.delays.meets(id, need, unrouted),
        }
    }

    /// Notes that something waits. If the container had stopped expiring messages, it must now go on.
    pub fn wait(&mut self, waiter: Waiter, obstacle: Obstacle, cx: &mut Context) {
        cx.schedule.add_waiter(waiter, obstacle);
        self.resume_if_backed_up(obstacle.0, cx);
    }

    /// Makes a channel's command wait.
    #[cold]
    pub fn defer_command(&mut self, channel: ChannelId, obstacle: Obstacle, cx: &mut Context) {
        cx.sessions[channel].start_waiting((cx.now.monotonic, cx.store.last_id()));
        self.wait(Waiter::Command(cx.sessions[channel].address()), obstacle, cx);
    }

    /// Some of the container's dead letters have left.
    pub fn after_passing_on(&mut self, id: ContainerId, cx: &mut Context) {
        self.resume_if_backed_up(id, cx);
        cx.wake_waiters(id, |cx, need| self.meets((id, need), cx.now.monotonic, cx.unrouted));
    }

    fn resume_if_backed_up(&mut self, id: ContainerId, cx: &mut Context) {
        if cx.unrouted.clear_backed_up(id) {
            match id {
                ContainerId::Queue(id) => self.queues.postpone(id),
                ContainerId::Delay(id) => self.delays.set_timer(id, cx),
            }
        }
    }
}

/// Delivers a direct reply, which goes through no queue. `None` if nobody awaits it any more.
#[cold]
fn send_reply(id: ChannelId, copies: &Copies, arrival: Arrival, cx: &mut Context) -> Option<bool> {
    let channel = cx.sessions.get_mut(id).filter(|channel| channel.reply_consumer().is_some())?;
    let delivery_tag = channel.next_tag();
    let consumer_tag = channel.reply_consumer()?.tag.as_ref();
    let Envelope { exchange, routing_key, content } = cx.store.message(copies.message()).envelope;
    let deliver = BasicDeliver { consumer_tag, delivery_tag, redelivered: false, exchange, routing_key };
    cx.out.event(channel.address(), Event::Delivered(deliver, content));
    if cx.observer.is_tracing() {
        cx.trace_on_channel(LifeEvent::Delivered, id, arrival.origin, copies.message());
    }
    Some(true)
}
