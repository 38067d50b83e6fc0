//! However the bytes are cut up, and whatever is wrong with them.

use crate::host::*;
use fastrand::Rng;
use leveret_codec::frame::{HEARTBEAT, PROTOCOL_HEADER};
use leveret_codec::method::*;
use leveret_codec::{Content, Method, Properties, TableBuf, Value};

/// A client's whole life. It has no confirms, because how they are batched rightly depends on the turns.
fn conversation() -> Vec<u8> {
    let queue = "jobs".into();
    let table = TableBuf::from_iter([("x-message-ttl", Value::I32(500)), ("x-dead-letter-exchange", Value::text(""))]);
    let properties = Properties { headers: Some(table.as_table()), priority: Some(1), ..Default::default() }.encode();
    let publish = BasicPublish { routing_key: queue, ..Default::default() };
    [
        handshake("/", FRAME_MAX, CAPABILITIES),
        method(1, ChannelOpen::default()),
        method(1, QueueDeclare { queue, arguments: table.as_table(), ..Default::default() }),
        method(1, QueueBind { queue, exchange: "amq.topic".into(), routing_key: "#.a".into(), ..Default::default() }),
        method(1, BasicConsume { queue, ..Default::default() }),
        message(1, publish, Content { properties: &properties, body: b"small" }),
        HEARTBEAT.to_vec(),
        send_to_queue(1, "jobs", b""),
        method(1, BasicNack { delivery_tag: 1, multiple: false, requeue: true }),
        method(1, BasicAck { delivery_tag: 3, multiple: true }),
        send_to_queue(1, "jobs", &[7; 4200]),
        method(1, ChannelClose::default()),
        method(0, ConnectionClose::default()),
    ]
    .concat()
}

fn output_for<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut host = Host::new();
    let link = host.open();
    for part in parts {
        host.write(link, part);
        host.settle();
    }
    assert!(host.has_ended(link));
    host.take_bytes(link)
}

fn raw_frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload, &[0xCE]].concat()
}

fn header(channel: u16, body_size: u64, properties: &[u8]) -> Vec<u8> {
    raw_frame(2, channel, &[&[0, 60, 0, 0][..], &body_size.to_be_bytes(), properties].concat())
}

fn bodies(received: Vec<Received>) -> Vec<Vec<u8>> {
    received.into_iter().filter(|one| !one.properties.is_empty()).map(|one| one.body).collect()
}

#[test]
fn input_split_at_any_byte_gives_the_same_output() {
    let input = conversation();
    let whole = output_for([&input[..]]);
    assert_eq!(bodies(parse(&whole)), [&b"small"[..], b"", b"small", &[7; 4200]]);

    for at in 1..input.len() {
        assert!(output_for([&input[..at], &input[at..]]) == whole, "split at byte {at}");
    }
    assert!(output_for(input.chunks(1)) == whole, "one byte at a time");
}

#[test]
fn the_content_of_two_channels_may_interleave() {
    let mut host = Host::new();
    let link = host.connect();
    let (queue, publish) = ("jobs".into(), BasicPublish { routing_key: "jobs".into(), ..Default::default() });
    let input = [
        method(1, ChannelOpen::default()),
        method(2, ChannelOpen::default()),
        method(1, QueueDeclare { queue, ..Default::default() }),
        method(1, BasicConsume { queue, ..Default::default() }),
        method(1, publish),
        method(2, publish),
        header(1, 4, &[0, 0]),
        raw_frame(3, 1, b"sl"),
        header(2, 4, &[0, 0]),
        HEARTBEAT.to_vec(),
        raw_frame(3, 2, b"fast"),
        raw_frame(3, 1, b"ow"),
    ];
    assert_eq!(bodies(host.exchange(link, &input.concat())), [b"fast", b"slow"]);
}

#[test]
fn malformed_input_closes_its_connection_with_the_protocols_code() {
    let publish = || method(1, BasicPublish::default());
    let cases = [
        ("no end marker", vec![8, 0, 0, 0, 0, 0, 0, 0], 501),
        ("unknown frame type", raw_frame(9, 0, b""), 501),
        ("over frame_max, known from the size alone", vec![3, 0, 1, 0, 1, 0, 0], 501),
        ("short content header", [publish(), raw_frame(2, 1, &[0, 60])].concat(), 501),
        ("body longer than announced", [publish(), header(1, 1, &[0, 0]), raw_frame(3, 1, b"ab")].concat(), 501),
        ("short method", raw_frame(1, 1, &[0, 60, 0, 80, 0]), 502),
        ("unknown method", raw_frame(1, 1, &[0, 99, 0, 99]), 502),
        ("bytes after a method", raw_frame(1, 1, &[0, 90, 0, 10, 0]), 502),
        ("short properties", [publish(), header(1, 0, &[0x80, 0])].concat(), 502),
        ("a channel's method on channel 0", method(0, TxSelect {}), 503),
        ("a method that only a server sends", method(1, TxSelectOk {}), 503),
        ("unopened channel", method(2, TxSelect {}), 504),
        ("second open", method(1, ChannelOpen::default()), 504),
        ("header without publish", header(1, 0, &[0, 0]), 505),
        ("body without publish", raw_frame(3, 1, b"a"), 505),
        ("body in place of header", [publish(), raw_frame(3, 1, b"a")].concat(), 505),
        ("method in place of body", [publish(), header(1, 1, &[0, 0]), publish()].concat(), 505),
        ("channel past channel_max", method(101, ChannelOpen::default()), 530),
    ];
    let mut host = Host::new();
    let bystander = host.connect();
    for (fault, input, code) in cases {
        let link = host.connect();
        host.exchange(link, &method(1, ChannelOpen::default()));
        let replies = host.exchange(link, &input);
        let methods: Vec<_> = replies.iter().map(Received::method).collect();
        assert!(matches!(methods[..], [Method::ConnectionClose(c)] if c.reply_code == code), "{fault}: {methods:?}");

        assert!(host.exchange(link, &method(0, ConnectionCloseOk {})).is_empty(), "{fault}");
        assert!(host.has_ended(link), "{fault}");
        host.close(link);
    }
    assert!(host.take(bystander).is_empty() && !host.has_ended(bystander));
}

#[test]
fn another_protocol_is_answered_with_our_header() {
    assert_eq!(output_for([&b"GET / HTTP/1.1\r\n\r\n"[..]]), PROTOCOL_HEADER);
}

#[test]
fn an_oversized_message_is_refused_before_its_body_comes() {
    let mut host = Host::new();
    let link = host.connect();
    host.exchange(link, &method(1, ChannelOpen::default()));

    let replies = host.exchange(link, &[method(1, BasicPublish::default()), header(1, u64::MAX, &[0, 0])].concat());
    assert!(matches!(replies[0].method(), Method::ChannelClose(close) if close.reply_code == 406));

    let rest = [raw_frame(3, 1, b"ignored"), method(1, ChannelCloseOk {}), method(1, ChannelOpen::default())];
    assert!(matches!(host.exchange(link, &rest.concat())[0].method(), Method::ChannelOpenOk(_)));
}

#[test]
fn mutated_input_never_panics_or_harms_the_next_client() {
    let original = conversation();
    for seed in 0..5000 {
        let (mut rng, mut input) = (Rng::with_seed(seed), original.clone());
        for _ in 0..rng.usize(1..4) {
            // Most of the bytes are one long body, and the frames come before it.
            let at = rng.usize(..input.len() - 4000);
            match rng.u8(..5) {
                0 => _ = input.remove(at),
                1 => input.insert(at, rng.u8(..)),
                2 => input[at] ^= 1 << rng.u8(..8),
                _ => input[at] = rng.u8(..),
            }
        }
        let outcome = std::panic::catch_unwind(move || {
            let mut host = Host::new();
            let link = host.open();
            for part in input.chunks(rng.usize(50..3000)) {
                host.write(link, part);
                host.settle();
            }
            let output = host.take_bytes(link);
            if output != PROTOCOL_HEADER {
                parse(&output);
            }
            host.close(link);
            host.now += 1000.0;
            host.connect();
        });
        assert!(outcome.is_ok(), "seed {seed}");
    }
}
