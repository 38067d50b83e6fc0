//! What the fuzz targets share.

pub mod commands;
pub mod dice;
pub mod host;
pub mod script;

/// libFuzzer's own `-malloc_limit_mb` needs a sanitizer, and so does nothing on stable Rust.
#[global_allocator]
static ALLOCATOR: cap::Cap<std::alloc::System> = cap::Cap::new(std::alloc::System, 128 << 20);
