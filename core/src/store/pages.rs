//! Pages: runs of a queue's entries that the host keeps, so that a backlog takes no memory.

use super::messages::disk_cost;
use super::{Body, ENTRY_OVERHEAD, Entry, Store};
use crate::events::{Expiry, Fact, Out, PagedEntry, StoredPage};
use crate::ids::{AccountId, RecordId};
use crate::time::{Micros, NEVER};

/// More than the storage takes for an entry in a page.
const PAGED_SIZE: u64 = 16;

/// What stays in memory of a page.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    pub id: RecordId,
    /// A copy of its first entry, which says where the page stands in its queue and when it expires. The store does not
    /// count this copy, so it must not be read or removed.
    pub first: Entry,
    /// When its last entry expires, or 0 if an earlier run wrote it.
    pub last_expires: Micros,
    pub len: u32,
    /// How many of its entries have a TTL.
    pub expiring: u32,
    /// The sum of their bodies' sizes.
    pub bytes: u64,
    /// Whether some of them survive a restart.
    is_stored: bool,
    /// Whether the deadlines that earlier runs have stored in it count.
    keeps_deadlines: bool,
}

impl Store {
    /// Whether the storage has room for the pages of every entry that is in memory.
    #[inline]
    pub fn can_write_pages(&self) -> bool {
        self.free_bytes > self.messages.on_disk_count() * PAGED_SIZE
    }

    /// Whether so many entries in a row should go to a page when the cache is trimmed.
    pub fn is_worth_a_page(&self, count: usize) -> bool {
        count > self.page_size() as usize / 128 && self.can_write_pages()
    }

    /// Moves entries whose messages are only on disk to the end of the page `before` them, if that then has no more than
    /// so many. Otherwise they go to a new page, which it returns.
    pub fn write_page(
        &mut self,
        entries: &[Entry],
        level: u8,
        before: Option<(&mut Page, u32)>,
        account: AccountId,
        out: Out,
    ) -> Option<Page> {
        let (len, is_stored) = (entries.len() as u32, entries.iter().any(|entry| entry.body.is_stored()));
        let mut new = None;
        let page = match before {
            Some((page, longest))
                if page.len + len <= longest
                    && (page.is_stored || !is_stored)
                    && !self.fetched_pages.contains_key(&page.id) =>
            {
                page
            }
            _ => {
                let (id, first) = (self.next_id(), entries[0]);
                new.insert(Page {
                    id,
                    first,
                    last_expires: 0,
                    len: 0,
                    expiring: 0,
                    bytes: 0,
                    is_stored,
                    keeps_deadlines: true,
                })
            }
        };
        let mut paged = Vec::with_capacity(entries.len());
        for entry in entries {
            let (id, expires, body_size) = (entry.id, entry.expires, self.body_size(entry));
            self.forget_read(entry);
            self.messages.release_body(entry.body);
            page.last_expires = expires;
            page.expiring += u32::from(expires != NEVER);
            page.bytes += u64::from(body_size);
            paged.push(PagedEntry {
                id,
                expires: Expiry::Monotonic(expires),
                body_size,
                is_stored: entry.body.is_stored(),
            });
        }
        page.len += len;
        self.entries -= u64::from(len);
        self.accounts.refund(account, [u64::from(len) * ENTRY_OVERHEAD, 0]);
        out.record(Fact::Paged { page: page.id, level, entries: &paged });
        new
    }

    /// Takes back a page of an earlier run.
    pub fn restore_page(&mut self, stored: StoredPage, keeps_deadlines: bool, account: AccountId) -> Page {
        let StoredPage { id, first, first_size, len, expiring, bytes, .. } = stored;
        let expires = if keeps_deadlines { self.restored_deadline(first.expires) } else { NEVER };
        let first = Entry { id: first.id, expires, body: Body::on_disk(first_size, true) };
        self.accounts.charge(account, [0, disk_cost(len, bytes)]);
        Page { id, first, last_expires: 0, len, expiring, bytes, is_stored: true, keeps_deadlines }
    }

    /// Asks the host for a page's entries. False if that has been done already.
    pub fn request_page(&mut self, id: RecordId, out: Out) -> bool {
        let is_new = !self.fetched_pages.contains_key(&id);
        if is_new {
            self.fetched_pages.insert(id, None);
            out.fetch_page(id);
        }
        is_new
    }

    pub fn load_page(&mut self, id: RecordId, entries: Vec<PagedEntry>) {
        self.new_reads.push(id);
        if let Some(slot) = self.fetched_pages.get_mut(&id) {
            *slot = Some(entries);
        }
    }

    pub fn page_has_come(&self, id: RecordId) -> bool {
        self.fetched_pages.get(&id).is_some_and(Option::is_some)
    }

    /// Ends a page that [has come](Self::page_has_come), and returns its entries. A damaged page has none.
    pub fn take_page(&mut self, page: &Page, account: AccountId) -> Vec<Entry> {
        self.accounts.refund(account, [0, disk_cost(page.len, page.bytes)]);
        let paged = self.fetched_pages.swap_remove(&page.id).flatten().unwrap_or_default();
        let entry_for = |PagedEntry { id, expires, body_size, is_stored }| {
            let expires = match expires {
                Expiry::Monotonic(at) => at,
                Expiry::Wall(at) if page.keeps_deadlines => self.restored_deadline(at),
                Expiry::Wall(_) => NEVER,
            };
            let body = self.messages.on_disk(body_size, is_stored);
            self.count(Entry { id, expires, body }, account)
        };
        paged.into_iter().map(entry_for).collect()
    }
}
