//! Who may configure, write to and read from what.

use super::{Meaning, pattern, text};
use crate::broker::Broker;
use crate::consume::REPLY_TO;
use crate::error::Resource;
use crate::names::without_line_breaks;
use crate::{ChannelId, Error, refusal};
use leveret_codec::{BStr, Method, Table, Value};
use regex_lite::Regex;
use std::sync::Arc;

#[derive(Clone, Copy)]
enum Access {
    Configure,
    Write,
    Read,
}
use Access::{Configure, Read, Write};

const NAMES: [&str; 3] = ["configure", "write", "read"];
/// Stands for the name that the broker is about to make up.
const SERVER_NAMED: &str = "amq.gen-AAAAAAAAAAAAAAAAAAAAAA";

/// A pattern for each kind of access. The default allows nothing.
#[derive(Default)]
pub(crate) struct Permission([Option<Regex>; 3]);

impl Permission {
    pub fn parse(setting: Table) -> Result<Self, Error> {
        let mut permission = Self::default();
        for (slot, name) in permission.0.iter_mut().zip(NAMES) {
            *slot = Some(text(setting, name)?).filter(|source| !source.is_empty()).map(pattern).transpose()?;
        }
        Ok(permission)
    }

    fn check(&self, access: Access, resource: Resource, user: &BStr) -> Result<(), Error> {
        let resource =
            Resource { name: if resource.name.is_empty() { "amq.default".into() } else { resource.name }, ..resource };
        if self.0[access as usize]
            .as_ref()
            .is_some_and(|pattern| pattern.is_match(&String::from_utf8_lossy(resource.name)))
        {
            return Ok(());
        }
        Err(refusal!(AccessRefused, "{} access to {resource} refused for user '{user}'", NAMES[access as usize]))
    }
}

impl Broker {
    /// What a user may do in a virtual host, where `None` is anything.
    ///
    /// Unless it has been defined, `guest` may do anything in `/` and in the virtual hosts that nobody has a permission for.
    pub(crate) fn permission(&self, user: &BStr, vhost: &BStr) -> Result<Option<Arc<Permission>>, Error> {
        let is_open = || vhost == "/" || self.settings_in("permission", vhost).next().is_none();
        if user == "guest" && self.user(user).is_none() && is_open() {
            return Ok(None);
        }
        match self.settings.get(&["permission".into(), vhost.into(), user.into()]).map(|setting| &setting.meaning) {
            Some(Meaning::Permission(permission)) => Ok(Some(permission.clone())),
            _ => Err(refusal!(NotAllowed, "access to vhost '{vhost}' refused for user '{user}'")),
        }
    }

    /// Whether a user may read from a queue, for a host that shows messages by another way than AMQP.
    pub fn may_read(&self, user: &BStr, vhost: &BStr, name: &BStr) -> bool {
        let allows =
            |permission: Arc<Permission>| permission.check(Read, Resource { kind: "queue", name, vhost }, user).is_ok();
        self.permission(user, vhost).is_ok_and(|permission| permission.is_none_or(allows))
    }

    pub(super) fn refresh_permissions(&mut self) {
        for id in self.connections.ids() {
            let connection = &self.connections[id];
            if connection.is_trusted {
                continue;
            }
            let permission = self.permission(connection.user.as_ref(), self.vhosts[connection.vhost].name.as_ref());
            let connection = &mut self.connections[id];
            connection.permission = permission.unwrap_or_else(|_| Some(Arc::default()));
            connection.last_written = None;
        }
    }

    /// The last exchange that passed is remembered, so that a stream of publishes meets the pattern once.
    #[inline]
    pub(crate) fn authorize_publish(&mut self, id: ChannelId, exchange: &BStr) -> Result<(), Error> {
        let connection = &mut self.connections[self.channels[id].connection];
        if let Some(permission) = &connection.permission
            && connection.last_written.as_ref().is_none_or(|last| last != exchange)
        {
            permission.check(
                Write,
                self.vhosts[connection.vhost].exchange_resource(exchange),
                connection.user.as_ref(),
            )?;
            connection.last_written = Some(exchange.into());
        }
        Ok(())
    }

    pub(crate) fn authorize(&self, id: ChannelId, method: &Method) -> Result<(), Error> {
        let channel = &self.channels[id];
        let connection = &self.connections[channel.connection];
        let Some(permission) = &connection.permission else { return Ok(()) };
        let (vhost, user) = (&self.vhosts[channel.vhost], connection.user.as_ref());
        let queue = |access, name: &BStr| {
            permission.check(access, vhost.queue_resource(&without_line_breaks(channel.expand(name)?)), user)
        };
        // These methods refuse the default exchange to everyone, in words of their own.
        let exchange = |access, name: &BStr| match name.is_empty() {
            true => Ok(()),
            false => permission.check(access, vhost.exchange_resource(&without_line_breaks(name)), user),
        };
        match *method {
            Method::QueueDeclare(declare) if !declare.passive && !declare.queue.starts_with(REPLY_TO.as_bytes()) => {
                let name = without_line_breaks(declare.queue);
                vhost.queue_resource(&name).check_name()?;
                let is_new = !vhost.queues.contains_key(&*name);
                let name = if name.is_empty() { SERVER_NAMED.into() } else { &*name };
                queue(Configure, name)?;
                let dead_letters = declare.arguments.get("x-dead-letter-exchange").and_then(Value::as_text);
                dead_letters.filter(|_| is_new).map_or(Ok(()), |target| {
                    queue(Read, name).and(permission.check(Write, vhost.exchange_resource(target), user))
                })
            }
            Method::ExchangeDeclare(declare) if !declare.passive => {
                exchange(Configure, declare.exchange)?;
                let alternate = declare.arguments.get("alternate-exchange").and_then(Value::as_text);
                let is_new = !vhost.exchanges.contains_key(&*without_line_breaks(declare.exchange));
                alternate.filter(|_| is_new).map_or(Ok(()), |target| {
                    exchange(Read, declare.exchange).and(permission.check(Write, vhost.exchange_resource(target), user))
                })
            }
            Method::QueueDelete(delete) => queue(Configure, delete.queue),
            Method::ExchangeDelete(delete) => exchange(Configure, delete.exchange),
            Method::QueueBind(bind) => queue(Write, bind.queue).and(exchange(Read, bind.exchange)),
            Method::QueueUnbind(unbind) => queue(Write, unbind.queue).and(exchange(Read, unbind.exchange)),
            Method::ExchangeBind(bind) => exchange(Write, bind.destination).and(exchange(Read, bind.source)),
            Method::ExchangeUnbind(unbind) => exchange(Write, unbind.destination).and(exchange(Read, unbind.source)),
            Method::QueuePurge(purge) => queue(Read, purge.queue),
            Method::BasicGet(get) => queue(Read, get.queue),
            Method::BasicConsume(consume) if consume.queue != REPLY_TO => queue(Read, consume.queue),
            _ => Ok(()),
        }
    }
}
