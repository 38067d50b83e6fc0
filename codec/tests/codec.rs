//! Round trips, limits, and the bytes that the specification prescribes.

use fastrand::Rng;
use leveret_codec::frame::{self, Payload};
use leveret_codec::method::*;
use leveret_codec::{ArrayBuf, Content, DecodeError, Frame, Properties, Table, TableBuf, Value};

fn encode<'a>(method: impl Into<Method<'a>>) -> Vec<u8> {
    let mut out = Vec::new();
    frame::write_method(&mut out, 1, &method.into());
    out
}

fn payload_of(frame: &[u8]) -> &[u8] {
    &frame[7..frame.len() - 1]
}

fn sized(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

#[test]
fn a_method_frame_has_the_specifications_layout() {
    let declare = QueueDeclare { queue: "q".into(), durable: true, no_wait: true, ..Default::default() };
    let bytes = [1, 0, 1, 0, 0, 0, 13, 0, 50, 0, 10, 0, 0, 1, b'q', 0b10010, 0, 0, 0, 0, 0xCE];
    assert_eq!(encode(declare), bytes);
    assert_eq!(Method::decode(payload_of(&bytes), 1), Ok(declare.into()));
}

#[test]
fn every_method_survives_a_round_trip_and_needs_exactly_its_bytes() {
    let mut known = 0;
    for (class, id) in (0..=90u8).flat_map(|class| (0..=120u8).map(move |id| (class, id))) {
        let ids = [0, class, 0, id];
        if Method::decode(&ids, 8) == Err(DecodeError::UnknownMethod(class.into(), id.into())) {
            continue;
        }
        known += 1;
        let mut decoded = 0;
        for seed in 0..300 {
            // Mostly zeros, so that lengths are short enough for the fields to fit.
            let mut rng = Rng::with_seed(seed);
            let fields = (0..40).map(|_| if rng.u8(..4) == 0 { rng.u8(..4) } else { 0 });
            let bytes: Vec<u8> = ids.into_iter().chain(fields).collect();
            let Some(method) = (4..bytes.len()).find_map(|end| Method::decode(&bytes[..end], 8).ok()) else { continue };
            decoded += 1;
            let frame = encode(method);
            let payload = payload_of(&frame);
            assert_eq!(
                (method.id(), Method::decode(payload, 8)),
                ((class.into(), id.into()), Ok(method)),
                "seed {seed}"
            );
            assert_eq!(Method::decode(&payload[..payload.len() - 1], 8), Err(DecodeError::Truncated), "seed {seed}");
            assert_eq!(Method::decode(&[payload, &[0]].concat(), 8), Err(DecodeError::TrailingBytes), "seed {seed}");
        }
        assert!(decoded > 0, "{class}/{id} was never decoded");
    }
    assert_eq!(known, 66);
}

#[test]
fn every_value_has_rabbitmqs_tag_and_survives_a_round_trip() {
    let (array, table) = (ArrayBuf::from_iter([Value::Void]), TableBuf::from_iter([("k", Value::Void)]));
    let values: [(Value, &[u8]); 17] = [
        (Value::Bool(true), b"t\x01"),
        (Value::I8(-2), b"b\xfe"),
        (Value::U8(254), b"B\xfe"),
        (Value::I16(-2), b"s\xff\xfe"),
        (Value::U16(258), b"u\x01\x02"),
        (Value::I32(-2), b"I\xff\xff\xff\xfe"),
        (Value::U32(258), b"i\0\0\x01\x02"),
        (Value::I64(i64::MIN), b"l\x80\0\0\0\0\0\0\0"),
        (Value::F32(1.0), b"f\x3f\x80\0\0"),
        (Value::F64(1.0), b"d\x3f\xf0\0\0\0\0\0\0"),
        (Value::Decimal { places: 2, digits: 5 }, b"D\x02\0\0\0\x05"),
        (Value::text(b"\xff"), b"S\0\0\0\x01\xff"),
        (Value::Bytes(b"a"), b"x\0\0\0\x01a"),
        (Value::Array(array.as_array()), b"A\0\0\0\x01V"),
        (Value::Timestamp(1), b"T\0\0\0\0\0\0\0\x01"),
        (Value::Table(table.as_table()), b"F\0\0\0\x03\x01kV"),
        (Value::Void, b"V"),
    ];
    for (value, bytes) in values {
        let entry = [b"\x01k", bytes].concat();
        assert_eq!(TableBuf::from_iter([("k", value)]).as_table().as_bytes(), entry);
        assert_eq!(Table::decode(&entry, 2).unwrap().get("k"), Some(value));
        assert_eq!(Table::decode(&entry[..entry.len() - 1], 2), Err(DecodeError::Truncated), "{value:?}");
    }
    assert_eq!(Table::decode(b"\x01k?", 2), Err(DecodeError::UnknownFieldType(b'?')));
}

#[test]
fn every_set_of_properties_survives_a_round_trip() {
    let table = TableBuf::from_iter([("k", Value::I8(1))]);
    for flags in (0..=u16::MAX).step_by(4) {
        let has = |bit: u16| flags >> bit & 1 == 1;
        let text = |bit, text: &'static str| has(bit).then_some(text.into());
        let properties = Properties {
            content_type: text(15, "text/plain"),
            content_encoding: text(14, "gzip"),
            headers: has(13).then_some(table.as_table()),
            delivery_mode: has(12).then_some(2),
            priority: has(11).then_some(9),
            correlation_id: text(10, "correlation"),
            reply_to: text(9, "replies"),
            expiration: text(8, "100"),
            message_id: text(7, "id"),
            timestamp: has(6).then_some(u64::MAX),
            kind: text(5, "order"),
            user_id: text(4, "guest"),
            app_id: text(3, "shop"),
            cluster_id: text(2, ""),
        };
        let bytes = properties.encode();
        assert_eq!(bytes[..2], flags.to_be_bytes());
        assert_eq!(Properties::decode(&bytes, 1), Ok(properties));
    }
}

#[test]
fn tables_and_arrays_nest_up_to_the_limit() {
    for (tag, key) in [(b'F', &b"\x01k"[..]), (b'A', b"")] {
        let nested = |depth: usize| {
            let value = (2..depth).fold(sized(tag, b""), |inner, _| sized(tag, &[key, &inner].concat()));
            [b"\x01k", &value[..]].concat()
        };
        assert!(Table::decode(&nested(64), 64).is_ok());
        assert_eq!(Table::decode(&nested(65), 64), Err(DecodeError::TooDeep(64)));
        assert_eq!(Table::decode(&nested(5000), u8::MAX), Err(DecodeError::TooDeep(u8::MAX)));
    }
}

#[test]
fn a_short_string_is_cut_to_255_bytes() {
    let name = "n".repeat(300);
    let frame = encode(BasicConsumeOk { consumer_tag: name.as_str().into() });
    assert_eq!(Method::decode(payload_of(&frame), 1), Ok(BasicConsumeOk { consumer_tag: name[..255].into() }.into()));
}

#[test]
fn tag_l_is_rewritten_at_any_depth_and_nowhere_else() {
    let entries = |tag: u8| {
        let long = [&[tag][..], b"LLLLLLLL"].concat();
        let inner = [b"\x01L", &long[..]].concat();
        [&inner[..], b"\x01s", &sized(b'S', b"L"), b"\x01t", &sized(b'F', &inner), b"\x01a", &sized(b'A', &long)]
            .concat()
    };
    let (odd, portable) = (entries(b'L'), entries(b'l'));
    let (odd, portable) = (Table::decode(&odd, 2).unwrap(), Table::decode(&portable, 2).unwrap());

    assert_eq!(odd.get("L"), Some(Value::I64(i64::from_be_bytes(*b"LLLLLLLL"))));
    assert_eq!(odd.with_portable_tags(), Some(portable.into()));
    assert_eq!(portable.with_portable_tags(), None);
}

#[test]
fn a_body_is_cut_into_frames_that_fit() {
    for (size, parts) in [(0, &[][..]), (4088, &[4088]), (4089, &[4088, 1]), (8176, &[4088, 4088])] {
        let (body, mut out): (Vec<u8>, _) = ((0..size).map(|index| index as u8).collect(), Vec::new());
        frame::write_content(&mut out, 7, Content::bare(&body), 4096);

        let mut input = &out[..];
        let mut frames = std::iter::from_fn(|| Frame::take(&mut input, 4096).unwrap());
        let header = Payload::Header { body_size: size, properties: &[0, 0] };
        assert_eq!(frames.next(), Some(Frame { channel: 7, payload: header }));
        let seen: Vec<_> =
            frames.map(|it| if let Payload::Body(part) = it.payload { part } else { panic!() }).collect();
        assert_eq!(seen.iter().map(|part| part.len()).collect::<Vec<_>>(), parts);
        assert_eq!(seen.concat(), body);
    }
}

#[test]
fn an_unfinished_frame_is_left_alone() {
    let frame = encode(TxSelect {});
    for length in 0..frame.len() {
        let mut input = &frame[..length];
        assert_eq!((Frame::take(&mut input, 4096), input.len()), (Ok(None), length));
    }
}

#[test]
fn a_bad_frame_is_refused_by_its_fault() {
    let take = |mut bytes: &[u8]| Frame::take(&mut bytes, 4096).map(|frame| frame.is_some());
    assert_eq!(take(&frame::HEARTBEAT), Ok(true));
    assert_eq!(take(&[8, 0, 0, 0, 0, 0, 0, 0]), Err(DecodeError::NoFrameEnd));
    assert_eq!(take(&[9, 0, 0, 0, 0, 0, 0, 0xCE]), Err(DecodeError::UnknownFrame(9)));
    assert_eq!(take(&[2, 0, 1, 0, 0, 0, 0, 0xCE]), Err(DecodeError::Truncated));
    assert_eq!(take(&[3, 0, 1, 0, 0, 0x10, 0]), Ok(false));
    assert_eq!(take(&[3, 0, 1, 0, 0, 0x10, 1]), Err(DecodeError::FrameTooLarge(4105, 4096)));
    assert_eq!(take(&[3, 0, 1, 255, 255, 255, 255]), Err(DecodeError::FrameTooLarge((1 << 32) + 7, 4096)));
}
