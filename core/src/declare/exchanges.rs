//! Declaring and deleting exchanges.

use super::Declarations;
use crate::arguments::{ALTERNATE, check_exchange_argument};
use crate::error::{Error, refusal};
use crate::events::StoredDefinition;
use crate::ids::{ContainerId, ExchangeId, RecordId, VhostId};
use crate::names::without_line_breaks;
use crate::topology::{DELAYED_EXCHANGE, Exchange, check_not_default};
use leveret_codec::method::{ExchangeDeclare, ExchangeDelete};

impl Declarations<'_, '_> {
    pub fn declare_exchange(&mut self, vhost_id: VhostId, declare: ExchangeDeclare) -> Result<(), Error> {
        let name = &*without_line_breaks(declare.exchange);
        let (vhost, declare) = (&self.topology[vhost_id], ExchangeDeclare { exchange: name, ..declare });
        if declare.passive {
            check_not_default(name)?;
            return vhost.require_exchange(name).map(|_| ());
        }
        let (new, resource) = (self.topology.prepare_exchange(vhost_id, declare)?, vhost.exchange_resource(name));
        check_not_default(name)?;
        if let Some(current) = vhost.exchange(name) {
            return self.topology[current].check_redeclare(declare, &new, resource);
        }
        resource.check_name()?;
        check_exchange_argument(ALTERNATE, declare.arguments, resource)?;
        let ExchangeDeclare { kind, auto_delete, internal, arguments, .. } = declare;
        let stored = StoredDefinition::Exchange { vhost: vhost.name(), name, kind, auto_delete, internal, arguments };
        let record = if declare.durable { self.cx.store.define(stored, self.cx.out) } else { None };
        self.create_exchange(new, kind == DELAYED_EXCHANGE, record);
        Ok(())
    }

    pub(super) fn create_exchange(&mut self, new: Exchange, is_delayed: bool, record: Option<RecordId>) -> ExchangeId {
        let vhost = (new.vhost(), self.topology[new.vhost()].name());
        let delay = is_delayed.then(|| self.containers.delays.create(vhost, new.name(), record, self.cx));
        let id = self.topology.add_exchange(new, record, delay);
        self.apply_policy_to_exchange(id);
        id
    }

    pub(super) fn apply_policy_to_exchange(&mut self, id: ExchangeId) {
        let exchange = &self.topology[id];
        let (policy, alternate) = self.access.exchange_policy(self.topology[exchange.vhost()].name(), exchange.name());
        self.topology.set_policy(id, policy, alternate);
    }

    pub fn delete_exchange(&mut self, vhost: VhostId, delete: ExchangeDelete) -> Result<(), Error> {
        let (name, vhost) = (&*without_line_breaks(delete.exchange), &self.topology[vhost]);
        let resource = vhost.exchange_resource(name);
        check_not_default(name)?;
        if name.starts_with(b"amq.") {
            return Err(refusal!(AccessRefused, "deletion of system {resource} not allowed"));
        }
        let Some(id) = vhost.exchange(name) else { return Ok(()) };
        if delete.if_unused && self.topology[id].bindings().len() > 0 {
            return Err(refusal!(PreconditionFailed, "{resource} in use"));
        }
        if let Some(delay) = self.topology[id].delay() {
            self.awaiting.drop_awaiting_disk(ContainerId::Delay(delay), self.containers, self.cx);
        }
        self.change_routes(|topology, cx| topology.remove_exchange(id, cx.out));
        Ok(())
    }
}
