//! The engine's calls through napi. A panic becomes a JavaScript error rather than the end of the process.

use napi::bindgen_prelude::{BufferSlice, Unknown};
use napi::{Env, Error, Result};
use napi_derive::napi;

#[napi]
pub struct Engine(Option<leveret_engine::Engine>);

#[napi]
impl Engine {
    #[napi(constructor, catch_unwind)]
    pub fn new(env: &Env, options: Unknown) -> Result<Self> {
        Ok(Self(Some(leveret_engine::Engine::new(env.from_js_value(options)?))))
    }

    #[napi(catch_unwind)]
    pub fn write(&mut self, link: u32, bytes: &[u8], length: u32) -> Result<()> {
        let room = self.engine()?.input(link, length as usize).ok_or_else(|| Error::from_reason("no such link"))?;
        room.copy_from_slice(&bytes[..length as usize]);
        Ok(())
    }

    /// Returns the first event.
    #[napi(catch_unwind)]
    pub fn turn(&mut self, monotonic: f64, wall: f64) -> Result<u32> {
        self.at(monotonic, wall)?.turn();
        self.poll()
    }

    #[napi(catch_unwind)]
    pub fn poll(&mut self) -> Result<u32> {
        Ok(self.engine()?.poll().into())
    }

    #[napi(catch_unwind)]
    pub fn output_length(&mut self, link: u32) -> Result<u32> {
        Ok(self.engine()?.output(link).len() as u32)
    }

    #[napi(catch_unwind)]
    pub fn read(&mut self, link: u32, mut into: BufferSlice, offset: u32) -> Result<()> {
        let engine = self.engine()?;
        let output = engine.output(link);
        into[offset as usize..][..output.len()].copy_from_slice(output);
        engine.consume_output(link);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn request<'env>(
        &mut self,
        env: &'env Env,
        request: Unknown,
        monotonic: f64,
        wall: f64,
    ) -> Result<Unknown<'env>> {
        env.to_js_value(
            &self
                .at(monotonic, wall)?
                .request(env.from_js_value(request)?)
                .map_err(|error| Error::from_reason(error.to_string()))?,
        )
    }

    /// Gives the memory back now. The garbage collector cannot see how much there is.
    #[napi(catch_unwind)]
    pub fn free(&mut self) {
        self.0 = None;
    }

    fn at(&mut self, monotonic: f64, wall: f64) -> Result<&mut leveret_engine::Engine> {
        self.engine()?.set_time(monotonic, wall);
        self.engine()
    }

    fn engine(&mut self) -> Result<&mut leveret_engine::Engine> {
        self.0.as_mut().ok_or_else(|| Error::from_reason("the engine has been freed"))
    }
}
