//! The bytes of a definition: its type, its flags, its names and a field table.

use leveret_codec::{BStr, Table};
use leveret_core::StoredDefinition::{self, Binding, Exchange, Queue, Setting, Vhost};

pub(super) fn encode(definition: StoredDefinition) -> Vec<u8> {
    let (kind, flags, names, table): (u8, [bool; 2], &[&BStr], _) = match definition {
        Vhost(name) => (1, [false; 2], &[name], Table::default()),
        Queue { vhost, name, auto_delete, arguments } => (2, [auto_delete, false], &[vhost, name], arguments),
        Exchange { vhost, name, kind, auto_delete, internal, arguments } => {
            (3, [auto_delete, internal], &[vhost, name, kind], arguments)
        }
        Binding { vhost, source, destination, to_exchange, key, arguments } => {
            (4, [to_exchange, false], &[vhost, source, destination, key], arguments)
        }
        Setting(table) => (5, [false; 2], &[], table),
    };
    let mut bytes = vec![kind, u8::from(flags[0]) | u8::from(flags[1]) << 1];
    for name in names {
        bytes.push(name.len() as u8);
        bytes.extend_from_slice(name);
    }
    bytes.extend_from_slice(table.as_bytes());
    bytes
}

pub(super) fn decode(bytes: &[u8]) -> Option<StoredDefinition<'_>> {
    let (&[kind, flags], mut rest) = bytes.split_first_chunk()?;
    let mut names = [BStr::new(""); 4];
    // Each of the first four types has as many names as its number says, and a setting has none.
    for name in names.iter_mut().take(if kind < 5 { kind.into() } else { 0 }) {
        let length = usize::from(*rest.split_off_first()?);
        *name = BStr::new(rest.split_off(..length)?);
    }
    let ([vhost, name, third, key], arguments) = (names, Table::decode(rest, u8::MAX).ok()?);
    let (flag, internal) = (flags & 1 != 0, flags & 2 != 0);
    Some(match kind {
        1 => Vhost(vhost),
        2 => Queue { vhost, name, auto_delete: flag, arguments },
        3 => Exchange { vhost, name, kind: third, auto_delete: flag, internal, arguments },
        4 => Binding { vhost, source: name, destination: third, to_exchange: flag, key, arguments },
        5 => Setting(arguments),
        _ => return None,
    })
}
