//! The engine's calls through wasm-bindgen. Bytes cross as addresses in the module's memory, which the host reads and
//! writes in place.
//!
//! An instance holds one engine, and the calls are plain functions. A class would be a new one for each instance, and
//! each would undo the host's compiled code.

use leveret_engine::{Engine, Options};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use wasm_bindgen::prelude::*;

thread_local! {
    /// It is never dropped, since the instance goes as a whole.
    static ENGINE: RefCell<Option<ManuallyDrop<Engine>>> = const { RefCell::new(None) };
}

fn with<T>(call: impl FnOnce(&mut Engine) -> T) -> T {
    ENGINE.with_borrow_mut(|engine| call(engine.as_mut().expect("a created engine")))
}

/// Comes before any other call.
#[wasm_bindgen]
pub fn create(options: &[u8]) {
    ENGINE.set(Some(ManuallyDrop::new(Engine::new(Options::decode(options)))));
}

/// Where the host must put `length` bytes from this link before its next call. Null if there is no such link.
#[wasm_bindgen]
pub fn input(link: u32, length: usize) -> *mut u8 {
    with(|engine| engine.input(link, length).map_or(std::ptr::null_mut(), <[u8]>::as_mut_ptr))
}

/// Returns the first event.
#[wasm_bindgen]
pub fn turn(monotonic: f64, wall: f64) -> u32 {
    let before = memory_size();
    with(|engine| {
        engine.set_time(monotonic, wall);
        engine.turn();
    });
    if memory_size() > before {
        grow_ahead();
    }
    poll()
}

#[wasm_bindgen]
pub fn poll() -> u32 {
    with(|engine| engine.poll().into())
}

#[wasm_bindgen(js_name = outputLength)]
pub fn output_length(link: u32) -> usize {
    with(|engine| engine.output(link).len())
}

#[wasm_bindgen]
pub fn output(link: u32) -> *const u8 {
    with(|engine| engine.output(link).as_ptr())
}

#[wasm_bindgen(js_name = consumeOutput)]
pub fn consume_output(link: u32) {
    with(|engine| engine.consume_output(link));
}

#[wasm_bindgen]
pub fn request(monotonic: f64, wall: f64) {
    with(|engine| {
        engine.set_time(monotonic, wall);
        engine.control();
    });
}

fn memory_size() -> usize {
    #[cfg(target_arch = "wasm32")]
    return core::arch::wasm32::memory_size::<0>() << 16;
    #[cfg(not(target_arch = "wasm32"))]
    0
}

/// The allocator grows the memory 64 KiB at a time, and each step can cost the host a garbage collection. A block that
/// is taken and given back stays with the allocator, and its pages are not touched.
#[cold]
fn grow_ahead() {
    let mut block = Vec::<u8>::new();
    _ = block.try_reserve_exact(memory_size() / 8);
    std::hint::black_box(block);
}
