//! What the broker's owner can do without a channel.

use super::Broker;
use crate::access::Setting;
use crate::declare::Author;
use crate::error::{Error, refusal};
use crate::events::{Effects, Progress};
use crate::faults::Fault;
use crate::replay::Replay;
use crate::time::Time;
use leveret_codec::{BStr, Method, Table};

impl Broker {
    /// Creates a virtual host with the standard exchanges, unless it exists.
    ///
    /// # Errors
    /// The name is empty, or longer than 255 bytes.
    pub fn add_vhost(&mut self, name: &BStr, out: &mut dyn Effects) -> Result<(), Error> {
        self.lend(self.now, out).declarations().add_vhost(name).map(|_| ())
    }

    /// Deletes a virtual host with all that is in it, closing its connections. False if there is none.
    ///
    /// # Errors
    /// It is `/`, which every broker has.
    pub fn delete_vhost(&mut self, now: Time, name: &BStr, out: &mut dyn Effects) -> Result<bool, Error> {
        self.step(now, out, |parts| parts.delete_vhost(name))
    }

    /// Declares a queue or an exchange, or makes a binding. It does nothing else and waits for nothing, so let the broker
    /// [catch up](Self::has_caught_up) first.
    ///
    /// # Errors
    /// What a client would be told.
    pub fn define(&mut self, now: Time, vhost: &BStr, method: &Method, out: &mut dyn Effects) -> Result<(), Error> {
        let vhost = self.topology.vhost(vhost).ok_or_else(|| refusal!(NotAllowed, "vhost {vhost} not found"))?;
        self.lend(now, out).declarations().define(vhost, method, Author::Operator)
    }

    /// Checks a user, a permission or a policy without setting it.
    ///
    /// # Errors
    /// Names the key that is wrong.
    pub fn check_setting(setting: Table) -> Result<(), Error> {
        Setting::parse(setting).map(|_| ())
    }

    /// Adds or replaces a user, a permission or a policy, which takes effect at once. The table has the keys of RabbitMQ's
    /// `definitions.json`, and `kind`, which is `user`, `permission` or `policy`.
    ///
    /// # Errors
    /// Names the key that is wrong, or the user or virtual host that does not exist.
    pub fn set(&mut self, now: Time, setting: Table, out: &mut dyn Effects) -> Result<(), Error> {
        self.step(now, out, |parts| parts.declarations().set(setting))
    }

    /// Removes the setting that these keys name, and says whether there was one. A user takes their permissions along.
    ///
    /// # Errors
    /// A key that names it is missing.
    pub fn unset(&mut self, now: Time, setting: Table, out: &mut dyn Effects) -> Result<bool, Error> {
        self.step(now, out, |parts| parts.declarations().unset(setting))
    }

    /// Does the next part of a replay. After [`Progress::Later`], call [`advance`](Self::advance) and then this again.
    ///
    /// # Errors
    /// The queue does not exist, or the user may not read it and write to the default exchange. Nothing has been moved.
    pub fn replay(&mut self, now: Time, replay: &mut Replay, out: &mut dyn Effects) -> Result<Progress, Error> {
        self.step(now, out, |parts| replay.advance(parts))
    }

    /// Brings the entries of a queue's first messages into memory for [`peek`](Self::peek), until there are `count`
    /// or their bodies come to `bytes`. After [`Progress::Later`], call it again when pages have been loaded, until it is done.
    ///
    /// # Errors
    /// There is no such queue.
    pub fn prepare_peek(
        &mut self,
        vhost: &BStr,
        queue: &BStr,
        (count, bytes): (u32, u64),
        out: &mut dyn Effects,
    ) -> Result<Progress, Error> {
        let (id, mut parts) = (self.find_queue(vhost, queue)?, self.lend(self.now, out));
        if !parts.containers.queues.inspect(id, (count, bytes), &mut parts.cx) {
            return Ok(Progress::Later);
        }
        parts.containers.queues.end_inspection(id);
        Ok(Progress::Done)
    }

    /// Starts a fault. A count replaces what is left of the one before it.
    pub fn inject(&mut self, now: Time, fault: Fault, out: &mut dyn Effects) {
        self.step(now, out, |parts| parts.inject(fault));
    }

    /// Says whether [`Effects::dropped`] is wanted. A message that is on disk is read back for it.
    pub fn report_drops(&mut self, enabled: bool) {
        self.observer.set_reports_drops(enabled);
        self.drops.set_awaits_read(false);
    }

    /// Says whether [`Effects::trace`] is wanted.
    pub fn set_tracing(&mut self, enabled: bool) {
        self.observer.set_tracing(enabled);
    }
}
