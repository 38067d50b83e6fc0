//! Makes again what an earlier run has stored. It was checked when it was declared, so no rule is applied to it now.

use super::Declarations;
use crate::access::Setting;
use crate::error::{Error, refusal};
use crate::events::StoredDefinition;
use crate::ids::{ContainerId, RecordId, VhostId};
use crate::queue::{NewQueue, type_of};
use crate::topology::{Binding, DELAYED_EXCHANGE, Destination};
use leveret_codec::BStr;
use leveret_codec::method::{ExchangeDeclare, QueueDeclare};

impl Declarations<'_, '_> {
    /// Returns the queue or the delayed exchange that it has made, if it is one. It fails only for what cannot exist, such
    /// as a binding whose queue a salvage did not find.
    pub fn restore(&mut self, id: RecordId, definition: StoredDefinition) -> Result<Option<ContainerId>, Error> {
        let record = Some(id);
        match definition {
            StoredDefinition::Vhost(name) => _ = self.restored_vhost(name, record),
            StoredDefinition::Queue { vhost: vhost_name, name, auto_delete, arguments } => {
                let vhost = self.restored_vhost(vhost_name, None);
                if self.topology[vhost].queue(name).is_some() {
                    return Err(refusal!(PreconditionFailed, "queue '{name}' is stored twice"));
                }
                let resource = self.topology[vhost].queue_resource(name);
                let settings = self.access.queue_settings(type_of(arguments, resource)?, resource, arguments);
                let declare = QueueDeclare { queue: name, durable: true, auto_delete, arguments, ..Default::default() };
                let new = NewQueue { declare, vhost, vhost_name, owner: None, settings, record };
                let queue = self.containers.queues.create(new, self.cx);
                self.topology[vhost].add_queue(name, queue);
                self.containers.queues.renew_lease(queue, self.cx);
                return Ok(Some(ContainerId::Queue(queue)));
            }
            StoredDefinition::Exchange { vhost, name: exchange, kind, auto_delete, internal, arguments } => {
                let vhost = self.restored_vhost(vhost, None);
                if self.topology[vhost].exchange(exchange).is_some() {
                    return Err(refusal!(PreconditionFailed, "exchange '{exchange}' is stored twice"));
                }
                let declare = ExchangeDeclare {
                    exchange,
                    kind,
                    durable: true,
                    auto_delete,
                    internal,
                    arguments,
                    ..Default::default()
                };
                let new = self.topology.prepare_exchange(vhost, declare)?;
                let exchange = self.create_exchange(new, kind == DELAYED_EXCHANGE, record);
                return Ok(self.topology[exchange].delay().map(ContainerId::Delay));
            }
            StoredDefinition::Binding { vhost, source, destination, to_exchange, key, arguments } => {
                let vhost = self.restored_vhost(vhost, None);
                let (vhost, key, arguments) = (&self.topology[vhost], key.into(), arguments.into());
                let destination = match to_exchange {
                    true => Destination::Exchange(vhost.require_exchange(destination)?),
                    false => Destination::Queue(vhost.require_queue(destination)?),
                };
                let binding = Binding { source: vhost.require_exchange(source)?, destination, key, arguments };
                if !self.topology.bind(&binding) {
                    return Err(refusal!(PreconditionFailed, "a binding to '{source}' is stored twice"));
                }
                self.topology.set_binding_record(binding, id);
            }
            StoredDefinition::Setting(table) => {
                let setting = Setting::restore(table)?;
                let key @ [kind, vhost, _] = &setting.key().clone();
                if kind != "user" && self.topology.vhost(vhost.as_ref()).is_none() {
                    return Err(refusal!(NotFound, "no vhost '{vhost}'"));
                }
                self.access.set(setting, record, self.cx.out);
                self.apply_if_policy(key);
            }
        }
        Ok(None)
    }

    /// A virtual host whose own record is lost comes back with what was in it.
    fn restored_vhost(&mut self, name: &BStr, record: Option<RecordId>) -> VhostId {
        self.topology.vhost(name).unwrap_or_else(|| self.topology.add_vhost(name, record))
    }
}
