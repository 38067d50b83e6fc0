//! Reads records back, joining neighbours into one read.

use super::format::{Framed, Place, Position, Record};
use super::operation::Operation;
use super::writer::Writer;
use leveret_core::RecordId;
use slab::Slab;
use std::collections::VecDeque;

/// Reading over a gap of this size is cheaper than another read.
const LONGEST_GAP: u32 = 16 << 10;
const LONGEST_READ: u32 = 1 << 20;
/// Each read that is under way takes a buffer in the host, and may take a file descriptor.
const MOST_READS: usize = 8;

/// Who a message is read for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reader {
    Broker,
    Listing,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Message {
        id: RecordId,
        body_size: u32,
        reader: Reader,
    },
    /// For the reading of a page that has this key.
    PagePart(usize),
    /// For the cleaner.
    Copy,
}

#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub place: Place,
    pub purpose: Purpose,
}

pub(super) struct Read {
    at: Position,
    pub length: u32,
    pub wanted: Vec<Wanted>,
}

impl Read {
    /// The record at one of its places, unless that is damaged.
    pub fn record<'a>(&self, place: Place, bytes: &'a [u8]) -> Option<Record<'a>> {
        let framed = Framed::at_start_of(bytes.get(place.at.offset.checked_sub(self.at.offset)? as usize..)?)?;
        framed.is_intact(place.at).then(|| framed.parse())?
    }
}

#[derive(Default)]
pub(super) struct Reads {
    wanted: Vec<Wanted>,
    /// Wanted, but in a batch after this one, which was the last durable one.
    unwritten: (Vec<Wanted>, u64),
    /// Wanted from a place that no segment has.
    impossible: Vec<Wanted>,
    /// For each request of some reads, those that have not started. They take turns, so that a queue which needs one
    /// message does not wait for all that another reads ahead.
    planned: VecDeque<VecDeque<Read>>,
    started: Slab<Read>,
}

impl Reads {
    #[inline]
    pub fn want(&mut self, place: Place, purpose: Purpose) {
        self.wanted.push(Wanted { place, purpose });
    }

    pub fn uses(&self, segment: u32) -> bool {
        let mut all = self.started.iter().map(|(_, read)| read).chain(self.planned.iter().flatten());
        all.any(|read| read.at.segment == segment)
    }

    pub fn start(&mut self, writer: &mut Writer, operations: &mut VecDeque<Operation>) {
        if self.unwritten.1 != writer.log.durable() {
            self.wanted.append(&mut self.unwritten.0);
            self.unwritten.1 = writer.log.durable();
        }
        if !self.wanted.is_empty() {
            self.plan(writer);
        }
        while self.started.len() < MOST_READS
            && let Some(mut reads) = self.planned.pop_front()
        {
            if let Some(read @ Read { at: Position { segment, offset }, length, .. }) = reads.pop_front() {
                operations.push_back(Operation::Read {
                    ticket: self.started.insert(read) as u32,
                    segment,
                    offset,
                    length,
                });
            }
            if !reads.is_empty() {
                self.planned.push_back(reads);
            }
        }
    }

    fn plan(&mut self, writer: &mut Writer) {
        let [mut parts, mut messages, mut copies] = [const { Vec::new() }; 3];
        for wanted @ Wanted { place, purpose } in std::mem::take(&mut self.wanted) {
            let is_unsealed = (writer.log.batch.start..writer.log.batch.end()).contains(&place.at);
            if is_unsealed {
                writer.due = 0;
            }
            let list = match purpose {
                _ if is_unsealed => &mut self.unwritten.0,
                _ if !writer.catalog.segments.contains(place) => &mut self.impossible,
                _ if place.at >= writer.log.durable_end() => &mut self.unwritten.0,
                Purpose::PagePart(_) => &mut parts,
                Purpose::Message { .. } => &mut messages,
                Purpose::Copy => &mut copies,
            };
            list.push(wanted);
        }
        // What the cleaner wants lies far apart, and one read for each record would not keep up with a busy writer.
        for (list, gap) in [(parts, LONGEST_GAP), (messages, LONGEST_GAP), (copies, 16 * LONGEST_GAP)] {
            self.planned.extend((!list.is_empty()).then(|| join(list, gap)));
        }
    }

    /// A read that the host has done.
    pub fn finish(&mut self, ticket: u32) -> Option<Read> {
        self.started.try_remove(ticket as usize)
    }

    /// A read that brings no bytes.
    pub fn take_impossible(&mut self) -> Option<Read> {
        let wanted = std::mem::take(&mut self.impossible);
        (!wanted.is_empty()).then(|| Read { at: Position::default(), length: 0, wanted })
    }
}

fn join(mut list: Vec<Wanted>, longest_gap: u32) -> VecDeque<Read> {
    list.sort_unstable_by_key(|wanted| wanted.place.at);
    let mut reads = VecDeque::<Read>::new();
    for wanted @ Wanted { place: Place { at, size }, .. } in list {
        match reads.back_mut() {
            Some(read)
                if read.at.segment == at.segment
                    && at.offset - read.at.offset <= read.length + longest_gap
                    && at.offset - read.at.offset + size <= LONGEST_READ.max(read.length) =>
            {
                read.length = read.length.max(at.offset - read.at.offset + size);
                read.wanted.push(wanted);
            }
            _ => reads.push_back(Read { at, length: size, wanted: vec![wanted] }),
        }
    }
    reads
}
