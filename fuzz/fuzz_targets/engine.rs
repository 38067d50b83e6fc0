//! The engine answers any script with valid frames, the same however the input is split, and leaves a sound journal.
#![no_main]

use leveret_codec::BStr;
use leveret_engine::RecoveryMode;
use leveret_engine::{AdminRequest, Options, Request};
use leveret_fuzz::commands::VHOST;
use leveret_fuzz::dice::Dice;
use leveret_fuzz::host::Host;
use leveret_fuzz::script::{self, Scene};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&split, script)) = bytes.split_first() else { return };
    let whole = play(script, usize::MAX);
    if split < 64 {
        let pieces = play(script, usize::from(split) + 1);
        assert_eq!(BStr::new(&whole.transcript), BStr::new(&pieces.transcript), "split input gives other output");
    }
    check_ending(whole);
});

fn play(script: &[u8], piece: usize) -> Scene {
    let dice = &mut Dice(script);
    let layout = dice.flag().then(|| script::layout(dice));
    let mut scene = Scene::start(dice, layout, piece);
    scene.play(dice);
    assert!(!scene.host.has_met_damage, "the engine refuses what it wrote");
    scene
}

fn check_ending(mut scene: Scene) {
    let Some(layout) = scene.layout else { return check_nothing_leaks(scene) };
    let running = scene.host.files.clone();
    scene.close();
    for (files, is_closed) in [(running, false), (scene.host.files, true)] {
        let mut host = Host::new(Options::default(), files);
        let report = host.scan(layout, usize::MAX, RecoveryMode::Open).expect("the journal opens");
        assert!(report.damage.is_empty() && report.torn.is_none(), "{report:?}");
        assert_eq!(report.was_clean, is_closed);
        host.sync();
    }
}

fn check_nothing_leaks(mut scene: Scene) {
    (0..3).for_each(|client| scene.hang_up(client));
    scene.rest();
    let host = &mut scene.host;
    host.engine.request(Request::Admin(AdminRequest::DeleteVhost { name: VHOST.into() })).expect("a deletion");
    host.settle();
    assert_eq!(host.engine.status().memory_used, 0, "a message outlives every queue and client");
}
