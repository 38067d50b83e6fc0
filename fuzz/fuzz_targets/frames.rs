//! The decoder takes any bytes, and what it accepts survives being encoded and decoded again.
#![no_main]

use leveret_codec::frame::{self, MIN_FRAME_MAX, Payload};
use leveret_codec::{ArrayBuf, DecodeError, Frame, Method, Properties, Table, TableBuf, Value, method};

// For its allocator.
use leveret_fuzz as _;

const NESTING: u8 = 64;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_method(bytes);
    check_properties(bytes);
    if let Ok(table) = Table::decode(bytes, NESTING) {
        check_table(table);
    }
    let whole = frames(bytes, [bytes.len()].into_iter());
    assert_eq!(whole, frames(bytes, 0..=bytes.len()), "bytes that arrive one by one give other frames");
    for frame in whole.into_iter().flatten() {
        match frame.payload {
            Payload::Method(payload) => check_method(payload),
            Payload::Header { properties, .. } => check_properties(properties),
            Payload::Body(_) | Payload::Heartbeat => {}
        }
    }
});

/// The frames and the first error, if the bytes have arrived up to each of `ends` in turn.
fn frames(bytes: &[u8], ends: impl Iterator<Item = usize>) -> Vec<Result<Frame<'_>, DecodeError>> {
    let (mut found, mut start) = (Vec::new(), 0);
    for end in ends {
        let mut input = &bytes[start..end];
        while let Some(result) = Frame::take(&mut input, MIN_FRAME_MAX).transpose() {
            found.push(result);
            if result.is_err() {
                return found;
            }
        }
        start = end - input.len();
    }
    found
}

fn check_method(payload: &[u8]) {
    let decoded = Method::decode(payload, NESTING).ok();
    let quick = method::BasicPublish::decode(payload).map(Method::from);
    let quick = quick.or(method::BasicAck::decode(payload).map(Method::from));
    assert_eq!(quick, decoded.filter(|method| matches!(method, Method::BasicPublish(_) | Method::BasicAck(_))));

    let Some(method) = decoded else { return };
    let mut encoded = Vec::new();
    frame::write_method(&mut encoded, 7, &method);
    let Ok(Some(Frame { channel: 7, payload: Payload::Method(again) })) = Frame::take(&mut &*encoded, u32::MAX) else {
        panic!("{method:?} is not written as a method frame");
    };
    assert_eq!(Method::decode(again, NESTING), Ok(method));
}

fn check_properties(bytes: &[u8]) {
    let Ok(properties) = Properties::decode(bytes, NESTING) else { return };
    assert_eq!(Properties::decode(&properties.encode(), NESTING), Ok(properties));
    properties.headers.into_iter().for_each(check_table);
}

fn check_table(table: Table) {
    let copy = rebuilt(table);
    assert_eq!(copy.as_table().as_bytes().len(), table.as_bytes().len(), "a value is lost or changes its size");
    assert_eq!(rebuilt(Table::decode(copy.as_table().as_bytes(), NESTING).expect("a valid copy")), copy);
    if let Some(portable) = table.with_portable_tags() {
        assert_eq!(rebuilt(portable.as_table()), copy);
        assert_eq!(portable.as_table().with_portable_tags(), None);
    }
}

/// Reads every value at every depth, and writes it again.
fn rebuilt(table: Table) -> TableBuf {
    let mut copy = TableBuf::default();
    table.iter().for_each(|(key, value)| with_rebuilt(value, &mut |value| copy.push(key, value)));
    copy
}

fn with_rebuilt(value: Value, take: &mut dyn FnMut(Value)) {
    match value {
        Value::Table(table) => take(Value::Table(rebuilt(table).as_table())),
        Value::Array(array) => {
            let mut items = TableBuf::default();
            array.iter().for_each(|item| with_rebuilt(item, &mut |item| items.push("", item)));
            take(Value::Array(items.as_table().iter().map(|(_, item)| item).collect::<ArrayBuf>().as_array()));
        }
        _ => take(value),
    }
}
