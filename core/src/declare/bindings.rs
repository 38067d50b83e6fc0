//! Binding and unbinding.

use super::{Author, Declarations};
use crate::command::{Named, NamedBinding};
use crate::error::Error;
use crate::events::StoredDefinition;
use crate::ids::VhostId;
use crate::names::without_line_breaks;
use crate::topology::{Binding, Destination, check_not_default};

impl Declarations<'_, '_> {
    fn resolve(&self, vhost: VhostId, named: NamedBinding) -> Result<Binding, Error> {
        let (vhost, source) = (&self.topology[vhost], without_line_breaks(named.source));
        check_not_default(&source)?;
        if let Named::Exchange(name) = named.destination {
            check_not_default(&without_line_breaks(name))?;
        }
        let source = vhost.require_exchange(&source)?;
        let destination = match named.destination {
            Named::Queue(name) => Destination::Queue(vhost.require_queue(&without_line_breaks(name))?),
            Named::Exchange(name) => Destination::Exchange(vhost.require_exchange(&without_line_breaks(name))?),
        };
        let mut arguments: Vec<_> = named.arguments.iter().enumerate().collect();
        arguments.sort_unstable_by_key(|&(place, (key, _))| (key, place));
        let arguments = arguments.into_iter().map(|(_, argument)| argument).collect();
        Ok(Binding { source, destination, key: named.key.into(), arguments })
    }

    fn check_may_change(&self, binding: &Binding, author: Author) -> Result<(), Error> {
        let Destination::Queue(queue) = binding.destination else { return Ok(()) };
        self.containers.queues[queue].definition().check_access(author.connection())
    }

    pub fn bind(&mut self, vhost: VhostId, named: NamedBinding, author: Author) -> Result<(), Error> {
        let binding = self.resolve(vhost, named)?;
        self.check_may_change(&binding, author)?;
        self.topology.check_binding(&binding)?;
        if !self.topology.bind(&binding) {
            return Ok(());
        }
        let (destination, to_exchange, leads_to_durable) = match binding.destination {
            Destination::Queue(id) => {
                let queue = self.containers.queues[id].definition();
                (queue.name(), false, queue.durable)
            }
            Destination::Exchange(id) => (self.topology[id].name(), true, self.topology[id].is_durable()),
        };
        let (vhost, source) = (self.topology[vhost].name(), &self.topology[binding.source]);
        let (key, arguments) = (named.key, binding.arguments.as_table());
        let stored =
            StoredDefinition::Binding { vhost, source: source.name(), destination, to_exchange, key, arguments };
        // A binding survives a restart if both of its ends do.
        if source.is_durable()
            && leads_to_durable
            && let Some(record) = self.cx.store.define(stored, self.cx.out)
        {
            self.topology.set_binding_record(binding, record);
        }
        Ok(())
    }

    pub fn unbind(&mut self, vhost: VhostId, named: NamedBinding, author: Author) -> Result<(), Error> {
        match self.resolve(vhost, named) {
            Ok(binding) if self.topology.is_bound(&binding) => {
                self.check_may_change(&binding, author)?;
                self.change_routes(|topology, cx| topology.unbind(vec![binding], cx.out));
                Ok(())
            }
            // A binding whose ends do not exist is unbound already.
            Ok(_) | Err(Error::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
