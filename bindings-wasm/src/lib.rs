//! The engine's calls through wasm-bindgen. Bytes cross as addresses in the module's memory, which the host reads and
//! writes in place.
//!
//! An instance holds one engine, and the calls are plain functions. A class would be a new one for each instance, and
//! each would undo the host's compiled code.

use leveret_engine::{Engine, ErrorClass, HostOptions, RequestError};
use serde::Serialize;
use serde_wasm_bindgen::Serializer;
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

/// An error that has a `code`.
fn to_js(error: RequestError) -> JsValue {
    let message = error.to_string();
    let thrown: JsValue = match error.class() {
        ErrorClass::Error => js_sys::Error::new(&message).into(),
        ErrorClass::TypeError => js_sys::TypeError::new(&message).into(),
        ErrorClass::RangeError => js_sys::RangeError::new(&message).into(),
    };
    _ = js_sys::Reflect::set(&thrown, &"code".into(), &error.code().into());
    thrown
}

fn from_js<T: serde::de::DeserializeOwned>(value: JsValue) -> Result<T, JsValue> {
    serde_wasm_bindgen::from_value(value).map_err(|error| to_js(RequestError::Unreadable(error.to_string())))
}

/// Comes before any other call.
#[wasm_bindgen]
pub fn create(options: JsValue) -> Result<(), JsValue> {
    // A panic would otherwise be a bare trap. Thrown from here it has its message and its place in the source.
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
    let options = from_js::<HostOptions>(options)?.try_into().map_err(to_js)?;
    ENGINE.set(Some(ManuallyDrop::new(Engine::new(options))));
    Ok(())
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
        leveret_wasm_turn::turn(engine);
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
pub fn status(into: &mut [f64]) {
    into.copy_from_slice(&<[f64; 5]>::from(with(|engine| engine.status())));
}

/// False if there is none.
#[wasm_bindgen(js_name = nextOperation)]
pub fn next_operation(into: &mut [u32]) -> bool {
    with(Engine::next_operation).map(|operation| into.copy_from_slice(&<[u32; 5]>::from(operation))).is_some()
}

#[wasm_bindgen(js_name = finishOperation)]
pub fn finish_operation(operation: &[u32]) -> Result<f64, JsValue> {
    let operation = <[u32; 5]>::try_from(operation).expect("the five numbers of an operation").into();
    with(|engine| engine.finish_operation(operation)).map(|batch| batch as f64).map_err(to_js)
}

#[wasm_bindgen]
pub fn request(monotonic: f64, wall: f64, request: JsValue) -> Result<JsValue, JsValue> {
    let request = from_js(request)?;
    let response = with(|engine| {
        engine.set_time(monotonic, wall);
        engine.request(request)
    });
    Ok(response.map_err(to_js)?.serialize(&Serializer::new().serialize_maps_as_objects(true))?)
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
