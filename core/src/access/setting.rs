//! Reads a user, a permission or a policy. Each is a table with the keys of RabbitMQ's `definitions.json`, and one more
//! key, `kind`, that is `user`, `permission` or `policy`.

use super::permission::Permission;
use super::policy::Policy;
use crate::error::{Error, refusal};
use leveret_codec::{BStr, BString, Table, TableBuf, Value};
use regex_lite::{Regex, RegexBuilder};
use std::sync::Arc;

/// The kind, the virtual host, and the name of the user or the policy.
pub(crate) type Key = [BString; 3];

pub(super) enum Meaning {
    /// Only the host looks at its password hash and tags.
    User,
    Permission(Arc<Permission>),
    Policy(Policy),
}

impl Meaning {
    pub fn policy(&self) -> Option<&Policy> {
        if let Self::Policy(policy) = self { Some(policy) } else { None }
    }
}

/// A setting that has passed its checks.
pub(crate) struct Setting {
    pub(super) key: Key,
    pub(super) table: TableBuf,
    pub(super) meaning: Meaning,
}

impl Setting {
    pub fn parse(table: Table) -> Result<Self, Error> {
        Self::read(table, true)
    }

    /// For a setting that was accepted once. It fails only if the table cannot be understood at all.
    pub fn restore(table: Table) -> Result<Self, Error> {
        Self::read(table, false)
    }

    fn read(table: Table, is_new: bool) -> Result<Self, Error> {
        let key = key_of(table)?;
        let meaning = match key[0].as_slice() {
            b"permission" => Meaning::Permission(Arc::new(Permission::parse(table)?)),
            b"policy" => Meaning::Policy(Policy::parse(table, is_new)?),
            _ => Meaning::User,
        };
        Ok(Self { key, table: table.into(), meaning })
    }

    pub fn key(&self) -> &Key {
        &self.key
    }
}

pub(super) fn text<'a>(setting: Table<'a>, key: &str) -> Result<&'a BStr, Error> {
    setting.get(key).and_then(Value::as_text).ok_or_else(|| refusal!(PreconditionFailed, "'{key}' must be a string"))
}

/// Matching takes linear time whatever the pattern, which is why look-around and back-references are not supported.
pub(super) fn pattern(source: &BStr) -> Result<Regex, Error> {
    let built = RegexBuilder::new(&source.to_string()).size_limit(1 << 18).build();
    built.map_err(|error| refusal!(PreconditionFailed, "the pattern '{source}' cannot be used: {error}"))
}

pub(crate) fn key_of(setting: Table) -> Result<Key, Error> {
    let kind = text(setting, "kind")?;
    let (vhost, name) = match &**kind {
        b"user" => (Default::default(), text(setting, "name")?),
        b"permission" => (text(setting, "vhost")?, text(setting, "user")?),
        b"policy" => (text(setting, "vhost")?, text(setting, "name")?),
        _ => return Err(refusal!(PreconditionFailed, "there is no kind of setting called '{kind}'")),
    };
    Ok([kind, vhost, name].map(BString::from))
}
