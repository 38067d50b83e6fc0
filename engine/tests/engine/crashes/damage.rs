//! Stores that no crash could have left.

use super::disk::{Files, Job};
use super::image::{self, Contents};
use super::simulator::Simulator;
use super::topology::{Key, Queue};
use crate::host::Host;
use leveret_engine::{Layout, RecoveryMode, StoreReport};
use std::collections::BTreeSet;
use std::ops::Range;

const BATCH_HEADER: usize = 64;

/// A closed store of several segments, whose messages all wait in one queue.
fn store(seed: u64) -> (Files, Layout) {
    let mut simulator = Simulator::new(seed, None);
    simulator.open();
    for _ in 0..8 {
        simulator.with_clients(|clients, scene| (0..3).for_each(|_| clients.publish(scene, Some(Queue::Plain), true)));
        simulator.step();
        simulator.rest();
    }
    simulator.close();
    assert!(simulator.disk.durable.len() >= 3, "seed {seed}");
    (simulator.disk.durable, simulator.layout)
}

fn number_at(bytes: &[u8], offset: usize) -> usize {
    u32::from_le_bytes(*bytes[offset..].first_chunk().unwrap()) as usize
}

/// Where each batch of a segment is.
fn batches(file: &[u8]) -> Vec<Range<usize>> {
    let from = |start: usize| (start < file.len()).then(|| start..start + number_at(file, start + 48));
    std::iter::successors(from(0), |batch| from(batch.end)).collect()
}

/// The report of a store that must not open.
fn refusal(files: &Files, layout: Layout, case: &str) -> StoreReport {
    let mut host = Host::new();
    let report = image::scan(&mut host, files, layout, 700, RecoveryMode::Open);
    host.settle();
    assert!(!report.damage.is_empty() || report.newer_version.is_some(), "{case} goes unnoticed: {report:?}");
    assert!(host.operations().is_empty(), "{case} leads to a change");
    report
}

fn salvage(files: &Files, layout: Layout) -> Files {
    let (mut host, mut salvaged) = (Host::new(), Files::new());
    image::scan(&mut host, files, layout, 700, RecoveryMode::Salvage);
    while let Some(operation) = host.engine.next_operation() {
        Job::apply(&image::job(&host, operation), &mut salvaged);
    }
    salvaged
}

fn keys(contents: Contents) -> BTreeSet<Key> {
    contents.deliveries.iter().map(|delivery| delivery.key).collect()
}

#[test]
fn a_flipped_bit_before_the_last_batch_is_refused_and_costs_a_salvage_one_record() {
    for seed in 0..4 {
        let (files, layout) = store(seed);
        let whole = keys(image::drain(files.clone(), layout, 0.0));
        let (&last, tail) = files.last_key_value().unwrap();
        let end = (last, batches(tail).last().unwrap().start);
        let places = files.iter().flat_map(|(&id, file)| (0..file.len()).map(move |offset| (id, offset)));
        for (id, offset) in places.filter(|&place| place < end) {
            let (mut damaged, case) = (files.clone(), format!("seed {seed}: a flip in segment {id} at {offset}"));
            damaged.get_mut(&id).unwrap()[offset] ^= 1 << ((offset + seed as usize) % 8);
            assert_eq!(refusal(&damaged, layout, &case).damage[0].segment, id, "{case}");

            let salvaged = salvage(&damaged, layout);
            let report = image::scan(&mut Host::new(), &salvaged, layout, usize::MAX, RecoveryMode::Open);
            let is_in_message = record_kind(&files[&id], offset) == Some(2);
            assert!(report.damage.is_empty() && report.torn.is_none(), "{case}: {report:?}");
            assert_eq!(report.messages as usize, whole.len() - usize::from(is_in_message), "{case}");
            if is_in_message && offset % 16 == 0 {
                let found = keys(image::drain(salvaged, layout, 0.0));
                assert!(found.is_subset(&whole) && found.len() == whole.len() - 1, "{case}");
            }
        }
    }
}

/// The kind of the record that has this byte, if it is in one.
fn record_kind(file: &[u8], offset: usize) -> Option<u8> {
    let batch = batches(file).into_iter().find(|batch| batch.contains(&offset))?.start;
    let mut start = batch + BATCH_HEADER;
    (start..start + number_at(file, batch + 44)).contains(&offset).then(|| {
        while start + 8 + number_at(file, start) <= offset {
            start += 8 + number_at(file, start);
        }
        file[start + 8]
    })
}

#[test]
fn a_missing_segment_is_refused() {
    for seed in 0..8 {
        let (mut files, layout) = store(seed);
        // A crash has left a new segment with nothing in it, so no batch follows the one before it.
        let empty = files.last_key_value().unwrap().0 + 1;
        files.insert(empty, Vec::new());
        for id in files.keys().filter(|&&id| id != empty) {
            let (mut rest, case) = (files.clone(), format!("seed {seed}: the loss of segment {id}"));
            rest.remove(id);
            assert!(refusal(&rest, layout, &case).damage[0].problem.contains("missing"), "{case}");
        }
    }
}

#[test]
fn a_newer_version_is_refused_even_in_the_last_batch() {
    let (mut files, layout) = store(0);
    let mut last = files.last_entry().unwrap();
    let (id, start) = (*last.key(), batches(last.get()).last().unwrap().start);
    last.get_mut()[start + 4] += 1;
    assert!(refusal(&files, layout, "a new kind of checksum").damage[0].problem.contains("newer"));

    let (covered, checksum) = files.get_mut(&id).unwrap()[start..][..BATCH_HEADER].split_at_mut(BATCH_HEADER - 4);
    checksum.copy_from_slice(&checksum_at(id, start, covered));
    assert_eq!(refusal(&files, layout, "a newer version").newer_version, Some(3));
}

/// A store whose first record of this kind has been changed, and given the checksum of what it now holds.
fn forged(kind: u8, change: impl FnOnce(&mut [u8])) -> (Files, Layout) {
    let (mut files, layout) = store(0);
    let mut starts = files.iter().flat_map(|(&id, file)| (0..file.len()).map(move |offset| (id, offset)));
    let (id, start) = starts.find(|&(id, at)| record_kind(&files[&id], at) == Some(kind)).unwrap();
    let length = number_at(&files[&id], start);
    let (checksum, covered) = files.get_mut(&id).unwrap()[start + 4..][..4 + length].split_at_mut(4);
    change(&mut covered[1..]);
    checksum.copy_from_slice(&checksum_at(id, start, covered));
    (files, layout)
}

fn checksum_at(segment: u32, offset: usize, covered: &[u8]) -> [u8; 4] {
    let place = (u64::from(segment) << 32 | offset as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (((xxhash_rust::xxh3::xxh3_64(covered) ^ place) >> 32) as u32).to_le_bytes()
}

#[test]
fn a_record_with_an_impossible_id_does_not_spoil_a_salvage() {
    let (files, layout) = forged(1, |definition| definition[..8].fill(0xFF));
    let report = image::scan(&mut Host::new(), &salvage(&files, layout), layout, usize::MAX, RecoveryMode::Open);
    assert!(report.damage.is_empty() && report.queues > 0, "{report:?}");
}

#[test]
fn a_message_with_an_impossible_id_is_damage() {
    for field in [0..8, 8..16] {
        let (files, layout) = forged(2, |message| message.last_chunk_mut::<28>().unwrap()[field].fill(0xFF));
        assert!(!image::scan(&mut Host::new(), &files, layout, usize::MAX, RecoveryMode::Open).damage.is_empty());
    }
}
