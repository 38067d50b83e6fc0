//! The compact map and sort against the standard library's.

use crate::sim::for_each_seed;
use leveret_core::sorted::{SortedMap, sort_by_key};
use std::collections::BTreeMap;

#[test]
fn the_map_agrees_with_a_btree() {
    for_each_seed(30, |mut rng| {
        let (mut ours, mut theirs) = (SortedMap::default(), BTreeMap::new());
        let keys = rng.u32(1..2000);
        for step in 0..6000 {
            let key = rng.u32(0..keys);
            // It grows to many chunks, then shrinks until they empty.
            match rng.u32(0..4) + step / 1500 {
                0 | 1 => assert_eq!(ours.insert(key, step), theirs.insert(key, step)),
                2 => assert_eq!(ours.get_or_insert_with(key, || step), theirs.entry(key).or_insert(step)),
                _ => assert_eq!(ours.remove(&key), theirs.remove(&key)),
            }
            assert_eq!((ours.get(&(key + 1)), ours.len()), (theirs.get(&(key + 1)), theirs.len()));
            if step % 500 == 499 {
                assert!(ours.iter_from(&key).eq(theirs.range(key..)));
                ours.retain(|other| other.abs_diff(key) > 100);
                theirs.retain(|other, _| other.abs_diff(key) > 100);
                assert!(ours.iter().eq(&theirs));
            }
        }
    });
}

#[test]
fn the_sort_is_stable() {
    for_each_seed(200, |mut rng| {
        let mut ours: Vec<_> = (0..rng.usize(0..200)).map(|index| (rng.u8(0..20), index)).collect();
        let mut theirs = ours.clone();
        sort_by_key(&mut ours, |item| item.0);
        theirs.sort_by_key(|item| item.0);
        assert_eq!(ours, theirs);
    });
}
