//! The journal: one log of checksummed batches, cut into segments. `docs/journal-format.md` has the design.
//!
//! One batch is written at a time, and whatever happens meanwhile joins the next, so one sync covers many messages. That
//! is also what tells a tear from damage: any later batch proves that the one before it had been synced.

mod batch;
mod catalog;
mod checkpoint;
mod cleaner;
mod definition;
mod entry;
mod format;
mod index;
mod log;
mod marker;
mod migration;
mod opening;
mod operation;
mod page;
mod page_reads;
mod probe;
mod reads;
mod recovery;
mod removals;
mod replay;
mod rows;
mod running;
mod salvage;
mod scan;
mod segments;
mod spare;
mod writer;

pub use operation::{Extent, Layout, Operation, SegmentInfo};
pub(crate) use reads::Reader;
pub(crate) use recovery::Recovery;
pub use recovery::{Plan, RecoveryMode};
pub(crate) use running::{Journal, Recipient};
pub use scan::{Flaw, StoreReport};
