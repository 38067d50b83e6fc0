//! Gives a broker the state of a store that has been read, and mends the store's tail.

use super::catalog::Catalog;
use super::definition;
use super::format::{Header, Position};
use super::log::{Change, Log};
use super::marker::{FIRST_SEGMENT, segment_after};
use super::operation::{Layout, Operation, SegmentInfo};
use super::replay::Replay;
use super::running::Journal;
use super::scan::{Flaw, StoreReport};
use super::spare::{self, SPARE};
use super::writer::Writer;
use leveret_core::{Broker, Fact, RecordId, Restore, StoredDefinition, Time};

/// It makes a checkpoint due at once, as one is after a migration.
const ENDLESS_REPLAY: u64 = 1 << 62;

/// What a storage holds.
#[derive(Default)]
pub(super) struct Found {
    /// Those with batches, sorted.
    pub segments: Vec<SegmentInfo>,
    pub markers: Vec<SegmentInfo>,
    /// The segment that the last marker names, if that marker is whole.
    pub marked: Option<u32>,
    pub spare_size: Option<u32>,
    /// The bytes of the last whole batch, if they may be in the system's cache only.
    pub last_batch: Vec<u8>,
}

impl Found {
    /// A rewrite never shortens a segment, so a batch that is not all there was never synced.
    pub fn has_room_for(&self, header: Header, home: Position) -> bool {
        self.segments.iter().any(|one| one.id == home.segment && one.size >= home.offset + header.length)
    }
}

pub(crate) struct Opening {
    pub(super) layout: Layout,
    pub(super) new_store: u64,
    pub(super) found: Found,
    pub(super) replay: Replay,
    /// The last whole batch, and where it starts.
    pub(super) last: Option<(Header, Position)>,
}

impl Opening {
    pub fn open(mut self, report: &mut StoreReport, broker: &mut Broker, now: Time) -> Result<Journal, Flaw> {
        let last = self.last.map_or(Header { store: self.new_store, ..Header::default() }, |(header, _)| header);
        let catalog = &self.replay.catalog;
        let ids = catalog
            .pages
            .values()
            .map(|page| page.ids[1].max(page.stored.id))
            .chain(catalog.loose.iter().map(|it| it.0));
        let last_id = ids.fold(self.replay.last_id, RecordId::max).min(1 << 62);
        let in_doubt = if report.was_clean { last.in_doubt } else { last_id };
        let (mut facts, restore) = (Vec::new(), broker.restore(now, last_id, in_doubt));
        let orphans = restore_all(&self.replay.catalog, restore, &mut facts, &mut report.skipped)
            .map_err(|problem| Flaw::new(self.replay.next_from, 0, problem))?;

        let (changes, start) = self.mend_tail(report.torn.is_some());
        let replay_from = if self.last.is_some() { self.replay.next_from } else { start };
        let mut log = Log::new(self.layout, Header { in_doubt, replay_from, ..last }, start);
        log.changes.extend(changes);

        let (mut catalog, Found { segments, markers, marked, .. }) = (self.replay.catalog, self.found);
        let mut known = std::mem::take(&mut catalog.segments.all);
        for SegmentInfo { id, .. } in segments {
            catalog.segments.all.insert(id, known.remove(&id).unwrap_or_default());
        }
        // An old marker may be torn. With no size, it is left out of backups until it is removed.
        markers.into_iter().for_each(|marker| _ = catalog.segments.all.insert(marker.id, Default::default()));
        let mut writer = Writer::new(log, catalog);
        writer.to_replay = if self.replay.has_old_batch { ENDLESS_REPLAY } else { self.replay.length };
        marked.into_iter().for_each(|newest| writer.keep_marker(newest - 1));
        let mut journal = Journal::new(writer, orphans);
        facts.into_iter().for_each(|fact| journal.record(fact, now.monotonic));
        Ok(journal)
    }

    /// The changes that come before the first batch, and where that batch goes.
    fn mend_tail(&mut self, is_torn: bool) -> (Vec<Change>, Position) {
        let (Found { segments, markers, marked, spare_size, last_batch }, mut changes) = (&mut self.found, Vec::new());
        let mut remove = |one: SegmentInfo| changes.push(Change::of(Operation::Remove { segment: one.id }));
        // A marker that a crash has torn is written anew. So is a store that has no whole batch.
        markers.pop_if(|_| marked.is_none()).into_iter().for_each(&mut remove);
        segments.pop_if(|first| self.last.is_none() && first.id < FIRST_SEGMENT).into_iter().for_each(&mut remove);

        let tail = segments.last().copied().unwrap_or(SegmentInfo { id: FIRST_SEGMENT, size: 0 });
        let whole =
            self.last.filter(|(_, at)| at.segment == tail.id).map_or(0, |(header, at)| at.offset + header.length);
        if tail.size > whole {
            changes.push(Change::of(Operation::Truncate { segment: tail.id, size: whole }));
        }
        // After a failed sync, a system can go on showing bytes that never reached the disk. So they are written
        // again, unless a torn batch after them proves that they were synced.
        let rewritten = self.last.filter(|_| !last_batch.is_empty() && !is_torn);
        if let Some((_, at)) = rewritten {
            changes.push(spare::append(last_batch, at, spare_size.unwrap_or(0), self.layout));
            changes.push(Change::write(at, std::mem::take(last_batch)));
        }
        if rewritten.is_some() || spare_size.is_some() {
            changes.push(Change::of(Operation::Remove { segment: SPARE }));
        }

        let can_have_marker = tail.id % 2 == 0 && segments.iter().all(|one| one.id + 1 != tail.id);
        match can_have_marker && whole < self.layout.segment_size.max(1) {
            true => (changes, Position { segment: tail.id, offset: whole }),
            false => (changes, Position { segment: segment_after(tail.id), offset: 0 }),
        }
    }
}

/// Adds the facts that follow, and returns the pages whose queues are gone.
fn restore_all(
    catalog: &Catalog,
    mut restore: Restore,
    facts: &mut Vec<Fact>,
    skipped: &mut Option<Vec<String>>,
) -> Result<Vec<RecordId>, String> {
    for (&id, stored) in catalog.definitions().iter().filter_map(|(id, bytes)| Some((id, definition::decode(bytes)?))) {
        match (restore.definition(id, stored), stored) {
            (Ok(()), _) => {}
            // Only a salvaged journal can have one for something that is lost.
            (Err(error), StoredDefinition::Binding { .. } | StoredDefinition::Setting(_)) => {
                let what = if matches!(stored, StoredDefinition::Setting(_)) { "a setting" } else { "a binding" };
                skipped.get_or_insert_default().push(format!("{what}: {}", error.detail()));
                facts.push(Fact::Undefined { id });
            }
            (Err(error), _) => return Err(format!("a definition cannot be restored: {}", error.detail())),
        }
    }
    let mut pages: Vec<_> = catalog.pages.values().collect();
    pages.sort_unstable_by_key(|page| page.ids[0]);
    let mut pages = pages.into_iter().peekable();
    let mut orphans = Vec::new();
    for (id, entry) in catalog.loose.iter().map(|(id, entry)| (id, Some(entry))).chain([(RecordId::MAX, None)]) {
        while let Some(page) = pages.next_if(|page| page.ids[0] <= id) {
            if !page.is_stored() || !restore.page(page.stored) {
                orphans.push(page.stored.id);
            }
        }
        if entry.is_some_and(|entry| !restore.message(entry.stored(id), entry.summary())) {
            facts.push(Fact::Settled { id });
        }
    }
    facts.extend(restore.finish());
    Ok(orphans)
}
