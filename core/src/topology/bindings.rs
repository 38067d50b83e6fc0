//! Binding and unbinding.

use super::exchanges::check_not_default;
use crate::broker::Broker;
use crate::names::without_line_breaks;
use crate::routing::{Binding, Destination, Inbound, check_match_argument};
use crate::{ChannelId, Code, Error};
use leveret_codec::method::*;
use leveret_codec::{BStr, Table};

/// The destination of a binding, as a client names it.
#[derive(Clone, Copy)]
enum Named<'a> {
    Queue(&'a BStr),
    Exchange(&'a BStr),
}

impl Broker {
    pub(crate) fn bind_queue(&mut self, id: ChannelId, bind: QueueBind) -> Result<QueueBindOk, Error> {
        let (queue, key) = self.expand_binding(id, bind.queue, bind.routing_key)?;
        self.bind(id, self.binding(id, bind.exchange, queue, key, bind.arguments)?).map(|()| QueueBindOk {})
    }

    pub(crate) fn unbind_queue(&mut self, id: ChannelId, unbind: QueueUnbind) -> Result<QueueUnbindOk, Error> {
        let (queue, key) = self.expand_binding(id, unbind.queue, unbind.routing_key)?;
        self.unbind(id, self.binding(id, unbind.exchange, queue, key, unbind.arguments)).map(|()| QueueUnbindOk {})
    }

    pub(crate) fn bind_exchange(&mut self, id: ChannelId, bind: ExchangeBind) -> Result<ExchangeBindOk, Error> {
        let binding =
            self.binding(id, bind.source, Named::Exchange(bind.destination), bind.routing_key, bind.arguments);
        self.bind(id, binding?).map(|()| ExchangeBindOk {})
    }

    pub(crate) fn unbind_exchange(&mut self, id: ChannelId, unbind: ExchangeUnbind) -> Result<ExchangeUnbindOk, Error> {
        let ExchangeUnbind { source, destination, routing_key, arguments, .. } = unbind;
        let binding = self.binding(id, source, Named::Exchange(destination), routing_key, arguments);
        self.unbind(id, binding).map(|()| ExchangeUnbindOk {})
    }

    /// With no queue and no key, both are the name of the queue that was declared last.
    fn expand_binding<'a>(
        &'a self,
        id: ChannelId,
        queue: &'a BStr,
        key: &'a BStr,
    ) -> Result<(Named<'a>, &'a BStr), Error> {
        let name = self.channels[id].expand(queue)?;
        Ok((Named::Queue(name), if queue.is_empty() && key.is_empty() { name } else { key }))
    }

    fn binding(
        &self,
        id: ChannelId,
        source: &BStr,
        destination: Named,
        key: &BStr,
        arguments: Table,
    ) -> Result<Binding, Error> {
        let vhost = &self.vhosts[self.channels[id].vhost];
        let exchange = |name: &BStr| {
            let name = &*without_line_breaks(name);
            vhost.exchanges.get(name).copied().ok_or_else(|| vhost.exchange_resource(name).not_found())
        };
        check_not_default(&without_line_breaks(source))?;
        if let Named::Exchange(name) = destination {
            check_not_default(&without_line_breaks(name))?;
        }
        let source = exchange(source)?;
        let destination = match destination {
            Named::Queue(name) => Destination::Queue(vhost.queue(&without_line_breaks(name))?),
            Named::Exchange(name) => Destination::Exchange(exchange(name)?),
        };
        let mut sorted: Vec<_> = arguments.iter().collect();
        sorted.sort_by_key(|(key, _)| *key);
        Ok(Binding { source, destination, key: key.into(), arguments: sorted.into_iter().collect() })
    }

    fn check_may_change(&self, id: ChannelId, binding: &Binding) -> Result<(), Error> {
        let Destination::Queue(queue) = binding.destination else { return Ok(()) };
        self.queues[queue].definition.check_access(self.channels[id].connection)
    }

    fn bind(&mut self, id: ChannelId, binding: Binding) -> Result<(), Error> {
        self.check_may_change(id, &binding)?;
        let routes = &mut self.exchanges[binding.source].routes;
        if routes.kind() == "headers" {
            check_match_argument(binding.arguments.as_table())?;
        }
        if routes.bind(&binding) {
            self.inbound(binding.destination).expect("a live destination").insert(binding);
        }
        Ok(())
    }

    /// A binding whose ends do not exist is unbound already.
    fn unbind(&mut self, id: ChannelId, binding: Result<Binding, Error>) -> Result<(), Error> {
        match binding {
            Ok(binding) if self.exchanges[binding.source].routes.bindings().contains(&binding) => {
                self.check_may_change(id, &binding)?;
                self.remove_bindings(vec![binding]);
            }
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => {}
        }
        Ok(())
    }

    /// An auto-delete exchange goes with its last binding, and the bindings to it go with it.
    pub(super) fn remove_bindings(&mut self, mut bindings: Vec<Binding>) {
        while let Some(binding) = bindings.pop() {
            if let Some(inbound) = self.inbound(binding.destination) {
                inbound.remove(&binding);
            }
            if let Some(source) = self.exchanges.get_mut(binding.source)
                && source.routes.unbind(&binding)
                && source.auto_delete
                && source.routes.bindings().is_empty()
            {
                bindings.append(&mut self.remove_exchange(binding.source));
            }
        }
    }

    fn inbound(&mut self, destination: Destination) -> Option<&mut Inbound> {
        match destination {
            Destination::Queue(id) => self.queues.get_mut(id).map(|queue| &mut queue.inbound),
            Destination::Exchange(id) => self.exchanges.get_mut(id).map(|exchange| &mut exchange.inbound),
        }
    }
}
