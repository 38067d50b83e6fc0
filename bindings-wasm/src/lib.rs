//! The engine's calls through wasm-bindgen. Bytes cross as addresses in the module's memory, which the host reads and
//! writes in place.

use std::mem::ManuallyDrop;
use wasm_bindgen::prelude::*;

/// It is never dropped: each has an instance of its own, which goes as a whole.
#[wasm_bindgen]
pub struct Engine(ManuallyDrop<leveret_engine::Engine>);

#[wasm_bindgen]
impl Engine {
    #[wasm_bindgen(constructor)]
    pub fn new(options: &[u8]) -> Self {
        Self(ManuallyDrop::new(leveret_engine::Engine::new(leveret_engine::Options::decode(options))))
    }

    /// Where the host must put `length` bytes from this link before its next call. Null if there is no such link.
    pub fn input(&mut self, link: u32, length: usize) -> *mut u8 {
        self.0.input(link, length).map_or(std::ptr::null_mut(), <[u8]>::as_mut_ptr)
    }

    /// Returns the first event.
    pub fn turn(&mut self, monotonic: f64, wall: f64) -> u32 {
        self.0.set_time(monotonic, wall);
        let before = memory_size();
        self.0.turn();
        if memory_size() > before {
            grow_ahead();
        }
        self.poll()
    }

    pub fn poll(&mut self) -> u32 {
        self.0.poll().into()
    }

    #[wasm_bindgen(js_name = outputLength)]
    pub fn output_length(&self, link: u32) -> usize {
        self.0.output(link).len()
    }

    pub fn output(&self, link: u32) -> *const u8 {
        self.0.output(link).as_ptr()
    }

    #[wasm_bindgen(js_name = consumeOutput)]
    pub fn consume_output(&mut self, link: u32) {
        self.0.consume_output(link);
    }

    pub fn request(&mut self, monotonic: f64, wall: f64) {
        self.0.set_time(monotonic, wall);
        self.0.control();
    }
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
