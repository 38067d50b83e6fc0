//! Any files can be checked, opened and salvaged. What opens can be used, and what is salvaged has no damage.
#![no_main]

use leveret_codec::method::{BasicAck, BasicConsume};
use leveret_engine::{Layout, Options, RecoveryMode};
use leveret_fuzz::commands::{self, QUEUES, encode};
use leveret_fuzz::dice::Dice;
use leveret_fuzz::host::{Files, Host};
use leveret_fuzz::script::{self, Scene};
use std::sync::LazyLock;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// As in `docs/journal-format.md`.
const BATCH_HEADER: usize = 64;
const RECORDS_LENGTH_AT: usize = 44;

/// Valid stores, each left by a fixed script. Every other one was closed.
static STORES: LazyLock<Vec<(Files, Layout)>> = LazyLock::new(|| (0..32).map(store).collect());

fn store(seed: u64) -> (Files, Layout) {
    let script: Vec<_> = (0..=80).flat_map(|word| xxh3_64_with_seed(&[word], seed).to_le_bytes()).collect();
    let dice = &mut Dice(&script);
    let layout = script::layout(dice);
    let mut scene = Scene::start(dice, Some(layout), usize::MAX);
    scene.play(dice);
    if seed.is_multiple_of(2) {
        scene.close();
    }
    (scene.host.files, layout)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let dice = &mut Dice(bytes);
    let (piece, is_repaired) = (dice.pick(&[usize::MAX, 700, 61]), !dice.one_in(4));
    let (mut files, layout) = if dice.one_in(8) { raw(dice) } else { mutated(dice) };
    if is_repaired {
        files.iter_mut().for_each(|(&id, file)| repair(id, file));
    }

    let host = || Host::new(Options::default(), files.clone());
    let checked = host().scan(layout, usize::MAX, RecoveryMode::Check);
    assert_eq!(checked, host().scan(layout, piece, RecoveryMode::Check), "reading in pieces gives another report");
    let Some(checked) = checked.filter(|report| report.newer_version.is_none()) else { return };
    if checked.damage.is_empty() {
        open_and_use(files.clone(), layout);
    }

    let mut salvager = host();
    salvager.scan(layout, piece, RecoveryMode::Salvage).expect("what can be checked can be salvaged");
    let salvaged = salvager.salvaged();
    assert_sound(salvaged.clone(), layout);
    if !checked.damage.is_empty() {
        open_and_use(salvaged, layout);
    }
});

fn raw(dice: &mut Dice) -> (Files, Layout) {
    let (layout, first, size) = (script::layout(dice), dice.number() as u32, dice.pick(&[4096, 256, 64]));
    let segments = dice.0.chunks(size).zip(0..).map(|(file, index)| (first.wrapping_add(index), file.to_vec()));
    (segments.collect(), layout)
}

fn mutated(dice: &mut Dice) -> (Files, Layout) {
    let (mut files, layout) = STORES[dice.below(STORES.len())].clone();
    while !dice.0.is_empty() && !files.is_empty() {
        let id = dice.pick(&files.keys().copied().collect::<Vec<_>>());
        let file = files.entry(id).or_default();
        let at = dice.below(file.len());
        let new = match dice.below(16) {
            0..6 => vec![dice.byte()],
            6..9 => dice.bytes(16).to_vec(),
            9..12 => dice.number().to_le_bytes()[..dice.pick(&[4, 8])].to_vec(),
            12 | 13 => file.iter().skip(dice.below(file.len())).take(dice.below(200)).copied().collect(),
            14 => {
                file.truncate(at);
                continue;
            }
            _ => {
                let moved = files.remove(&id).filter(|_| dice.flag());
                files.extend(moved.map(|file| (dice.number() as u32, file)));
                continue;
            }
        };
        file[at..].iter_mut().zip(new).for_each(|(byte, new)| *byte = new);
    }
    (files, layout)
}

/// Gives each batch header and record the checksum of what it now holds.
fn repair(segment: u32, file: &mut [u8]) {
    let checksum = |offset: usize, bytes: &[u8]| {
        let place = (u64::from(segment) << 32 | offset as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (((xxh3_64(bytes) ^ place) >> 32) as u32).to_le_bytes()
    };
    let number_at = |file: &[u8], at: usize| Some(u32::from_le_bytes(*file.get(at..)?.first_chunk()?) as usize);
    for start in (0..(file.len() + 1).saturating_sub(BATCH_HEADER)).step_by(8) {
        if !file[start..].starts_with(b"LVRT") {
            continue;
        }
        let mut at = start + BATCH_HEADER;
        let sum = checksum(start, &file[start..at - 4]);
        file[at - 4..at].copy_from_slice(&sum);
        let end = file.len().min(at + number_at(file, start + RECORDS_LENGTH_AT).unwrap_or(0));
        while let Some(next) = number_at(file, at).map(|length| at + 8 + length).filter(|&next| next <= end) {
            let sum = checksum(at, &file[at + 8..next]);
            file[at + 4..at + 8].copy_from_slice(&sum);
            at = next;
        }
    }
}

fn assert_sound(files: Files, layout: Layout) {
    let report = Host::new(Options::default(), files).scan(layout, usize::MAX, RecoveryMode::Check).expect("a report");
    assert!(report.damage.is_empty() && report.torn.is_none(), "{report:?}");
}

/// A store with a definition or a message that cannot be read may be refused, on opening or later.
fn open_and_use(files: Files, layout: Layout) {
    // Segment numbers end at 2³¹, and using the store takes a few more.
    let has_numbers_left = files.range(1 << 30..u32::MAX).next().is_none();
    let mut host = Host::new(Options::default(), files);
    if host.scan(layout, usize::MAX, RecoveryMode::Open).is_none() || !has_numbers_left {
        return;
    }
    let mut scene = Scene::new(host, Some(layout), usize::MAX);
    scene.is_forged = true;
    scene.rest();
    let consumes =
        QUEUES[..3].iter().map(|&queue| encode(1, BasicConsume { queue: queue.into(), ..Default::default() }));
    let ack_all = encode(1, BasicAck { delivery_tag: 0, multiple: true });
    for command in consumes.chain([ack_all, commands::publish(&mut Dice(&[]), 1)]) {
        scene.send(0, &command);
        scene.host.now += 100.0;
        scene.rest();
        if scene.host.has_met_damage {
            return;
        }
    }
    scene.close();
    assert_sound(scene.host.files, layout);
}
