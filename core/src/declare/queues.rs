//! Declaring, purging and deleting queues.

use super::{Author, Declarations};
use crate::arguments::check_exchange_argument;
use crate::drops::LateReply;
use crate::error::{Error, refusal};
use crate::events::{Event, Reason, StoredDefinition, undefine};
use crate::ids::{ConnectionId, ConsumerId, ContainerId, QueueId, VhostId};
use crate::names::without_line_breaks;
use crate::ordering::Ordering;
use crate::queue::{Kind, NewQueue, QueueRules, check_queue_arguments, type_of};
use crate::schedule::Waiter;
use crate::topology::Destination;
use leveret_codec::method::{QueueDeclare, QueueDelete};
use leveret_codec::{BStr, BString, Table};

impl Declarations<'_, '_> {
    /// The queue, if it exists and this connection may use it.
    pub fn usable_queue(
        &self,
        vhost: VhostId,
        name: &BStr,
        connection: Option<ConnectionId>,
    ) -> Result<QueueId, Error> {
        let id = self.topology[vhost].require_queue(name)?;
        self.containers.queues[id].definition().check_access(connection).map(|()| id)
    }

    pub fn declare_queue(&mut self, vhost: VhostId, declare: QueueDeclare, author: Author) -> Result<QueueId, Error> {
        let name = &*without_line_breaks(declare.queue);
        let id = match declare.passive {
            true => self.usable_queue(vhost, name, author.connection())?,
            false => self.assert_queue(vhost, QueueDeclare { queue: name, ..declare }, author)?,
        };
        self.containers.queues.renew_lease(id, self.cx);
        Ok(id)
    }

    fn assert_queue(&mut self, vhost_id: VhostId, declare: QueueDeclare, author: Author) -> Result<QueueId, Error> {
        let (owner, is_server_named) = (author.connection().filter(|_| declare.exclusive), declare.queue.is_empty());
        let name: BString = if is_server_named { self.cx.generate_name("amq.gen-") } else { declare.queue.into() };
        let (vhost, declare) = (&self.topology[vhost_id], QueueDeclare { queue: name.as_ref(), ..declare });
        let resource = vhost.queue_resource(declare.queue);
        if is_server_named {
            type_of(declare.arguments, resource)
                .map_or(Ok(()), |it| Kind::read(it, Table::default()).check_server_named())?;
        } else {
            resource.check_name()?;
        }
        if let Some(existing) = vhost.queue(declare.queue) {
            return self.containers.queues[existing].definition().check_redeclare(declare, owner).map(|()| existing);
        }

        check_exchange_argument("x-dead-letter-exchange", declare.arguments, resource)?;
        let settings = self.access.queue_settings(
            check_queue_arguments(declare.arguments, resource)?,
            resource,
            declare.arguments,
        );
        settings.kind.check_flags(&declare, resource)?;
        let QueueDeclare { queue: name, auto_delete, arguments, .. } = declare;
        let stored = StoredDefinition::Queue { vhost: vhost.name(), name, auto_delete, arguments };
        let record =
            if declare.durable && !declare.exclusive { self.cx.store.define(stored, self.cx.out) } else { None };
        let new = NewQueue { declare, vhost: vhost_id, vhost_name: vhost.name(), owner, settings, record };
        let id = self.containers.queues.create(new, self.cx);
        self.topology[vhost_id].add_queue(declare.queue, id);
        if let Some(owner) = owner {
            self.cx.sessions.add_exclusive_queue(owner, id);
        }
        Ok(id)
    }

    pub fn purge(&mut self, id: QueueId, reply: Option<LateReply>) {
        self.awaiting.drop_bound_for(ContainerId::Queue(id), Reason::Purged, self.containers, self.cx);
        self.containers.queues.drop_ready(id, Reason::Purged, reply, self.cx);
        self.containers.queues.resume(id, self.cx);
    }

    /// A client's `queue.delete`.
    pub fn delete_on_request(
        &mut self,
        id: QueueId,
        delete: QueueDelete,
        reply: Option<LateReply>,
    ) -> Result<(), Error> {
        let queue = &self.containers.queues[id];
        let resource = queue.definition().resource();
        queue.definition().kind().check_delete(&delete, resource)?;
        if delete.if_empty && queue.ready_count() > 0 {
            return Err(refusal!(PreconditionFailed, "{resource} not empty"));
        }
        if delete.if_unused && queue.consumer_count() > 0 {
            return Err(refusal!(PreconditionFailed, "{resource} in use"));
        }
        self.awaiting.drop_awaiting_disk(ContainerId::Queue(id), self.containers, self.cx);
        self.delete_queue(id, reply);
        Ok(())
    }

    pub(super) fn delete_queue(&mut self, id: QueueId, mut reply: Option<LateReply>) {
        let queues = &self.containers.queues;
        let (subscribers, owner, queue) =
            (queues.subscribers(id), queues[id].definition().owner, queues[id].container().clone());
        for consumer in subscribers.iter().map(|&id| queues.consumer(id)) {
            let (channel, tag) = (&mut self.cx.sessions[consumer.channel()], consumer.tag().unwrap_or_default());
            channel.remove_consumer(tag);
            match reply.as_mut().filter(|reply| reply.channel == consumer.channel()) {
                Some(reply) => reply.cancelled.push(tag.into()),
                None => self.cx.out.event(channel.address(), Event::Cancelled(tag)),
            }
        }
        let bindings = self.topology.bindings_to(Destination::Queue(id)).cloned().collect();
        self.change_routes(|topology, cx| topology.unbind(bindings, cx.out));
        let unrouted = self.drop_dead_letters(ContainerId::Queue(id));
        self.containers.queues.remove(id, unrouted, reply, self.cx);
        undefine(queue.record, self.cx.out);
        self.topology[queue.vhost].remove_queue(queue.name.as_ref());
        if let Some(owner) = owner {
            self.cx.sessions.remove_exclusive_queue(owner, id);
        }
        subscribers.into_iter().for_each(|subscriber| _ = self.containers.queues.unsubscribe(subscriber, self.cx));
    }

    /// Ends a subscription that its channel has already forgotten. Returns its queue, which this may have deleted.
    pub fn unsubscribe(&mut self, id: ConsumerId) -> QueueId {
        let queue = self.containers.queues.consumer(id).queue();
        if self.containers.queues.unsubscribe(id, self.cx) {
            self.end_queue(queue);
        }
        queue
    }

    /// Ends a queue by `x-expires`, with its last consumer, or with its connection. It may be gone already.
    pub fn end_queue(&mut self, id: QueueId) {
        match self.containers.queues.end(id, self.cx) {
            true if self.cx.budget.is_spent() => self.cx.schedule.add_deletion(id),
            true => self.delete_if_caught_up(id),
            false => {}
        }
    }

    /// Deletes a queue that has ended, unless work that was due by then is still to be done.
    pub fn delete_if_caught_up(&mut self, id: QueueId) {
        self.cx.budget.spend(0);
        let Some((queue, ended_at)) = self.containers.queues.get(id).and_then(|it| Some((it, it.ended_at()?))) else {
            return;
        };
        let ordering = Ordering::new(self.containers, self.topology, self.cx);
        let passes_on = queue.ended_by_lease() && queue.container().dead_letter.is_some();
        if let Some(obstacle) = ordering.obstacle_to_deletion(id, ended_at) {
            self.containers.wait(Waiter::Deletion(id), obstacle, self.cx);
        } else if passes_on && ordering.is_downstream(id, self.awaiting.targets()) {
            // Letters that wait for room would have passed through it in time. Nothing may wait for them, so it lives on.
            self.containers.queues.extend_lease(id, self.cx);
        } else {
            self.delete_queue(id, None);
        }
    }
}
