//! Plays the fuzzer's bytes as what three clients, an operator, a disk and a clock do to one engine.

use crate::commands::{self, QUEUES, VHOST, encode};
use crate::dice::Dice;
use crate::host::{Files, Host};
use leveret_codec::frame::{PROTOCOL_HEADER, Payload};
use leveret_codec::method::*;
use leveret_codec::{Frame, Method, Properties};
use leveret_engine::*;

const RESERVE: u32 = 1 << 16;

pub fn layout(dice: &mut Dice) -> Layout {
    Layout { segment_size: dice.pick(&[600, 3000, 1 << 20]), sector_size: dice.pick(&[0, 16, 128]), reserve: RESERVE }
}

pub struct Scene {
    pub host: Host,
    /// `None` if the broker keeps nothing.
    pub layout: Option<Layout>,
    /// All that the clients have received, for as long as each write was one command.
    pub transcript: Vec<u8>,
    /// The store was tampered with, and the broker passes on stored properties without reading them.
    pub is_forged: bool,
    /// How several commands share turns shows in the output, for instance in how confirms are joined.
    is_recording: bool,
    links: [Option<LinkId>; 3],
    /// A write arrives in pieces of this size, with turns between them.
    piece: usize,
}

impl Scene {
    pub fn new(host: Host, layout: Option<Layout>, piece: usize) -> Self {
        Self { host, layout, transcript: Vec::new(), is_forged: false, is_recording: true, links: [None; 3], piece }
    }

    /// A new broker with three queues, set up as the dice say.
    pub fn start(dice: &mut Dice, layout: Option<Layout>, piece: usize) -> Self {
        let mut options = Options::default();
        options.limits.trace_steps = dice.pick(&[0, 0, 50]);
        options.broker.memory_limit = dice.pick(&[1 << 30, 1 << 30, 6000, 600]);
        options.broker.max_message_size = dice.pick(&[5000, 5000, 1000]);
        options.broker.memory_margin = 0;
        let mut scene = Self::new(Host::new(options, Files::new()), layout, piece);
        if let Some(layout) = layout {
            scene.host.scan(layout, usize::MAX, RecoveryMode::Open).expect("an empty store opens");
        }
        _ = scene.host.engine.request(Request::Admin(AdminRequest::AddVhost { name: VHOST.into() }));
        _ = scene.host.engine.request(Request::ReportDrops { enabled: dice.flag() });
        for queue in &QUEUES[..3] {
            scene.send(0, &commands::declare(dice, 1, (*queue).into()));
            scene.rest();
        }
        scene
    }

    pub fn play(&mut self, dice: &mut Dice) {
        while !dice.0.is_empty() {
            self.step(dice);
        }
        self.rest();
    }

    pub fn rest(&mut self) {
        self.host.sync();
        self.listen();
    }

    fn step(&mut self, dice: &mut Dice) {
        let (client, channel) = dice.pick(&[(0, 1), (0, 1), (0, 2), (1, 1), (1, 1), (1, 2), (2, 1)]);
        match dice.below(64) {
            0..50 => self.send(client, &commands::command(dice, channel)),
            50..54 => self.host.now += (dice.number() % (1 << 36)) as f64,
            54 => self.hang_up(client),
            55..58 => self.operate(dice, client),
            58 => (0..dice.below(20)).for_each(|_| _ = self.host.engine.request(Request::Tick)),
            59 => {
                let (kind, payload) = (dice.pick(&[1, 1, 2, 3, 8]), dice.bytes(60));
                let start = [kind, 0, dice.below(4) as u8, 0, 0, 0, payload.len() as u8];
                self.send(client, &[&start, payload, &[0xCE]].concat());
            }
            _ => self.misbehave(dice, client, channel),
        }
        if dice.one_in(4) {
            self.host.settle()
        } else {
            self.host.sync()
        }
        self.listen();
    }

    fn misbehave(&mut self, dice: &mut Dice, client: usize, channel: u16) {
        self.is_recording = false;
        let bytes = match dice.below(5) {
            0 => (0..dice.below(8)).flat_map(|_| commands::command(dice, channel)).collect(),
            1 => commands::publish(dice, channel).repeat(dice.below(40)),
            2 => dice.bytes(255).to_vec(),
            3 => garbled(commands::command(dice, channel), dice),
            _ => {
                self.hang_up(client);
                self.open(client);
                let handshake = commands::handshake().concat();
                if dice.flag() { garbled(handshake, dice) } else { [PROTOCOL_HEADER, dice.bytes(255)].concat() }
            }
        };
        self.send(client, &bytes);
    }

    fn operate(&mut self, dice: &mut Dice, client: usize) {
        let (vhost, queue, link) = (VHOST.into(), dice.pick(QUEUES).into(), self.links[client]);
        let request = match dice.below(12) {
            0 => Request::Peek(leveret_engine::PeekRequest { vhost, queue, limit: 5 }),
            1 => Request::Unacked(leveret_engine::PeekRequest { vhost, queue, limit: 5 }),
            2 => Request::Pause { link, is_paused: dice.flag() },
            3 => Request::ForceClose { link: link.unwrap_or(9), reason: "told to".into() },
            4 => {
                let bytes = dice.pick(&[u32::MAX, RESERVE - 1, RESERVE / 4]).into();
                Request::Storage(StorageRequest::Free { bytes })
            }
            5..8 => Request::Admin(AdminRequest::Set { setting: commands::setting(dice) }),
            8 => Request::Admin(AdminRequest::Unset { setting: commands::setting(dice) }),
            9 => Request::Admin(AdminRequest::Bindings),
            10 => Request::Admin(AdminRequest::Connections),
            _ => Request::Queues,
        };
        _ = self.host.engine.request(request);
    }

    /// The first client is in the process, and the others are on a network.
    fn open(&mut self, client: usize) -> LinkId {
        let request = Request::OpenLink {
            name: "client".into(),
            remote: (client > 0).then(Remote::default),
            takes_whole_bodies: false,
        };
        let Ok(Response::OpenLink(link)) = self.host.engine.request(request) else { panic!("no link") };
        *self.links[client].insert(link)
    }

    pub fn hang_up(&mut self, client: usize) {
        let Some(link) = self.links[client].take() else { return };
        self.host.engine.request(Request::CloseLink { link }).expect("an open link");
        self.host.output.remove(&link);
        self.host.ended.remove(&link);
    }

    /// Logs the client in first, if it is not.
    pub fn send(&mut self, client: usize, bytes: &[u8]) {
        let link = self.links[client].unwrap_or_else(|| {
            let link = self.open(client);
            commands::handshake().iter().for_each(|part| self.write(link, part));
            link
        });
        self.write(link, bytes);
    }

    fn write(&mut self, link: LinkId, bytes: &[u8]) {
        for piece in bytes.chunks(self.piece) {
            self.host.write(link, piece);
            self.host.settle();
        }
    }

    /// Checks what the clients have received. They reopen a channel that closes, so that the script can go on.
    fn listen(&mut self) {
        for client in 0..self.links.len() {
            let Some(link) = self.links[client] else { continue };
            let output = self.host.output.remove(&link).unwrap_or_default();
            if self.is_recording {
                self.transcript.extend_from_slice(&output);
            }
            for (channel, method) in methods_in(&output, self.is_forged) {
                let reopen = encode(channel, ChannelOpen::default());
                match method {
                    Method::ChannelClose(_) => self.write(link, &[encode(channel, ChannelCloseOk {}), reopen].concat()),
                    Method::ChannelCloseOk(_) => self.write(link, &reopen),
                    Method::ConnectionClose(_) => self.write(link, &encode(0, ConnectionCloseOk {})),
                    _ => {}
                }
            }
            if self.host.ended.contains(&link) {
                self.hang_up(client);
                self.host.settle();
            }
        }
    }

    /// Shuts the broker down as a host does.
    pub fn close(&mut self) {
        _ = self.host.engine.request(Request::ShutDown);
        self.host.storage(StorageRequest::Flush);
        self.rest();
        self.host.storage(StorageRequest::Close);
        self.host.sync();
    }
}

fn garbled(mut bytes: Vec<u8>, dice: &mut Dice) -> Vec<u8> {
    let at = dice.below(bytes.len());
    bytes[at..].iter_mut().zip(dice.bytes(8)).for_each(|(byte, new)| *byte = *new);
    bytes
}

/// Panics unless the output is valid frames that make whole messages.
fn methods_in(output: &[u8], is_forged: bool) -> Vec<(u16, Method<'_>)> {
    let mut rest = output.strip_prefix(PROTOCOL_HEADER).unwrap_or(output);
    let (mut methods, mut owed) = (Vec::new(), 0);
    while let Some(Frame { channel, payload }) = Frame::take(&mut rest, u32::MAX).expect("a valid frame") {
        assert_eq!(owed > 0, matches!(payload, Payload::Body(_)), "a frame is out of place");
        match payload {
            Payload::Method(bytes) => methods.push((channel, Method::decode(bytes, u8::MAX).expect("a valid method"))),
            Payload::Header { body_size, properties } => {
                assert!(is_forged || Properties::decode(properties, u8::MAX).is_ok(), "invalid properties");
                owed = body_size;
            }
            Payload::Body(part) => owed -= part.len() as u64,
            Payload::Heartbeat => {}
        }
    }
    assert!(rest.is_empty() && owed == 0, "output comes in whole messages");
    methods
}
