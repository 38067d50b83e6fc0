#![doc = include_str!("../README.md")]

pub mod definitions;
mod effects;
mod engine;
mod error;
mod event;
mod journal;
mod links;
mod options;
mod protocol;
mod replays;
mod reports;
mod request;
mod storage;

pub use engine::Engine;
pub use error::{ErrorClass, RequestError};
pub use event::{Event, LinkId, Status};
pub use journal::{Extent, Flaw, Layout, Operation, Plan, RecoveryMode, SegmentInfo, StoreReport};
pub use links::{Credentials, Remote};
pub use options::{HostOptions, Limits, Options, UncheckedOption};
pub use protocol::TICK;
pub use reports::types::*;
pub use request::{AdminRequest, Moment, Request, Response, StorageRequest};
pub use storage::STORAGE;
