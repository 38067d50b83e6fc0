//! The engine's calls through napi. A panic becomes a JavaScript error rather than the end of the process.
//!
//! They are functions of a handle because napi's checks on each call of a method cost more than a short turn does.

#[cfg(unix)]
pub mod files;

use napi::bindgen_prelude::BufferSlice;
use napi::{Error, Result};
use napi_derive::napi;
use slab::Slab;
use std::cell::RefCell;

thread_local! {
    static ENGINES: RefCell<Slab<leveret_engine::Engine>> = const { RefCell::new(Slab::new()) };
}

fn with<T>(handle: u32, call: impl FnOnce(&mut leveret_engine::Engine) -> T) -> Result<T> {
    ENGINES.with_borrow_mut(|engines| engines.get_mut(handle as usize).map(call)).ok_or_else(|| error("no such engine"))
}

fn error(reason: impl ToString) -> Error {
    Error::from_reason(reason.to_string())
}

/// Owns an engine, so that the garbage collector frees one that was never closed.
#[napi]
pub struct Engine(Option<u32>);

#[napi]
impl Engine {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: BufferSlice) -> Self {
        let engine = leveret_engine::Engine::new(leveret_engine::Options::decode(&options));
        Self(Some(ENGINES.with_borrow_mut(|engines| engines.insert(engine)) as u32))
    }

    #[napi(getter)]
    pub fn handle(&self) -> Option<u32> {
        self.0
    }

    /// Gives the memory back now. The garbage collector cannot see how much there is.
    #[napi(catch_unwind)]
    pub fn free(&mut self) {
        if let Some(handle) = self.0.take() {
            // When the thread ends, the engines may be gone before their owners.
            _ = ENGINES.try_with(|engines| engines.borrow_mut().remove(handle as usize));
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.free();
    }
}

#[napi(catch_unwind)]
pub fn write(handle: u32, link: u32, bytes: BufferSlice, length: u32) -> Result<()> {
    let bytes = &bytes[..length as usize];
    with(handle, |engine| engine.input(link, bytes.len()).map(|room| room.copy_from_slice(bytes)))?
        .ok_or_else(|| error("no such link"))
}

/// Returns the first event.
#[napi(catch_unwind)]
pub fn turn(handle: u32, monotonic: f64, wall: f64) -> Result<u32> {
    with(handle, |engine| {
        engine.set_time(monotonic, wall);
        engine.turn();
        engine.poll().into()
    })
}

#[napi(catch_unwind)]
pub fn poll(handle: u32) -> Result<u32> {
    with(handle, |engine| engine.poll().into())
}

/// Returns the length of the link's output, and moves it into `into` if it fits.
#[napi(catch_unwind)]
pub fn read(handle: u32, link: u32, mut into: BufferSlice, offset: u32) -> Result<u32> {
    with(handle, |engine| {
        let output = engine.output(link);
        let length = output.len();
        if let Some(room) = into.get_mut(offset as usize..offset as usize + length) {
            room.copy_from_slice(output);
            engine.consume_output(link);
        }
        length as u32
    })
}

#[napi(catch_unwind)]
pub fn request(handle: u32, monotonic: f64, wall: f64) -> Result<()> {
    with(handle, |engine| {
        engine.set_time(monotonic, wall);
        engine.control();
    })
}
