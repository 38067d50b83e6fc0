//! The messages in memory. Each is one allocation, which all the queues that have it share by reference count.

use super::accounts::Cost;
use super::buffer_pool::BufferPool;
use crate::events::Out;
use crate::ids::RecordId;
use crate::message::Message;
use slab::Slab;
use std::num::NonZeroU64;

/// What the allocator and the table add to a message.
const MESSAGE_OVERHEAD: u64 = 72;
/// What each reference to it adds.
const REFERENCE_OVERHEAD: u64 = 24;
/// What an entry whose message has been written takes in memory, here and in the host's index.
pub(crate) const ENTRY_OVERHEAD: u64 = 64;
/// About what storage adds to a body.
const RECORD_OVERHEAD: u64 = 96;

/// Names a message in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Handle(u32);

/// An entry's link to its message: a handle, or for a message that is only on disk the size of its body.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Body(u32);

impl Body {
    const ON_DISK: u32 = 1 << 31;
    const STORED: u32 = 1 << 30;
    /// Only beside a handle: the message has been spilled and read back.
    const SPILLED: u32 = 1 << 29;
    pub const MAX_SIZE: u32 = Self::STORED - 1;

    #[inline]
    pub(super) fn on_disk(size: u32, is_stored: bool) -> Self {
        Self(Self::ON_DISK | if is_stored { Self::STORED } else { 0 } | size.min(Self::MAX_SIZE))
    }

    #[inline]
    pub fn handle(self) -> Option<Handle> {
        (self.0 & Self::ON_DISK == 0).then_some(Handle(self.0 & (Self::SPILLED - 1)))
    }

    /// Whether the entry survives a restart.
    #[inline]
    pub fn is_stored(self) -> bool {
        self.0 & Self::STORED != 0
    }

    /// Whether the host has the message, because it is stored or has been spilled.
    #[inline]
    pub fn is_written(self) -> bool {
        self.0 >= Self::SPILLED
    }
}

/// The disk space that so many written messages take, if their bodies have this many bytes in all.
#[inline]
pub(super) fn disk_cost(count: u32, bytes: u64) -> u64 {
    bytes + u64::from(count) * RECORD_OVERHEAD
}

#[inline]
fn written_cost(body_size: u32) -> Cost {
    [ENTRY_OVERHEAD, disk_cost(1, body_size.into())]
}

struct Slot {
    bytes: Vec<u8>,
    body_size: u32,
    references: u32,
    /// Where the host has spilled it.
    spilled_at: Option<NonZeroU64>,
}

#[derive(Default)]
pub(super) struct Messages {
    slots: Slab<Slot>,
    pool: BufferPool,
    resident: u64,
    /// How many entries have their message only on disk.
    on_disk: u64,
}

impl Messages {
    /// The caller has the first reference.
    #[inline(always)]
    pub fn insert(&mut self, message: &Message) -> Handle {
        let bytes = message.encode(|size| self.pool.take(size));
        self.insert_encoded(bytes, message.envelope.content.body.len() as u32)
    }

    #[inline(always)]
    pub fn insert_encoded(&mut self, bytes: Vec<u8>, body_size: u32) -> Handle {
        self.resident += bytes.len() as u64 + MESSAGE_OVERHEAD + REFERENCE_OVERHEAD;
        Handle(self.slots.insert(Slot { bytes, body_size, references: 1, spilled_at: None }) as u32)
    }

    /// Makes a new message from one in memory, with `change` applied. The caller has its first reference.
    #[inline]
    pub fn insert_copy(&mut self, of: Handle, change: impl FnOnce(Message, &mut dyn FnMut(&Message))) -> Handle {
        let original = Message::decode(&self.slots[of.0 as usize].bytes).expect("a message that the broker encoded");
        let (mut bytes, body_size) = (Vec::new(), original.envelope.content.body.len() as u32);
        change(original, &mut |copy| bytes = copy.encode(|size| self.pool.take(size)));
        self.insert_encoded(bytes, body_size)
    }

    #[inline(always)]
    fn slot(&self, handle: Handle) -> &Slot {
        self.slots.get(handle.0 as usize).expect("a referenced message")
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Message<'_> {
        Message::decode(&self.slot(handle).bytes).expect("a message that the broker encoded")
    }

    #[inline]
    pub fn bytes(&self, handle: Handle) -> &[u8] {
        &self.slot(handle).bytes
    }

    #[inline(always)]
    pub fn body_size(&self, body: Body) -> u32 {
        body.handle().map_or(body.0 & Body::MAX_SIZE, |handle| self.slot(handle).body_size)
    }

    /// A written message is not charged for its place in the cache, since that is given up when memory is short.
    #[inline]
    pub fn cost(&self, body: Body) -> Cost {
        match body.handle() {
            Some(handle) => self.cost_of(handle, body.is_written()),
            None => written_cost(body.0 & Body::MAX_SIZE),
        }
    }

    #[inline]
    pub fn cost_of(&self, handle: Handle, is_written: bool) -> Cost {
        if is_written { written_cost(self.slot(handle).body_size) } else { [self.memory_of(handle), 0] }
    }

    #[inline]
    pub fn memory_of(&self, handle: Handle) -> u64 {
        self.slot(handle).bytes.len() as u64 + MESSAGE_OVERHEAD + REFERENCE_OVERHEAD
    }

    /// Has the host keep the message for this entry. False if it had the bytes already.
    pub fn spill(&mut self, handle: Handle, id: RecordId, out: Out) -> bool {
        let Slot { bytes, spilled_at, .. } = &mut self.slots[handle.0 as usize];
        let earlier = *spilled_at;
        *spilled_at = out.spill(id, bytes, earlier);
        *spilled_at != earlier
    }

    /// Adds a reference.
    #[inline]
    pub fn retain(&mut self, handle: Handle, is_stored: bool) -> Body {
        self.slots[handle.0 as usize].references += 1;
        self.resident += REFERENCE_OVERHEAD;
        Body(handle.0 | if is_stored { Body::STORED } else { 0 })
    }

    #[inline]
    pub fn on_disk(&mut self, body_size: u32, is_stored: bool) -> Body {
        self.on_disk += 1;
        Body::on_disk(body_size, is_stored)
    }

    /// The entry takes over the reference of whoever inserted the message.
    pub fn attach(&mut self, body: Body, handle: Handle) -> Body {
        self.on_disk -= 1;
        Body(handle.0 | if body.is_stored() { Body::STORED } else { Body::SPILLED })
    }

    pub fn unload(&mut self, body: Body) -> Body {
        let size = self.body_size(body);
        self.release_body(body);
        self.on_disk(size, body.is_stored())
    }

    #[inline]
    pub fn release_body(&mut self, body: Body) {
        match body.handle() {
            Some(handle) => self.release(handle),
            None => self.on_disk -= 1,
        }
    }

    #[inline]
    pub fn release(&mut self, handle: Handle) {
        let slot = &mut self.slots[handle.0 as usize];
        slot.references -= 1;
        self.resident -= REFERENCE_OVERHEAD;
        if slot.references == 0 {
            let bytes = self.slots.remove(handle.0 as usize).bytes;
            self.resident -= bytes.len() as u64 + MESSAGE_OVERHEAD;
            self.pool.give(bytes);
            // A slab never shrinks by itself, and a drained backlog should give its memory back.
            if self.slots.is_empty() && self.slots.capacity() > 1 << 16 {
                self.slots = Slab::new();
            }
        }
    }

    /// How many entries are in memory without their message.
    #[inline]
    pub fn on_disk_count(&self) -> u64 {
        self.on_disk
    }

    #[inline]
    pub fn memory(&self) -> u64 {
        self.resident + self.on_disk * ENTRY_OVERHEAD
    }

    pub fn reference_counts(&self) -> impl Iterator<Item = (Handle, u32)> {
        self.slots.iter().map(|(index, slot)| (Handle(index as u32), slot.references))
    }
}
