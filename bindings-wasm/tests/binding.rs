//! The wasm binding, used as a JavaScript host uses it. Run it with `node tests/engines/wasm-binding.mjs`.
#![cfg(target_arch = "wasm32")]

use js_sys::{Array, JSON, Reflect, Uint8Array};
use leveret_codec::frame::{self, PROTOCOL_HEADER};
use leveret_codec::method::*;
use leveret_codec::{Content, TableBuf, Value};
use leveret_engine::Event;
use leveret_wasm::Engine;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_test::wasm_bindgen_test;

/// An engine with one link.
struct Host {
    engine: Engine,
    link: u32,
    now: f64,
}

impl Host {
    fn create(options: &str) -> Result<Self, JsValue> {
        let mut host = Self { engine: Engine::new(JSON::parse(options)?)?, link: 0, now: 0.0 };
        host.link = host.request(r#"{ "openLink": { "name": "test" } }"#)?.as_f64().unwrap() as u32;
        Ok(host)
    }

    /// Logged in, with a queue `jobs` on channel 1 whose messages live for a second.
    fn connected(options: &str) -> Self {
        let mut host = Self::create(options).unwrap();
        let ttl = TableBuf::from_iter([("x-message-ttl", Value::I16(1000))]);
        host.write(PROTOCOL_HEADER);
        host.send(
            0,
            ConnectionStartOk { mechanism: "PLAIN".into(), response: b"\0guest\0guest", ..Default::default() },
        );
        host.send(0, ConnectionTuneOk::default());
        host.send(0, ConnectionOpen { virtual_host: "/".into(), ..Default::default() });
        host.send(1, ChannelOpen::default());
        host.send(1, QueueDeclare { queue: "jobs".into(), arguments: ttl.as_table(), ..Default::default() });
        host.settle();
        host
    }

    fn request(&mut self, request: &str) -> Result<JsValue, JsValue> {
        self.engine.request(JSON::parse(request)?, self.now, self.now)
    }

    fn view(&self, address: usize, length: usize) -> Uint8Array {
        Uint8Array::new_with_byte_offset_and_length(&self.engine.memory().buffer(), address as u32, length as u32)
    }

    fn write(&mut self, bytes: &[u8]) {
        let address = self.engine.input(self.link, bytes.len()).addr();
        self.view(address, bytes.len()).copy_from(bytes);
    }

    fn send<'a>(&mut self, channel: u16, method: impl Into<Method<'a>>) {
        let mut bytes = Vec::new();
        frame::write_method(&mut bytes, channel, &method.into());
        self.write(&bytes);
    }

    fn publish(&mut self, body: &[u8]) {
        self.send(1, BasicPublish { routing_key: "jobs".into(), ..Default::default() });
        self.write(&content(body));
    }

    /// Runs turns until the engine is idle, and returns their events and output.
    fn settle(&mut self) -> (Vec<u32>, Vec<u8>) {
        let (mut events, mut output) = (Vec::new(), Vec::new());
        let mut event = self.engine.turn(self.now, self.now);
        while event != u32::from(Event::Idle) {
            events.push(event);
            // Allocating can grow the memory, which detaches any view made before.
            let start = output.len();
            output.resize(start + self.engine.output_length(self.link), 0);
            self.view(self.engine.output(self.link).addr(), output.len() - start).copy_to(&mut output[start..]);
            self.engine.consume_output(self.link);
            event =
                if event == u32::from(Event::Busy) { self.engine.turn(self.now, self.now) } else { self.engine.poll() };
        }
        (events, output)
    }
}

fn content(body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::write_content(&mut bytes, 1, Content::bare(body), 131_072);
    bytes
}

fn field(value: &JsValue, path: &str) -> JsValue {
    path.split('.').fold(value.clone(), |value, key| Reflect::get(&value, &key.into()).unwrap())
}

#[wasm_bindgen_test]
fn a_message_crosses_in_both_directions_while_the_memory_grows() {
    let mut host = Host::connected("{}");
    let body: Vec<u8> = (0..3_000_000).map(|index| (index % 251) as u8).collect();
    host.publish(&body);
    host.send(1, BasicGet { queue: "jobs".into(), ..Default::default() });

    let (events, output) = host.settle();

    assert!(events.contains(&Event::Output(host.link).into()));
    assert!(output.ends_with(&content(&body)));
    assert_eq!(host.engine.output_length(host.link), 0);
}

#[wasm_bindgen_test]
fn reports_are_plain_objects_numbers_and_bytes() {
    let mut host = Host::connected(r#"{ "broker": { "memoryLimit": 5000000000 } }"#);
    host.publish(b"resize");
    host.settle();

    let queues = host.request(r#"{ "queues": null }"#).unwrap();
    assert!(Array::is_array(&queues));
    assert_eq!(field(&queues, "0.name"), "jobs");
    assert_eq!(field(&queues, "0.readyBytes").as_f64(), Some(6.0));
    assert_eq!(field(&host.request(r#"{ "stats": null }"#).unwrap(), "memoryLimit").as_f64(), Some(5e9));
    let waiting =
        host.request(r#"{ "peek": { "vhost": "/", "queue": "jobs", "limit": 9, "partial": false } }"#).unwrap();
    assert_eq!(field(&waiting, "0.message.content").dyn_into::<Uint8Array>().unwrap().to_vec(), b"resize");
}

#[wasm_bindgen_test]
fn the_hosts_clock_drives_expiry() {
    let mut host = Host::connected("{}");
    host.request(r#"{ "reportDrops": { "enabled": true } }"#).unwrap();
    host.now = 250.5;
    host.publish(b"resize");
    host.settle();
    assert_eq!(field(&host.request(r#"{ "status": null }"#).unwrap(), "deadline").as_f64(), Some(1250.5));

    host.now = 1250.5;
    assert!(host.settle().0.contains(&Event::Drops.into()));
    assert_eq!(field(&host.request(r#"{ "drops": null }"#).unwrap(), "0.reason"), "expired");
}

#[wasm_bindgen_test]
fn mistakes_are_errors_and_the_engine_goes_on() {
    assert!(Host::create(r#"{ "broker": { "unroutable": "maybe" } }"#).is_err());
    let mut host = Host::connected("{}");
    assert!(host.request(r#"{ "dance": {} }"#).is_err());
    let answer =
        host.request(r#"{ "peek": { "vhost": "/", "queue": "nope", "limit": 1, "partial": false } }"#).unwrap();
    assert_eq!(field(&answer, "refused"), "NOT_FOUND - no queue 'nope' in vhost '/'");
    assert!(host.engine.input(host.link + 1, 8).is_null());

    host.send(0, ConnectionClose::default());
    assert!(host.settle().0.contains(&Event::Ended(host.link).into()));
}
