//! What a durable broker must remember.

use crate::ids::RecordId;
use crate::time::Micros;
use leveret_codec::{BStr, Table};

/// One queue's copy of a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StoredEntry {
    /// The copy's own id.
    pub id: RecordId,
    /// The id of the definition of its queue, or of the delayed exchange that it waits in.
    pub queue: RecordId,
    /// When its TTL ends on the wall clock, or [`NEVER`](crate::NEVER).
    pub expires: Micros,
    /// What the last [`Fact::Delivered`] said, or 0.
    pub deliveries: u32,
}

/// Something that is declared or set, and survives a restart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum StoredDefinition<'a> {
    Vhost(&'a BStr),
    Queue {
        vhost: &'a BStr,
        name: &'a BStr,
        auto_delete: bool,
        arguments: Table<'a>,
    },
    Exchange {
        vhost: &'a BStr,
        name: &'a BStr,
        kind: &'a BStr,
        auto_delete: bool,
        internal: bool,
        arguments: Table<'a>,
    },
    /// `destination` names a queue, unless `to_exchange` is set.
    Binding {
        vhost: &'a BStr,
        source: &'a BStr,
        destination: &'a BStr,
        to_exchange: bool,
        key: &'a BStr,
        arguments: Table<'a>,
    },
    /// A user, a permission, a policy, or a list of dead letters that are on their way.
    Setting(Table<'a>),
}

/// When the TTL of an entry in a page ends. Either can be [`NEVER`](crate::NEVER).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    /// As the broker gave it. It means nothing after a restart.
    Monotonic(Micros),
    /// That of its [`StoredEntry`], for an entry that an earlier run put in the page.
    Wall(Micros),
}

/// An entry in a page. A page is a run of one queue's entries that the host keeps, so that they take no memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PagedEntry {
    /// The copy's id.
    pub id: RecordId,
    /// When its TTL ends.
    pub expires: Expiry,
    /// The size of its message's body.
    pub body_size: u32,
    /// False if it has only been [spilled](crate::Effects::spill), and so ends with the broker.
    pub is_stored: bool,
}

/// What a queue needs to know of a page that it has not read. It counts only the entries that survive a restart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StoredPage {
    /// The page's own id.
    pub id: RecordId,
    /// The priority level that [`Fact::Paged`] named.
    pub level: u8,
    /// Its first entry, which also says what queue it is in.
    pub first: StoredEntry,
    /// The size of that entry's body.
    pub first_size: u32,
    /// How many entries it has.
    pub len: u32,
    /// How many of them have a TTL.
    pub expiring: u32,
    /// The sum of their bodies' sizes.
    pub bytes: u64,
}

/// A change to what the host keeps. The facts of one call belong together: store all of them or none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Fact<'a> {
    /// Something has been declared or set.
    Defined { id: RecordId, definition: StoredDefinition<'a> },
    /// The definition is gone.
    Undefined { id: RecordId },
    /// A message has entered a queue. Only the broker needs to understand its bytes.
    Enqueued {
        entry: StoredEntry,
        message: &'a [u8],
        /// For the first copy of a message, the most copies that there will be. They come before any other
        /// message is enqueued.
        first_of: Option<usize>,
    },
    /// These stored or spilled copies have left memory, and are now at the end of this page. No fact names them again
    /// until the page has been [fetched](crate::Effects::fetch_page). A stored copy joins only a page that has one.
    Paged { page: RecordId, level: u8, entries: &'a [PagedEntry] },
    /// The copy has been delivered, or has come back. `count` replaces the one before. A classic queue only ever says 1.
    Delivered { id: RecordId, count: u32 },
    /// The copy is gone.
    Settled { id: RecordId },
}

/// Which facts must be durable before a client may be told something.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durable {
    /// The one that enqueued this copy.
    Entry(RecordId),
    /// Every definition so far. A repeated declare waits too, since the first may not be durable yet.
    Definitions,
    /// All up to the end of the current call.
    ThisCall,
    /// All so far, including those that a host would store only later because no confirm waits for them.
    Everything,
}
