//! The engine's side of the host's storage: opening it, and the operations that run on it afterwards.

use crate::error::RequestError;
use crate::event::LinkId;
use crate::journal::{
    Journal, Layout, Operation, Plan, Reader, Recipient, Recovery, RecoveryMode, SegmentInfo, StoreReport,
};
use crate::links::{BufferPool, Inbox};
use crate::reports::Listing;
use leveret_core::{Broker, Micros, NEVER, PagedEntry, RecordId, Time};

/// The link through which the journal's bytes pass.
pub const STORAGE: LinkId = (1 << 24) - 1;

#[derive(Default)]
pub(crate) struct Storage {
    /// Set while a store is being read.
    recovery: Option<Recovery>,
    /// Set once a store is open, and until it fails.
    journal: Option<Journal>,
    /// What the host has read.
    inbox: Inbox,
    pool: BufferPool,
    /// The bytes of a salvage's write.
    salvaged: Vec<u8>,
}

impl Storage {
    /// `None` if the broker keeps nothing.
    #[inline]
    pub fn journal(&mut self) -> Option<&mut Journal> {
        self.journal.as_mut()
    }

    pub fn require_journal(&mut self) -> Result<&mut Journal, RequestError> {
        self.journal().ok_or(RequestError::StorageNotReady)
    }

    pub fn input(&mut self, length: usize) -> &mut [u8] {
        self.inbox.extend(length, &mut self.pool)
    }

    pub fn output(&self) -> &[u8] {
        self.journal.as_ref().map_or(&self.salvaged, Journal::unwritten)
    }

    pub fn begin_recovery(
        &mut self,
        segments: Vec<SegmentInfo>,
        layout: Layout,
        mode: RecoveryMode,
        seed: [u32; 4],
    ) -> Result<(), RequestError> {
        if self.recovery.is_some() || self.journal.is_some() {
            return Err(RequestError::StorageNotReady);
        }
        // A new store's id comes from a hash, because the seed must stay secret.
        let store = xxhash_rust::xxh3::xxh3_64(&[seed[0].to_le_bytes(), seed[1].to_le_bytes()].concat()) >> 16;
        self.recovery = Some(Recovery::new(segments, layout, store, mode)?);
        Ok(())
    }

    pub fn plan(&mut self) -> Result<Plan, RequestError> {
        let plan = self.recovery.as_mut().ok_or(RequestError::StorageNotReady)?.plan(self.inbox.unread());
        self.inbox.keep_last(0, &mut self.pool);
        Ok(plan)
    }

    pub fn scan(&mut self) -> Result<(), RequestError> {
        let (recovery, unread) = (self.recovery.as_mut().ok_or(RequestError::StorageNotReady)?, self.inbox.unread());
        let left = unread.len() - recovery.read(unread);
        self.inbox.keep_last(left, &mut self.pool);
        Ok(())
    }

    pub fn finish_recovery(&mut self, broker: &mut Broker, now: Time) -> Result<StoreReport, RequestError> {
        self.scan()?;
        self.inbox = Inbox::default();
        let mut report = self.recovery.as_mut().and_then(Recovery::report).ok_or(RequestError::StorageNotReady)?;
        let is_sound = report.damage.is_empty() && report.newer_version.is_none();
        if let Some(opening) =
            self.recovery.take_if(|it| is_sound && it.mode == RecoveryMode::Open).and_then(Recovery::into_opening)
        {
            self.journal = Some(opening.open(&mut report, broker, now)?);
        }
        Ok(report)
    }

    pub fn next_operation(&mut self) -> Option<Operation> {
        let Some(recovery) = &mut self.recovery else { return self.journal()?.next_operation() };
        let (operation, bytes) = recovery.next_salvaged().unzip();
        self.salvaged = bytes.unwrap_or_default();
        operation
    }

    /// Returns the number of the last durable batch.
    pub fn finish_operation(
        &mut self,
        operation: Operation,
        now: Micros,
        broker: &mut Broker,
        listing: &mut Listing,
    ) -> Result<u64, RequestError> {
        let journal = self.journal.as_mut().ok_or(RequestError::StorageNotReady)?;
        journal.finish(operation, self.inbox.unread(), now, &mut Readers { broker, listing });
        if matches!(operation, Operation::Read { .. }) {
            self.inbox.keep_last(0, &mut self.pool);
        }
        Ok(journal.durable())
    }

    /// The storage has failed, so nothing more is stored.
    pub fn abandon(&mut self) {
        self.journal = None;
    }

    /// Tells the broker how much room there is, and says whether the journal can take more now.
    #[inline]
    pub fn report_room(&self, broker: &mut Broker) -> bool {
        let Some(journal) = &self.journal else { return true };
        broker.set_storage_room(journal.room(), journal.free_bytes());
        !journal.is_congested()
    }

    /// Starts the writes and reads that are due. Says whether the host has operations to do.
    #[inline]
    pub fn pump(&mut self, now: Micros, broker: &mut Broker, listing: &mut Listing) -> bool {
        let Some(journal) = &mut self.journal else { return false };
        journal.pump(now, broker.last_id(), &mut Readers { broker, listing });
        journal.has_operations()
    }

    #[inline]
    pub fn deadline(&self) -> Micros {
        self.journal.as_ref().map_or(NEVER, Journal::deadline)
    }
}

struct Readers<'a> {
    broker: &'a mut Broker,
    listing: &'a mut Listing,
}

impl Recipient for Readers<'_> {
    fn message(&mut self, id: RecordId, reader: Reader, message: Option<&[u8]>) {
        match reader {
            Reader::Broker => self.broker.load(id, message),
            Reader::Listing => self.listing.fill(id, message),
        }
    }

    fn page(&mut self, id: RecordId, entries: Vec<PagedEntry>) {
        self.broker.load_page(id, entries);
    }
}
