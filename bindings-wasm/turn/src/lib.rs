//! The message path of the wasm module, compiled for speed while the core and the engine are compiled for size.
//!
//! Stable Rust has one level of optimisation for each crate, but it compiles an `#[inline]` function with the crate that
//! calls it. So this crate's level applies to whatever [`turn`] reaches through an unbroken chain of `#[inline]`
//! functions. Mark a function that runs for every message, and leave a rare one unmarked so that it stays small.

use leveret_engine::Engine;

/// As [`Engine::turn`].
// Inlined, it would be compiled with its caller, for size.
#[inline(never)]
pub fn turn(engine: &mut Engine) {
    engine.turn();
}
