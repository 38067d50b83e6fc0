//! Pacing changes when something happens, and never what happens.
//!
//! Random commands run on a broker with no limits, whose timers fire at their deadlines. They then run on one with the
//! least fuel, no cache and slow storage, whose clock jumps, and whose disk or memory may be short. Both must end alike.

mod run;
mod script;

use crate::support::for_each_seed;
use run::{Run, Shortage};
use script::{Script, Step};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[test]
fn the_least_fuel_the_least_cache_and_slow_storage_reach_the_same_state_as_no_limits() {
    let mut reached = BTreeSet::new();
    for_each_seed(600, |mut rng| {
        let shortage = [None, None, Some(Shortage::Disk), Some(Shortage::Memory)][rng.usize(..4)];
        let steps = Script::new(rng.fork(), shortage.is_some()).play(&mut Run::unlimited(), 120);
        let pace = rng.fork();
        let check = |steps: &[Step]| {
            let mut runs = [Run::paced(pace.clone(), shortage), Run::unlimited()];
            runs.iter_mut().for_each(|run| steps.iter().for_each(|step| run.take(step)));
            let [paced, unlimited] = runs.each_mut().map(Run::final_state);
            assert_eq!(paced, unlimited, "with a shortage of {shortage:?}");
            std::mem::take(&mut runs[0].reached)
        };
        let Ok(mut events) = catch_unwind(AssertUnwindSafe(|| check(&steps))) else {
            let fails = |&length: &usize| catch_unwind(AssertUnwindSafe(|| check(&steps[..length]))).is_err();
            let shortest = (1..steps.len()).find(fails).unwrap_or(steps.len());
            steps[..shortest].iter().for_each(|step| println!("{step:?}"));
            panic!("the steps above fail");
        };
        reached.append(&mut events);
    });
    for event in ["command waited", "read", "page", "awaited disk", "awaited memory", "long settlement"] {
        assert!(reached.contains(event), "no run came to '{event}'");
    }
}
