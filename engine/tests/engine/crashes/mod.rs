//! Random workloads on a simulated disk, with a power cut at every write.
//!
//! `SEEDS` says how many to run, `FIRST_SEED` where to start and `THREADS` on how many cores. The long run is
//! `SEEDS=100000 THREADS=2 cargo test --release -p leveret-engine --test engine no_crash -- --nocapture`.

mod bytes;
mod clients;
mod commit;
mod damage;
mod disk;
mod failure;
mod format_1;
mod image;
mod model;
mod simulator;
mod topology;

use simulator::{Planted, Simulator, Tally};
use std::panic::catch_unwind;
use topology::{FIRST_HUGE, Queue};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// What happened, or else what went wrong.
fn simulate(seed: u64, planted: Option<Planted>) -> Result<Tally, String> {
    let run = || {
        let mut simulator = Simulator::new(seed, planted);
        simulator.run();
        simulator.tally
    };
    catch_unwind(run)
        .map_err(|panic| format!("seed {seed}: {}", panic.downcast_ref::<String>().map_or("", |text| text)))
}

fn add(mut sum: Tally, more: Tally) -> Tally {
    more.into_iter().for_each(|(what, count)| *sum.entry(what).or_default() += count);
    sum
}

#[test]
fn no_crash_breaks_a_promise() {
    let (first, count, threads) = (setting("FIRST_SEED", 0), setting("SEEDS", 400), setting("THREADS", 1));
    let share = |thread| {
        let seeds = (first + thread..first + count).step_by(threads as usize);
        seeds.map(|seed| simulate(seed, None).unwrap_or_else(|fault| panic!("{fault}"))).fold(Tally::new(), add)
    };
    let tally = std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || share(thread))).collect();
        running.into_iter().map(|thread| thread.join().expect("every seed passes")).fold(Tally::new(), add)
    });
    println!("{count} seeds: {tally:#?}");
    for what in [
        "reads",
        "segments removed",
        "torn tails cut",
        "backups checked",
        "rests checked",
        "IO errors",
        "commands that waited",
        "checkpoints",
        "page parts",
        "pages read back",
        "messages spilled",
        "migrations",
        "salvages checked",
    ] {
        assert!(count < 100 || tally.contains_key(what), "the workloads have no {what}");
    }
}

fn is_caught(planted: Planted, symptom: &str) -> bool {
    (0..200).any(|seed| simulate(seed, Some(planted)).is_err_and(|fault| fault.contains(symptom)))
}

#[test]
fn a_confirm_before_the_sync_is_caught() {
    assert!(is_caught(Planted::ConfirmBeforeSync, "lost: "));
}

#[test]
fn a_removal_before_the_copy_is_durable_is_caught() {
    assert!(is_caught(Planted::RemovalBeforeCopy, "the segment is missing"));
}

#[test]
fn a_rewrite_with_no_spare_copy_is_caught() {
    assert!(is_caught(Planted::LostSpare, "lost: "));
}

/// A killed opening leaves writes that a power cut during a later one can still garble.
#[test]
fn a_garbled_rewrite_of_the_last_batch_loses_nothing() {
    for seed in 0..400 {
        println!("seed {seed}");
        let mut simulator = Simulator::new(seed, None);
        simulator.open();
        simulator.with_clients(|clients, scene| clients.publish(scene, Some(Queue::Plain), true));
        simulator.step();
        simulator.rest();
        simulator.crash();
        (0..8).for_each(|_| simulator.crash_while_opening());
        simulator.open();
        assert!(!simulator.disk.durable.contains_key(&disk::SPARE));
    }
}

#[test]
fn an_old_unacked_message_does_not_pin_the_disk() {
    for seed in 0..4 {
        let mut simulator = Simulator::new(seed, None);
        simulator.open();
        simulator.rest();
        simulator.with_clients(|clients, scene| clients.toggle_consumer(scene, Queue::Plain, true));
        simulator.step();
        for _ in 0..100 {
            simulator
                .with_clients(|clients, scene| (0..5).for_each(|_| clients.publish(scene, Some(Queue::Plain), true)));
            simulator.step();
            simulator.rest();
        }
        assert!(simulator.tally["segments removed"] > 30, "seed {seed}");
    }
}

#[test]
fn compaction_copies_what_takes_several_reads() {
    let mut simulator = Simulator::new(1, None);
    simulator.layout.segment_size = 3 << 20;
    simulator.open();
    simulator.rest();
    simulator.with_clients(|clients, scene| {
        *scene.last_serial = FIRST_HUGE;
        clients.toggle_consumer(scene, Queue::Plain, true);
    });
    for index in 0..24 {
        simulator.step();
        let queue = if [1, 6, 9, 14].contains(&index) { Queue::Ranked } else { Queue::Plain };
        simulator.with_clients(|clients, scene| clients.publish(scene, Some(queue), true));
        simulator.step();
        simulator.rest();
    }
    assert!(!simulator.disk.durable.contains_key(&2));
}
