//! The messages of one priority that have come back, in memory and in pages.

use super::level::{Item, Paging};
use crate::ids::RecordId;
use crate::store::{Entry, Page, QueuedMessage};
use std::collections::BTreeMap;

/// Messages in a row that have the same history, as those of a closed channel do.
pub(super) struct ReturnedPage {
    pub page: Page,
    /// That of each of them. Its entry is the page's first.
    pub history: QueuedMessage,
    /// Whether each one's position is its id. If not, their positions count up from the first.
    pub is_by_id: bool,
}

enum Slot {
    Message(QueuedMessage),
    Page(Box<ReturnedPage>),
}

/// By position, and then by id. A page stands where its first message does.
#[derive(Default)]
pub(super) struct Returned(BTreeMap<(u64, RecordId), Slot>);

impl Slot {
    #[inline]
    fn item(&self) -> Item<'_> {
        match self {
            Self::Message(queued) => Item::Message(*queued),
            Self::Page(returned) => Item::Page(&returned.page),
        }
    }
}

impl Returned {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first entry, its position, and its page if it is in one.
    #[inline]
    pub fn head(&self) -> Option<(u64, &Entry, Option<RecordId>)> {
        Some(match self.0.first_key_value()? {
            (&(position, _), Slot::Message(queued)) => (position, &queued.entry, None),
            (&(position, _), Slot::Page(returned)) => (position, &returned.page.first, Some(returned.page.id)),
        })
    }

    /// `None` also if the first is in a page.
    #[inline]
    pub fn pop(&mut self) -> Option<QueuedMessage> {
        let first = self.0.first_entry()?;
        first.get().item().message().inspect(|_| _ = first.remove())
    }

    #[inline]
    pub fn insert(&mut self, position: u64, queued: QueuedMessage) {
        self.0.insert((position, queued.entry.id), Slot::Message(queued));
    }

    pub fn insert_page(&mut self, position: u64, returned: ReturnedPage) {
        self.0.insert((position, returned.page.first.id), Slot::Page(Box::new(returned)));
    }

    /// The caller knows that the message is in memory.
    pub fn remove(&mut self, position: u64, id: RecordId) -> Option<QueuedMessage> {
        self.0.remove(&(position, id))?.item().message()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, Item<'_>)> {
        self.0.iter().map(|(&(position, _), slot)| (position, slot.item()))
    }

    /// Puts the messages of a page that has come in their places, and returns the page and its entries.
    pub fn page_in(&mut self, id: RecordId, paging: &mut Paging) -> Option<(Page, Vec<Entry>)> {
        let (&key, _) = self.0.iter().find(|(_, slot)| matches!(slot, Slot::Page(it) if it.page.id == id))?;
        let Slot::Page(returned) = self.0.remove(&key)? else { return None };
        let entries = paging.store.take_page(&returned.page, paging.account);
        for (&entry, counted) in entries.iter().zip(key.0..) {
            self.insert(
                if returned.is_by_id { entry.id } else { counted },
                QueuedMessage { entry, ..returned.history },
            );
        }
        Some((returned.page, entries))
    }

    /// Offers each entry in memory to `unload`. Those for which it says so go to pages, if enough in a row are alike.
    pub fn trim(&mut self, unload: &mut dyn FnMut(&mut Entry, &mut Paging) -> bool, paging: &mut Paging) {
        let mut run = Vec::new();
        for (key, mut slot) in std::mem::take(&mut self.0) {
            if let Slot::Message(queued) = &mut slot
                && unload(&mut queued.entry, paging)
                && !paging.store.is_suspect(queued.entry.id)
            {
                if run.len() >= paging.store.page_size() as usize || !continues(&run, key.0, queued) {
                    self.end_run(&mut run, paging);
                }
                run.push((key.0, *queued));
            } else {
                self.end_run(&mut run, paging);
                self.0.insert(key, slot);
            }
        }
        self.end_run(&mut run, paging);
    }

    fn end_run(&mut self, run: &mut Vec<(u64, QueuedMessage)>, Paging { store, account, out }: &mut Paging) {
        if let Some(&(position, history)) = run.first().filter(|_| store.is_worth_a_page(run.len())) {
            let entries: Vec<_> = run.drain(..).map(|(_, queued)| queued.entry).collect();
            if let Some(page) = store.write_page(&entries, history.level, None, *account, *out) {
                self.insert_page(position, ReturnedPage { page, history, is_by_id: position == history.entry.id });
            }
        }
        run.drain(..).for_each(|(position, queued)| self.insert(position, queued));
    }
}

/// Whether a page could hold this message after those, and give it back as it is.
fn continues(run: &[(u64, QueuedMessage)], position: u64, next: &QueuedMessage) -> bool {
    let history = |it: &QueuedMessage| (it.returns, it.failures, it.stops);
    run.last().is_none_or(|&(last_position, ref last)| {
        let expected = if last_position == last.entry.id { next.entry.id } else { last_position + 1 };
        history(last) == history(next) && last.entry.id < next.entry.id && position == expected
    })
}
