//! The engine's calls through wasm-bindgen. Bytes cross as addresses in the module's memory, which the host reads and
//! writes in place.

use js_sys::WebAssembly::Memory;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Engine(leveret_engine::Engine);

#[wasm_bindgen]
impl Engine {
    #[wasm_bindgen(constructor)]
    pub fn new(options: JsValue) -> Result<Self, JsValue> {
        Ok(Self(leveret_engine::Engine::new(serde_wasm_bindgen::from_value(options)?)))
    }

    pub fn memory(&self) -> Memory {
        wasm_bindgen::memory().unchecked_into()
    }

    /// Where the host must put `length` bytes from this link before its next call. Null if there is no such link.
    pub fn input(&mut self, link: u32, length: usize) -> *mut u8 {
        self.0.input(link, length).map_or(std::ptr::null_mut(), <[u8]>::as_mut_ptr)
    }

    /// Returns the first event.
    pub fn turn(&mut self, monotonic: f64, wall: f64) -> u32 {
        self.0.set_time(monotonic, wall);
        self.0.turn();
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

    pub fn request(&mut self, request: JsValue, monotonic: f64, wall: f64) -> Result<JsValue, JsValue> {
        self.0.set_time(monotonic, wall);
        let response = self.0.answer(serde_wasm_bindgen::from_value(request)?);
        Ok(serde_wasm_bindgen::to_value(&response)?)
    }
}
