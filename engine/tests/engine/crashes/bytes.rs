//! The batches and records in a segment's bytes, as `docs/journal-format.md` describes them.

use std::ops::Range;

pub const BATCH_HEADER: usize = 64;

pub const OLD_DEFINITION: u8 = 1;
pub const MESSAGE: u8 = 2;
pub const DEFINITION: u8 = 5;
pub const PAGE_PART: u8 = 6;
pub const UNPAGED: u8 = 7;
pub const CHECKPOINT: u8 = 8;

pub fn number_at(bytes: &[u8], offset: usize) -> usize {
    u32::from_le_bytes(*bytes[offset..].first_chunk().unwrap()) as usize
}

/// Where each batch is. A marker has none.
pub fn batches(file: &[u8]) -> Vec<Range<usize>> {
    let from = |start: usize| (start + BATCH_HEADER <= file.len()).then(|| start..start + number_at(file, start + 48));
    std::iter::successors(from(0), |batch| from(batch.end)).collect()
}

/// The kind and the place of each record of the batch that starts here.
pub fn records(file: &[u8], batch: usize) -> Vec<(u8, Range<usize>)> {
    let end = batch + BATCH_HEADER + number_at(file, batch + 44);
    let from = |start: usize| (start < end).then(|| (file[start + 8], start..start + 8 + number_at(file, start)));
    std::iter::successors(from(batch + BATCH_HEADER), |(_, record)| from(record.end)).collect()
}

pub fn all_records(file: &[u8]) -> impl Iterator<Item = (u8, Range<usize>)> {
    batches(file).into_iter().flat_map(|batch| records(file, batch.start))
}

pub fn checksum_at(segment: u32, offset: usize, covered: &[u8]) -> [u8; 4] {
    let place = (u64::from(segment) << 32 | offset as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (((xxhash_rust::xxh3::xxh3_64(covered) ^ place) >> 32) as u32).to_le_bytes()
}
