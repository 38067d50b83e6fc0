//! Stores that no crash could have left.

use super::bytes::{BATCH_HEADER, DEFINITION, MESSAGE, PAGE_PART, all_records, batches, checksum_at};
use super::disk::Files;
use super::image;
use super::simulator::Simulator;
use super::topology::Queue;
use crate::host::Host;
use leveret_engine::RecoveryMode::{self, Check, Open};
use leveret_engine::{Layout, StoreReport};

/// A closed store of several segments, whose messages wait in one queue. Another queue has come and gone beside it.
fn store(seed: u64) -> (Files, Layout) {
    let mut simulator = Simulator::new(seed, None);
    simulator.open();
    simulator.rest();
    simulator.with_clients(|clients, scene| clients.toggle_consumer(scene, Queue::Ranked, true));
    for _ in 0..10 {
        for queue in [Queue::Plain, Queue::Ranked] {
            simulator.step();
            simulator.with_clients(|clients, scene| (0..3).for_each(|_| clients.publish(scene, Some(queue), true)));
        }
        simulator.step();
        simulator.rest();
    }
    simulator.close();
    assert!(simulator.disk.durable.len() >= 3, "seed {seed}");
    (simulator.disk.durable, simulator.layout)
}

fn is_marker(id: u32) -> bool {
    id % 2 == 1
}

fn report(files: &Files, layout: Layout, mode: RecoveryMode) -> StoreReport {
    image::scan(&mut Host::new(), files, layout, 700, mode)
}

/// The report of a store that must not open.
fn refusal(files: &Files, layout: Layout, case: &str) -> StoreReport {
    let mut host = Host::new();
    let report = image::scan(&mut host, files, layout, 700, Open);
    host.settle();
    assert!(!report.damage.is_empty() || report.newer_version.is_some(), "{case} goes unnoticed: {report:?}");
    assert!(host.operations().is_empty(), "{case} leads to a change");
    report
}

#[test]
fn a_flipped_bit_before_the_last_batch_is_found_is_never_delivered_and_costs_a_salvage_one_record() {
    let (mut met_while_running, mut in_pages) = (0, 0);
    for seed in 0..6 {
        let (files, layout) = store(seed);
        let whole = image::drain(files.clone(), layout, 0.0).keys();
        let (&last, tail) = files.last_key_value().unwrap();
        let end = (last, batches(tail).last().unwrap().start);
        let places = files.iter().flat_map(|(&id, file)| (0..file.len()).map(move |offset| (id, offset)));
        for (id, offset) in places.filter(|&place| place < end && !is_marker(place.0)).skip(seed as usize).step_by(7) {
            let (mut damaged, case) = (files.clone(), format!("seed {seed}: a flip in segment {id} at {offset}"));
            damaged.get_mut(&id).unwrap()[offset] ^= 1 << ((offset + seed as usize) % 8);
            let kind = all_records(&files[&id]).find(|(_, record)| record.contains(&offset)).map(|(kind, _)| kind);
            assert_eq!(report(&damaged, layout, Check).damage[0].segment, id, "{case}");

            let mut host = image::host_at(0.0, 1 << 30);
            if image::scan(&mut host, &damaged, layout, 700, Open).damage.is_empty() {
                let found = image::empty(&mut host, damaged.clone()).keys();
                assert!(found.is_subset(&whole) && (found == whole || host.damage[0].segment == id), "{case}");
                assert!(kind == Some(PAGE_PART) || found.len() + 1 >= whole.len(), "{case}");
                met_while_running += usize::from(found != whole);
                in_pages += usize::from(found != whole && kind == Some(PAGE_PART));
            } else {
                assert_eq!(refusal(&damaged, layout, &case).damage[0].segment, id, "{case}");
            }

            let (salvaged, found) = image::salvage(&damaged, layout);
            let reopened = report(&salvaged, layout, Open);
            assert!(reopened.damage.is_empty() && reopened.torn.is_none(), "{case}: {reopened:?}");
            assert_eq!(reopened.messages, found.messages, "{case}");
            assert!(found.messages as usize + usize::from(kind == Some(MESSAGE)) >= whole.len(), "{case}");
            if kind != Some(DEFINITION) {
                let lost = whole.difference(&image::drain(salvaged, layout, 0.0).keys()).count();
                assert!(lost <= usize::from(kind == Some(MESSAGE)), "{case}");
            }
        }
    }
    assert!(met_while_running > in_pages && in_pages > 0);
}

#[test]
fn a_missing_segment_is_refused_even_if_it_is_the_newest() {
    for (seed, has_empty_tail) in (0..8).flat_map(|seed| [(seed, false), (seed, true)]) {
        let (mut files, layout) = store(seed);
        let whole = image::drain(files.clone(), layout, 0.0).keys();
        let ids: Vec<_> = files.keys().copied().collect();
        let newest = *ids.last().unwrap();
        if has_empty_tail {
            // A crash has left a new segment with nothing in it, so no batch follows the one before it.
            files.insert(newest + 2, Vec::new());
        }
        for id in ids {
            let (mut rest, case) = (files.clone(), format!("seed {seed}: the loss of segment {id}"));
            rest.remove(&id);
            if id != newest && report(&rest, layout, Open).damage.is_empty() {
                assert_eq!(image::drain(rest, layout, 0.0).keys(), whole, "{case} goes unnoticed");
            } else {
                assert!(refusal(&rest, layout, &case).damage[0].problem.contains("missing"), "{case}");
                assert!(report(&rest, layout, Check).damage[0].problem.contains("missing"), "{case}");
            }
        }
    }
}

#[test]
fn a_store_with_only_its_marker_left_is_not_taken_for_a_new_one() {
    let (mut files, layout) = store(0);
    files.retain(|&id, _| is_marker(id));
    assert!(refusal(&files, layout, "the loss of every segment").damage[0].problem.contains("missing"));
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
    let mut records = files.iter().flat_map(|(&id, file)| all_records(file).map(move |record| (id, record)));
    let (id, (_, record)) = records.find(|(_, record)| record.0 == kind).unwrap();
    drop(records);
    let (checksum, covered) = files.get_mut(&id).unwrap()[record.clone()][4..].split_at_mut(4);
    change(&mut covered[1..]);
    checksum.copy_from_slice(&checksum_at(id, record.start, covered));
    (files, layout)
}

#[test]
fn a_record_with_an_impossible_id_does_not_spoil_a_salvage() {
    let (files, layout) = forged(DEFINITION, |definition| definition[..8].fill(0xFF));
    let report = report(&image::salvage(&files, layout).0, layout, Open);
    assert!(report.damage.is_empty() && report.queues > 0, "{report:?}");
}

#[test]
fn a_message_with_an_impossible_id_is_damage() {
    for field in [0..8, 8..16] {
        let (files, layout) = forged(MESSAGE, |message| message.last_chunk_mut::<28>().unwrap()[field].fill(0xFF));
        assert!(!report(&files, layout, Check).damage.is_empty());
    }
}
