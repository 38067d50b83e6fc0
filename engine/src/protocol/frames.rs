//! Reads a link's frames and hands their commands to the broker.
//!
//! The broker reports its own refusals as effects, so only faults of the protocol are errors here.

use super::Protocol;
use crate::event::LinkId;
use crate::links::{Assembly, Phase, Stop};
use leveret_codec::frame::{MIN_FRAME_MAX, Payload};
use leveret_codec::method::{BasicAck, BasicPublish, ChannelCloseOk, ChannelOpenOk};
use leveret_codec::{Content, Frame, Method};
use leveret_core::{ChannelId, ConnectionId, Error, Progress, refusal};

/// How much output one link's input may cause in one turn. It keeps turns short and their bytes in the cache.
const OUTPUT_SHARE: u64 = 96 << 10;

/// How many consecutive acks go to the broker at once. What they make room for should fit in one call's work.
const LONGEST_ACK_RUN: u64 = 64;

impl Protocol<'_> {
    /// Reads a share of the input of each link that has some.
    #[inline]
    pub fn read_links(&mut self) {
        for _ in 0..self.out.links.readable_count() {
            let Some((id, inbox)) = self.out.links.begin_reading() else { break };
            let mut input = inbox.unread();
            let (stop, left) = (self.read(id, &mut input), input.len());
            self.out.links.end_reading(id, inbox, left, stop);
        }
    }

    #[inline]
    fn read(&mut self, id: LinkId, input: &mut &[u8]) -> Stop {
        let share_ends = self.out.links.produced() + OUTPUT_SHARE;
        while !input.is_empty() {
            if self.out.links.produced() >= share_ends || !self.out.storage.report_room(self.broker) {
                return Stop::ShareUsed;
            }
            let mut rest = *input;
            match self.read_common(id, &mut rest).or_else(|| self.read_next(id, &mut rest)) {
                Some(Progress::Done) => *input = rest,
                Some(Progress::Later) if self.out.links[id].may_retry() => return Stop::ShareUsed,
                Some(Progress::Later) => return Stop::Stalled,
                None => break,
            }
        }
        Stop::CaughtUp
    }

    /// A blocked client on a network is stopped by not reading past a publish that adds to the shortage. One that also
    /// consumes must be read for its acks, so it is left to heed `connection.blocked`. So is one whose open transaction
    /// takes the memory.
    #[cold]
    fn must_stall(&mut self, id: LinkId, channel: ChannelId, publish: BasicPublish, properties: &[u8]) -> bool {
        let link = &self.out.links[id];
        let (Phase::Running(connection), Some(_), false) = (link.client.phase, &link.client.remote, link.has_hung_up())
        else {
            return false;
        };
        self.broker.channels(connection).all(|channel| channel.consumers + channel.unacked == 0)
            && !self.broker.must_reach_commit(connection)
            && self.broker.adds_to_block(self.now, channel, publish, properties, &mut self.out)
    }

    /// Reads an ack, or a publish whose frames are all here. That is nearly all that clients send.
    #[inline(always)]
    fn read_common(&mut self, id: LinkId, input: &mut &[u8]) -> Option<Progress> {
        let (link, mut rest) = (&mut self.out.links[id], *input);
        let frame_max = link.client.frame_max;
        let Frame { channel: number, payload: Payload::Method(payload) } = Frame::take(&mut rest, frame_max).ok()??
        else {
            return None;
        };
        let channel = link.idle_channel(number)?;
        let result = if let Some(ack) = BasicAck::decode(payload).filter(|ack| !ack.multiple) {
            let mut tags = ack.delivery_tag..ack.delivery_tag.checked_add(1)?;
            while tags.end < u64::MAX
                && tags.end - tags.start < LONGEST_ACK_RUN
                && take_ack(&mut rest, number, tags.end)
            {
                tags.end += 1;
            }
            self.broker.ack_each(self.now, channel, tags, &mut self.out)
        } else {
            let (publish, content) = (BasicPublish::decode(payload)?, take_content(&mut rest, number, frame_max)?);
            if link.is_blocked() && self.must_stall(id, channel, publish, content.properties) {
                return Some(Progress::Later);
            }
            self.broker.try_publish(self.now, channel, publish, content, &mut self.out)
        };
        *input = rest;
        Some(result.unwrap_or(Progress::Done))
    }

    /// Reads any one frame. `None` if the input holds no whole one.
    #[inline]
    fn read_next(&mut self, id: LinkId, input: &mut &[u8]) -> Option<Progress> {
        let link = &mut self.out.links[id];
        match link.client.phase {
            Phase::Ended => *input = &[],
            Phase::AwaitingHeader => {
                let (header, rest) = input.split_first_chunk()?;
                *input = rest;
                self.greet(id, header);
            }
            _ => match Frame::take(input, link.client.frame_max).transpose()? {
                Ok(frame) => {
                    let mut cause = (0, 0);
                    match self.on_frame(id, frame, &mut cause) {
                        Ok(progress) => return Some(progress),
                        Err(error) => self.refuse(id, &error, cause),
                    }
                }
                // Where the next frame starts is unknown, so not even the answer to the broker's close could be read.
                Err(error) => {
                    self.refuse(id, &refusal!(FrameError, "{error}"), (0, 0));
                    self.out.links.end(id);
                }
            },
        }
        Some(Progress::Done)
    }

    #[inline]
    fn on_frame(&mut self, id: LinkId, frame: Frame, cause: &mut (u16, u16)) -> Result<Progress, Error> {
        let number = frame.channel;
        let (phase, known) = (self.client(id).phase, self.out.links[id].channel_id(number));
        let open = known.flatten();
        if let (Some(channel), Some(assembly)) = (open, self.out.links.take_assembly(id, number)) {
            *cause = BasicPublish::ID;
            return self.assemble(id, number, channel, assembly, frame.payload);
        }
        let Payload::Method(payload) = frame.payload else {
            let is_closing = phase == Phase::Closing || known == Some(None);
            return match (frame.payload, number) {
                (Payload::Heartbeat, 0) => Ok(Progress::Done),
                _ if is_closing => Ok(Progress::Done),
                _ => Err(refusal!(UnexpectedFrame, "expected method frame, got non method frame instead")),
            };
        };
        let method = Method::decode(payload, self.broker.config().max_table_nesting)
            .map_err(|error| refusal!(SyntaxError, "cannot decode a method: {error}"))?;
        if let (Method::ChannelClose(_) | Method::ConnectionClose(_), Phase::Running(connection)) = (method, phase)
            && self.broker.finish_commands(connection, open) == Progress::Later
        {
            return Ok(Progress::Later);
        }
        match (open, &method) {
            (Some(_), &Method::BasicPublish(publish)) => {
                self.out.links.keep_assembly(id, number, Box::new(Assembly::new(publish)))
            }
            (Some(channel), Method::ChannelClose(_)) => {
                self.broker.close_channel(self.now, channel, &mut self.out);
                self.out.links.close_channel(id, number, false);
                self.out.reply(id, number, ChannelCloseOk {});
            }
            (Some(channel), _) => {
                return Ok(self.broker.try_call(self.now, channel, &method, &mut self.out).unwrap_or(Progress::Done));
            }
            (None, _) => {
                *cause = method.id();
                match phase {
                    _ if number == 0 => self.on_connection_method(id, method)?,
                    Phase::Running(connection) => self.on_unopened_channel(id, connection, number, method)?,
                    Phase::Closing => {}
                    _ => return Err(refusal!(ChannelError, "expected 'connection.open'")),
                }
            }
        }
        Ok(Progress::Done)
    }

    fn on_unopened_channel(
        &mut self,
        id: LinkId,
        connection: ConnectionId,
        number: u16,
        method: Method,
    ) -> Result<(), Error> {
        let (is_closing, limit) = (self.out.links[id].channel_id(number).is_some(), self.client(id).channel_max);
        match method {
            Method::ChannelCloseOk(_) if is_closing => self.out.links.close_channel(id, number, false),
            // Both sides have closed at once. The client will still answer the broker's close.
            Method::ChannelClose(_) if is_closing => self.out.reply(id, number, ChannelCloseOk {}),
            _ if is_closing => {}
            Method::ChannelOpen(_) if number > limit => {
                return Err(refusal!(NotAllowed, "channel {number} is past the negotiated channel_max ({limit})"));
            }
            Method::ChannelOpen(_) => {
                self.out.links[id].add_channel(number, self.broker.open_channel(connection, number)?);
                self.out.reply(id, number, ChannelOpenOk::default());
            }
            _ => return Err(refusal!(ChannelError, "expected 'channel.open'")),
        }
        Ok(())
    }

    #[inline]
    fn assemble(
        &mut self,
        id: LinkId,
        number: u16,
        channel: ChannelId,
        mut assembly: Box<Assembly>,
        payload: Payload,
    ) -> Result<Progress, Error> {
        if let Payload::Header { body_size, .. } = payload
            && self.broker.admit(self.now, channel, body_size, &mut self.out).is_err()
        {
            return Ok(Progress::Done);
        }
        if let Payload::Header { properties, .. } = payload
            && self.out.links[id].is_blocked()
            && self.must_stall(id, channel, assembly.publish(), properties)
        {
            self.out.links.keep_assembly(id, number, assembly);
            return Ok(Progress::Later);
        }
        // If the publish had to wait, this is its last frame once more.
        if assembly.whole().is_none() {
            assembly.add(payload)?;
        }
        let Some((publish, content)) = assembly.whole() else {
            self.out.links.keep_assembly(id, number, assembly);
            // Whoever sent this frame need not be who takes the memory.
            if let Some(largest) = self.out.links.largest_assembler(self.broker.config().memory_ceiling() / 2) {
                let error = refusal!(ResourceError, "unfinished messages take more memory than the broker allows");
                self.refuse(largest, &error, BasicPublish::ID);
            }
            return Ok(Progress::Done);
        };
        let progress = self.broker.try_publish(self.now, channel, publish, content, &mut self.out);
        if progress == Ok(Progress::Later) {
            self.out.links.keep_assembly(id, number, assembly);
        }
        Ok(progress.unwrap_or(Progress::Done))
    }
}

/// Takes a publish's content if it follows at once and in one body frame.
#[inline(always)]
fn take_content<'a>(input: &mut &'a [u8], channel: u16, frame_max: u32) -> Option<Content<'a>> {
    let Payload::Header { body_size, properties } = take_on(input, channel, frame_max)? else { return None };
    let body = match body_size {
        0 => &[],
        _ => match take_on(input, channel, frame_max)? {
            Payload::Body(body) if body.len() as u64 == body_size => body,
            _ => return None,
        },
    };
    Some(Content { properties, body })
}

#[inline(always)]
fn take_on<'a>(input: &mut &'a [u8], channel: u16, frame_max: u32) -> Option<Payload<'a>> {
    Frame::take(input, frame_max).ok()?.filter(|frame| frame.channel == channel).map(|frame| frame.payload)
}

/// Takes the next frame if it acks exactly this tag.
#[inline(always)]
fn take_ack(input: &mut &[u8], channel: u16, delivery_tag: u64) -> bool {
    let mut rest = *input;
    let is_it = matches!(
        take_on(&mut rest, channel, MIN_FRAME_MAX),
        Some(Payload::Method(payload)) if BasicAck::decode(payload) == Some(BasicAck { delivery_tag, multiple: false })
    );
    if is_it {
        *input = rest;
    }
    is_it
}
