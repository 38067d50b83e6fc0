//! Setting and removing users, permissions and policies, and applying a changed policy.

use super::Declarations;
use crate::access::{Key, Setting, key_of};
use crate::dead_letters::record_unrouted;
use crate::error::{Error, refusal};
use crate::events::StoredDefinition;
use crate::ids::ContainerId;
use leveret_codec::Table;

impl Declarations<'_, '_> {
    pub fn set(&mut self, table: Table) -> Result<(), Error> {
        let setting = Setting::parse(table)?;
        let key = setting.key().clone();
        let [kind, vhost, name] = &key;
        if kind != "user" && self.topology.vhost(vhost.as_ref()).is_none() {
            return Err(refusal!(NotFound, "no vhost '{vhost}'"));
        }
        if kind == "permission" && self.access.user(name.as_ref()).is_none() {
            return Err(refusal!(NotFound, "no user '{name}'"));
        }
        let record = self.cx.store.define(StoredDefinition::Setting(table), self.cx.out);
        self.access.set(setting, record, self.cx.out);
        self.apply_if_policy(&key);
        Ok(())
    }

    /// Says whether there was such a setting. A user takes their permissions along.
    pub fn unset(&mut self, table: Table) -> Result<bool, Error> {
        let key = key_of(table)?;
        if key[0] == "user" {
            self.unset_where(|[kind, _, user]| kind == "permission" && *user == key[2]);
        }
        Ok(self.remove_setting(&key))
    }

    pub(super) fn unset_where(&mut self, is_meant: impl Fn(&Key) -> bool) {
        for key in self.access.keys().filter(|key| is_meant(key)).cloned().collect::<Vec<_>>() {
            self.remove_setting(&key);
        }
    }

    fn remove_setting(&mut self, key: &Key) -> bool {
        let existed = self.access.unset(key, self.cx.out);
        if existed {
            self.apply_if_policy(key);
        }
        existed
    }

    pub(super) fn apply_if_policy(&mut self, [kind, vhost, name]: &Key) {
        let Some(vhost) = self.topology.vhost(vhost.as_ref()).filter(|_| kind == "policy") else { return };
        self.awaiting.record(self.containers, self.cx);
        let (vhost, queues) = (&self.topology[vhost], &mut self.containers.queues);
        let change = self.access.policy_change(vhost.name(), name);
        for id in vhost.queues() {
            let Some(settings) = change.new_settings(queues[id].definition()) else { continue };
            // What was due goes by the old settings. Little is left of that if the host has let the broker catch up.
            queues.evict_all_due(id, self.cx);
            record_unrouted(ContainerId::Queue(id), 0, self.cx);
            queues.change_settings(id, settings, self.cx);
        }
        let exchanges: Vec<_> = vhost.exchanges().filter(|&id| change.affects(&self.topology[id])).collect();
        exchanges.into_iter().for_each(|id| self.apply_policy_to_exchange(id));
    }
}
