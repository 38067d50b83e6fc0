//! Moves a queue's messages out of memory, and brings them back in time.

use super::Queues;
use super::level::Paging;
use crate::context::Context;
use crate::ids::QueueId;
use crate::store::{ENTRY_OVERHEAD, Entry, fair_share};

/// What a queue reads ahead at first. It doubles with each further read, so a consumer that takes little costs little.
const FIRST_WINDOW: u64 = 32 << 10;

impl Queues {
    /// Lets the message of an entry that is about to join the queue leave memory, unless it will soon be delivered.
    #[inline]
    pub(super) fn unload_if_far_back(&mut self, id: QueueId, entry: &mut Entry, level: u8, cx: &mut Context) {
        let queue = &mut self.queues[id];
        let (account, has_consumer, level) =
            (queue.container().account, queue.subscribed > 0, queue.ready.level(level));
        let is_far_back = !cx.store.is_worth_caching(level.load, has_consumer);
        // A transient message has to be written first, which is worth it only once memory has run short.
        if (is_far_back && level.ends_on_disk()) || cx.store.cache_left() == 0 {
            cx.store.spill(entry, account, cx.out);
        } else if is_far_back {
            cx.store.unload(entry);
        }
    }

    /// Moves the last entries of a priority level to a page, if enough of them have gathered.
    #[inline]
    pub(super) fn page_out_tail(&mut self, id: QueueId, level: u8, cx: &mut Context) {
        let queue = &mut self.queues[id];
        let (account, is_inspected, level) = (queue.container().account, queue.is_inspected, queue.ready.level(level));
        if level.unloaded_run() >= cx.store.entries_per_write() && cx.store.can_write_pages() && !is_inspected {
            level.page_out_tail(&mut Paging { store: cx.store, account, out: cx.out });
        }
    }

    /// Whether the head can leave now. If not, the queue is resumed when that may have changed.
    #[inline(always)]
    pub(super) fn head_is_loaded(&mut self, id: QueueId, cx: &mut Context) -> bool {
        self.queues[id].ready.on_disk() == 0 || self.read_ahead(id, cx)
    }

    fn read_window(&self, id: QueueId, cx: &Context) -> u64 {
        cx.store.read_window().min(FIRST_WINDOW << self.queues[id].window_doublings)
    }

    fn read_ahead(&mut self, id: QueueId, cx: &mut Context) -> bool {
        let Some(&head) = self.queues[id].ready.head() else { return true };
        let is_loaded = cx.store.is_loaded(&head);
        if self.queues[id].read_again_in == 0 || (!is_loaded && !cx.store.is_requested(&head)) {
            let (window, queue) = (self.read_window(id, cx), &mut self.queues[id]);
            let (count, is_enough) = cx.store.read_ahead(&mut queue.ready.iter().map(|it| it.entry), window, cx.out);
            // Asking again halfway keeps the disk ahead of the consumer.
            queue.read_again_in = count.div_ceil(2);
            queue.window_doublings = (queue.window_doublings + u8::from(count > 0)).min(16);
            if !is_enough && count < queue.ready.len() {
                self.request_pages(id, (count + 1, u64::MAX), cx);
            }
        }
        if !is_loaded {
            self.awaiting_read.insert(id);
            if cx.store.is_requested(&head) {
                self.awaited.insert(head.id, id);
            } else {
                self.request_pages(id, (1, u64::MAX), cx);
            }
        } else if cx.store.is_damaged(&head) {
            self.take_head(id, 0, cx);
            cx.store.set_aside(head, self.queues[id].container().account);
            self.postpone(id);
            return false;
        }
        is_loaded
    }

    /// Asks for the pages that hold any of the queue's first messages. False if there are none.
    fn request_pages(&mut self, id: QueueId, most: (u32, u64), cx: &mut Context) -> bool {
        let has_pages = self.queues[id].ready.request_pages(most, cx.store, cx.out);
        self.awaited.extend(self.queues[id].ready.requested_pages().iter().map(|&page| (page, id)));
        has_pages
    }

    /// The head is in a page, so it cannot leave before that has been read.
    #[cold]
    pub(super) fn await_head_page(&mut self, id: QueueId, cx: &mut Context) {
        let queue = &mut self.queues[id];
        queue.window_doublings = (queue.window_doublings + 1).min(16);
        self.request_pages(id, (1, u64::MAX), cx);
        self.awaiting_read.insert(id);
    }

    /// Whether the entries of the queue's first messages are in memory, up to so many and so many bytes. If not, they
    /// are being read. Either way they stay there until [`end_inspection`](Self::end_inspection).
    pub fn inspect(&mut self, id: QueueId, most: (u32, u64), cx: &mut Context) -> bool {
        self.queues[id].is_inspected = true;
        if self.take_pages(id, cx) {
            self.postpone(id);
        }
        self.queues[id].ready.on_disk() == 0 || !self.request_pages(id, most, cx)
    }

    pub fn end_inspection(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(id) {
            queue.is_inspected = false;
        }
    }

    #[inline]
    pub(super) fn is_awaiting_read(&self, id: QueueId) -> bool {
        self.queues[id].ready.on_disk() > 0 && self.awaiting_read.contains(&id)
    }

    /// Messages or pages have been read from disk, so the queues that waited for one try again.
    pub fn resume_after_reads(&mut self, cx: &mut Context) {
        for read in cx.store.take_new_reads() {
            let Some(id) = self.awaited.swap_remove(&read).filter(|&id| self.queues.get(id).is_some()) else {
                continue;
            };
            if self.take_pages(id, cx) | self.awaiting_read.remove(&id) {
                self.postpone(id);
                self.wake_if_empty(id, cx);
            }
        }
    }

    /// False if none has come.
    fn take_pages(&mut self, id: QueueId, cx: &mut Context) -> bool {
        let (window, queue) = (self.read_window(id, cx), &mut self.queues[id]);
        let least = cx.store.page_size().div_ceil(64).into();
        let keep = if queue.is_inspected { usize::MAX } else { (window / ENTRY_OVERHEAD).max(least) as usize };
        let account = queue.container().account;
        let has_any = queue.ready.take_pages(keep, &mut Paging { store: cx.store, account, out: cx.out });
        if has_any {
            queue.read_again_in = 0;
        }
        has_any
    }

    /// A damaged page can leave a queue empty, and an empty queue is not postponed.
    fn wake_if_empty(&mut self, id: QueueId, cx: &mut Context) {
        if self.queues[id].ready.len() == 0 {
            self.resume(id, cx);
        }
    }

    /// Brings the queues that take the most of the cache down to a fair share of it.
    #[cold]
    pub fn trim_cache(&mut self, cx: &mut Context) {
        let queues = self.queues.iter().filter(|(_, queue)| queue.ready.len() > 0 && !queue.is_inspected);
        let (ids, amounts): (Vec<_>, Vec<_>) = queues.map(|(id, it)| (id, it.ready.cache_use(cx.store))).unzip();
        let share = fair_share(amounts.clone(), cx.store.trim_target(amounts.iter().sum()));
        for (id, _) in ids.into_iter().zip(amounts).filter(|&(_, amount)| amount > share) {
            let queue = &mut self.queues[id];
            // A queue that is at work keeps its next message, or it might never get further.
            let is_at_work = queue.is_postponed || self.awaiting_read.contains(&id);
            let needed = queue.ready.head().filter(|_| is_at_work).map(|head| head.id);
            let account = queue.container().account;
            queue.ready.trim(share, needed, &mut Paging { store: cx.store, account, out: cx.out });
            queue.window_doublings = 0;
        }
        cx.store.finish_trim();
    }
}
