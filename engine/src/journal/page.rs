//! A page is a run of one queue's entries. It is written in parts, each of which points to the one before.

use super::entry::{self, Row, place_columns, place_of};
use super::format::{HIGHEST_ID, Place};
use super::rows::Rows;
use leveret_core::{NEVER, RecordId, StoredEntry, StoredPage};

/// What stays in memory of a page.
#[derive(Clone, Copy)]
pub(super) struct Page {
    pub stored: StoredPage,
    pub last_part: Place,
    /// The lowest and the highest id of its stored entries.
    pub ids: [RecordId; 2],
    /// The lowest and the highest segment that has any of its messages or parts.
    pub segments: [u32; 2],
}

impl Page {
    pub fn new(id: RecordId, level: u8) -> Self {
        let first = StoredEntry { id: 0, queue: 0, expires: NEVER, deliveries: 0 };
        let stored = StoredPage { id, level, first, first_size: 0, len: 0, expiring: 0, bytes: 0 };
        Self { stored, last_part: Place::default(), ids: [RecordId::MAX, 0], segments: [u32::MAX, 0] }
    }

    /// Whether it survives a restart.
    pub fn is_stored(&self) -> bool {
        self.stored.len > 0
    }

    #[inline]
    pub fn add_row(&mut self, &Row { id, entry, .. }: &Row) {
        self.span(entry.place);
        if !entry.is_stored() {
            return;
        }
        let stored = &mut self.stored;
        if stored.len == 0 {
            (stored.first, stored.first_size) = (entry.stored(id), entry.body_size);
        }
        stored.len += 1;
        stored.expiring += u32::from({ entry.expires } != NEVER);
        stored.bytes += u64::from(entry.body_size);
        self.ids = [self.ids[0].min(id), self.ids[1].max(id)];
    }

    /// It loses its last parts, which had these rows.
    pub fn cut(&mut self, rows: &[Row], last_part: Place) {
        let StoredPage { len, expiring, bytes, .. } = &mut self.stored;
        for Row { entry, .. } in rows.iter().filter(|row| row.entry.is_stored()) {
            *len = len.saturating_sub(1);
            *expiring = expiring.saturating_sub(u32::from({ entry.expires } != NEVER));
            *bytes = bytes.saturating_sub(entry.body_size.into());
        }
        self.last_part = last_part;
    }

    /// Whether these can be its rows. Valid checksums do not prove that.
    pub fn fits(&self, rows: &[Row]) -> bool {
        let mut stored = rows.iter().filter(|row| row.entry.is_stored());
        stored.clone().count() == self.stored.len as usize
            && stored.all(|row| (self.ids[0]..=self.ids[1]).contains(&row.id))
    }

    pub fn add_part(&mut self, place: Place) {
        self.span(place);
        self.last_part = place;
    }

    #[inline]
    fn span(&mut self, Place { at, .. }: Place) {
        self.segments = [self.segments[0].min(at.segment), self.segments[1].max(at.segment)];
    }

    /// The page as a row of a checkpoint.
    pub fn columns(&self) -> [u64; 17] {
        let StoredPage { id, level, first, first_size, len, expiring, bytes } = self.stored;
        let ([segment, offset, size], [lowest, highest]) = (place_columns(self.last_part), self.ids);
        let [from, to, first_size, len, expiring, level] =
            [self.segments[0], self.segments[1], first_size, len, expiring, level.into()].map(u64::from);
        let StoredEntry { id: first, queue, expires, deliveries } = first;
        [
            id,
            segment,
            offset,
            size,
            from,
            to,
            bytes,
            first,
            lowest,
            highest,
            first_size,
            expires,
            len,
            expiring,
            queue,
            level,
            deliveries.into(),
        ]
    }

    pub fn from_columns(columns: [u64; 17]) -> Option<Self> {
        let [id, segment, offset, size, from, to, bytes, first, lowest, highest, rest @ ..] = columns;
        let [first_size, expires, len, expiring, queue, level, deliveries] = rest;
        let is_sane = id.max(first).max(highest) <= HIGHEST_ID
            && (1..=u16::MAX.into()).contains(&len)
            && (u64::from(expires != NEVER)..=len).contains(&expiring);
        let (first, len, expiring) =
            (StoredEntry { id: first, queue, expires, deliveries: deliveries as u32 }, len as u32, expiring as u32);
        let stored = StoredPage { id, level: level as u8, first, first_size: first_size as u32, len, expiring, bytes };
        let (last_part, segments) = (place_of([segment, offset, size]), [from as u32, to as u32]);
        (is_sane && bytes < 1 << 48).then_some(Self { stored, last_part, ids: [lowest, highest], segments })
    }
}

/// What a part says before its rows.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub page: RecordId,
    pub level: u8,
    /// The first batch of the run that wrote it. Spilled entries and monotonic times mean nothing to another run.
    pub run: u64,
    pub previous: Option<Place>,
}

impl Part {
    pub fn write(self, rows: &[Row], out: &mut Vec<u8>) {
        let [segment, offset, size] = place_columns(self.previous.unwrap_or_default());
        Rows::default().write(&[self.page, self.level.into(), self.run, segment, offset, size], out);
        entry::write_rows(&mut rows.iter().copied(), out);
    }

    /// The part, and those of its rows that mean something to the run which began with this batch.
    pub fn read(mut payload: &[u8], reading_run: Option<u64>) -> Option<(Self, Vec<Row>)> {
        let [page, level, run, segment, offset, size] = Rows::default().read(&mut payload)?;
        let previous = (size > 0).then(|| place_of([segment, offset, size]));
        let mut rows: Vec<_> = entry::read_rows(payload).collect();
        if reading_run != Some(run) {
            rows.retain(|row| row.entry.is_stored());
            rows.iter_mut().for_each(|row| row.monotonic = None);
        }
        (page <= HIGHEST_ID).then_some((Self { page, level: level as u8, run, previous }, rows))
    }
}

/// A page that has been read, or its last parts.
#[derive(Default)]
pub(super) struct Contents {
    pub page: RecordId,
    /// The last first, each with how many rows it has.
    pub parts: Vec<(Place, usize)>,
    pub rows: Vec<Row>,
    /// The part before these, if they are not all.
    pub before: Option<Place>,
}

impl Contents {
    /// Leaves out the parts ahead of the first one that is at such a place, or has a message at one.
    pub fn keep_from_first(&mut self, is_wanted: impl Fn(Place) -> bool) {
        let mut skipped = 0;
        while let Some(&(part, count)) = self.parts.last()
            && !is_wanted(part)
            && !self.rows[skipped..][..count].iter().any(|row| is_wanted(row.entry.place))
        {
            (self.before, skipped) = (self.parts.pop().map(|it| it.0), skipped + count);
        }
        self.rows = self.rows.split_off(skipped);
    }

    /// Writes the record that ends these parts. It lists the entries again, so that an opening need not read them.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (mut table, [segment, offset, size]) = (Rows::default(), place_columns(self.before.unwrap_or_default()));
        Rows::default().write(&[self.page, self.parts.len() as u64, segment, offset, size], out);
        self.parts.iter().for_each(|&(part, _)| table.write(&place_columns(part), out));
        let stored = self.rows.iter().filter(|row| row.entry.is_stored());
        entry::write_rows(&mut stored.map(|row| Row::new(row.id, row.entry)), out);
    }

    /// The record does not say how many rows each part had.
    pub fn read(mut payload: &[u8]) -> Option<Self> {
        let ([page, count, segment, offset, size], mut table) = (Rows::default().read(&mut payload)?, Rows::default());
        let parts = (0..count).map_while(|_| Some((place_of(table.read(&mut payload)?), 0))).collect();
        let before = (size > 0).then(|| place_of([segment, offset, size]));
        Some(Self { page, parts, rows: entry::read_rows(payload).collect(), before })
    }
}
