//! A host with no IO: it moves bytes, keeps the time and speaks the client's half of the handshake.

use leveret_codec::frame::{self, PROTOCOL_HEADER, Payload};
use leveret_codec::method::*;
use leveret_codec::{Content, Frame, Method, TableBuf, Value};
use leveret_engine::{Engine, Event, Flaw, LinkId, Operation, Options, Request, Response, STORAGE, StorageRequest};
use std::collections::{BTreeMap, BTreeSet};

pub const FRAME_MAX: u32 = 4096;
pub const CAPABILITIES: &[&str] = &["connection.blocked", "consumer_cancel_notify"];
const EPOCH: f64 = 1_700_000_000_000.0;

/// A method from the broker, with its content if it has any.
#[derive(Debug, Default)]
pub struct Received {
    pub channel: u16,
    method: Vec<u8>,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Received {
    pub fn method(&self) -> Method<'_> {
        Method::decode(&self.method, u8::MAX).expect("the broker sends valid methods")
    }
}

pub struct Host {
    pub engine: Engine,
    /// Milliseconds.
    pub now: f64,
    /// What `now` was when this process started, which is the zero of its monotonic clock.
    pub started: f64,
    has_operations: bool,
    output: BTreeMap<LinkId, Vec<u8>>,
    ended: BTreeSet<LinkId>,
    /// The links whose next command waits.
    pub stalled: BTreeSet<LinkId>,
    /// The last turn left input unread, because the storage is behind.
    pub is_backlogged: bool,
    /// What the engine has met while running.
    pub damage: Vec<Flaw>,
}

impl Host {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::default();
        configure(&mut options);
        let (engine, output, ended) = (Engine::new(options), BTreeMap::new(), BTreeSet::new());
        Self {
            engine,
            now: 0.0,
            started: 0.0,
            has_operations: false,
            output,
            ended,
            stalled: BTreeSet::new(),
            is_backlogged: false,
            damage: Vec::new(),
        }
    }

    pub fn request(&mut self, request: Request) -> Response {
        self.engine.request(request).unwrap_or_else(|error| panic!("refused: {error}"))
    }

    pub fn storage(&mut self, request: StorageRequest) -> Response {
        self.request(Request::Storage(request))
    }

    /// The operations that the engine has announced.
    pub fn operations(&mut self) -> Vec<Operation> {
        let is_announced = std::mem::take(&mut self.has_operations);
        std::iter::from_fn(|| self.engine.next_operation()).take(if is_announced { usize::MAX } else { 0 }).collect()
    }

    /// The bytes of the write that was announced last.
    pub fn unwritten(&self) -> &[u8] {
        self.engine.output(STORAGE)
    }

    pub fn open(&mut self) -> LinkId {
        match self.engine.request(Request::OpenLink { name: "test".into(), remote: None, takes_whole_bodies: false }) {
            Ok(Response::OpenLink(link)) => link,
            other => panic!("no link: {other:?}"),
        }
    }

    /// A link that has logged in.
    pub fn connect(&mut self) -> LinkId {
        self.connect_with(CAPABILITIES)
    }

    pub fn connect_with(&mut self, capabilities: &[&str]) -> LinkId {
        let link = self.open();
        let replies = self.exchange(link, &handshake("/", FRAME_MAX, capabilities));
        assert!(matches!(replies.last().map(Received::method), Some(Method::ConnectionOpenOk(_))), "{replies:?}");
        link
    }

    /// The transport is gone.
    pub fn close(&mut self, link: LinkId) {
        self.engine.request(Request::CloseLink { link }).unwrap();
        self.output.remove(&link);
        self.ended.remove(&link);
        self.stalled.remove(&link);
        self.settle();
    }

    pub fn has_ended(&self, link: LinkId) -> bool {
        self.ended.contains(&link)
    }

    pub fn write(&mut self, link: LinkId, bytes: &[u8]) {
        self.engine.input(link, bytes.len()).expect("an open link").copy_from_slice(bytes);
    }

    /// Runs turns until the engine is idle.
    pub fn settle(&mut self) {
        self.engine.set_time(self.now - self.started, EPOCH + self.now);
        self.is_backlogged = false;
        self.engine.turn();
        let mut turns = 0..100_000;
        loop {
            match self.engine.poll() {
                Event::Idle => return,
                Event::Busy => {
                    assert!(turns.next().is_some(), "the engine is busy for ever");
                    self.is_backlogged = false;
                    self.engine.turn();
                }
                Event::Output(link) => {
                    self.output.entry(link).or_default().extend_from_slice(self.engine.output(link));
                    self.engine.consume_output(link);
                }
                Event::Ended(link) => assert!(self.ended.insert(link), "a link ends once"),
                Event::Stalled(link) => _ = self.stalled.insert(link),
                Event::Resumed(link) => _ = self.stalled.remove(&link),
                Event::Backlogged(link) => {
                    self.stalled.remove(&link);
                    self.is_backlogged = true;
                }
                Event::Damage => {
                    let Response::Damage(flaws) = self.storage(StorageRequest::Damage) else { panic!("no flaws") };
                    self.damage.extend(flaws);
                }
                Event::Storage => self.has_operations = true,
                _ => {}
            }
        }
    }

    /// When the next turn is due.
    pub fn deadline(&mut self) -> f64 {
        self.started + self.engine.status().deadline
    }

    pub fn take_bytes(&mut self, link: LinkId) -> Vec<u8> {
        self.output.remove(&link).unwrap_or_default()
    }

    pub fn take(&mut self, link: LinkId) -> Vec<Received> {
        parse(&self.take_bytes(link))
    }

    pub fn exchange(&mut self, link: LinkId, bytes: &[u8]) -> Vec<Received> {
        self.write(link, bytes);
        self.settle();
        self.take(link)
    }
}

pub fn parse(mut bytes: &[u8]) -> Vec<Received> {
    let (mut all, mut owed) = (Vec::<Received>::new(), 0);
    while let Some(Frame { channel, payload }) = Frame::take(&mut bytes, u32::MAX).expect("valid frames") {
        match (payload, all.last_mut().filter(|last| last.channel == channel)) {
            (Payload::Method(method), _) if owed == 0 => {
                all.push(Received { channel, method: method.to_vec(), ..Received::default() });
            }
            (Payload::Header { body_size, properties }, Some(last)) => {
                (owed, last.properties) = (body_size, properties.to_vec());
            }
            (Payload::Body(part), Some(last)) => {
                owed -= part.len() as u64;
                last.body.extend_from_slice(part);
            }
            (Payload::Heartbeat, _) => {}
            _ => panic!("a frame is out of place: {payload:?}"),
        }
    }
    assert!(bytes.is_empty() && owed == 0, "output comes in whole messages");
    all
}

pub fn method<'a>(channel: u16, method: impl Into<Method<'a>>) -> Vec<u8> {
    let mut out = Vec::new();
    frame::write_method(&mut out, channel, &method.into());
    out
}

pub fn message(channel: u16, publish: BasicPublish, content: Content) -> Vec<u8> {
    let mut out = method(channel, publish);
    frame::write_content(&mut out, channel, content, FRAME_MAX);
    out
}

pub fn send_to_queue(channel: u16, queue: &str, body: &[u8]) -> Vec<u8> {
    message(channel, BasicPublish { routing_key: queue.into(), ..Default::default() }, Content::bare(body))
}

/// All that a client sends to log in as `guest`.
pub fn handshake(vhost: &str, frame_max: u32, capabilities: &[&str]) -> Vec<u8> {
    let capabilities: TableBuf = capabilities.iter().map(|name| (name, Value::Bool(true))).collect();
    let properties = TableBuf::from_iter([("capabilities", Value::Table(capabilities.as_table()))]);
    let start_ok = ConnectionStartOk {
        client_properties: properties.as_table(),
        mechanism: "PLAIN".into(),
        response: b"\0guest\0guest",
        locale: "en_US".into(),
    };
    [
        PROTOCOL_HEADER.to_vec(),
        method(0, start_ok),
        method(0, ConnectionTuneOk { channel_max: 100, frame_max, heartbeat: 0 }),
        method(0, ConnectionOpen { virtual_host: vhost.into(), ..Default::default() }),
    ]
    .concat()
}
