//! Converts between the JSON notation of a case and AMQP's bodies, tables and properties.

use crate::host::Received;
use leveret_codec::{ArrayBuf, BStr, Properties, Table, TableBuf, Value};
use serde_json::{Value as Json, json};

pub fn bytes_of(spec: &Json) -> Vec<u8> {
    if let Some(length) = spec["$fill"].as_u64() {
        (0..length).map(|index| (index % 251) as u8).collect()
    } else if let Some(hex) = spec["$bytes"].as_str() {
        (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
    } else {
        spec.as_str().expect("a body").into()
    }
}

/// One value, or the items of an array.
pub fn one_or_many(json: &Json) -> &[Json] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

pub fn table_of(json: &Json) -> TableBuf {
    let mut table = TableBuf::default();
    for (key, value) in json.as_object().into_iter().flatten() {
        push(&mut table, key, value);
    }
    table
}

fn push(table: &mut TableBuf, key: &str, json: &Json) {
    match json {
        Json::Null => table.push(key, Value::Void),
        Json::Bool(flag) => table.push(key, Value::Bool(*flag)),
        Json::String(text) => table.push(key, Value::text(text)),
        Json::Number(number) => table.push(key, narrowest(number.as_f64().unwrap())),
        Json::Array(items) => {
            let mut entries = TableBuf::default();
            items.iter().for_each(|item| push(&mut entries, "", item));
            let array: ArrayBuf = entries.as_table().iter().map(|(_, value)| value).collect();
            table.push(key, Value::Array(array.as_array()));
        }
        _ if json["$bytes"].is_string() => table.push(key, Value::Bytes(&bytes_of(json))),
        _ => match json["!"].as_str() {
            Some(kind) => table.push(key, typed(kind, &json["value"])),
            None => table.push(key, Value::Table(table_of(json).as_table())),
        },
    }
}

/// The type that amqplib gives a plain number.
fn narrowest(number: f64) -> Value<'static> {
    if number.fract() != 0.0 || number.abs() >= 2f64.powi(63) {
        return Value::F64(number);
    }
    let n = number as i64;
    n.try_into()
        .map(Value::I8)
        .or(n.try_into().map(Value::I16))
        .or(n.try_into().map(Value::I32))
        .unwrap_or(Value::I64(n))
}

fn typed(kind: &str, value: &Json) -> Value<'static> {
    let n = || value.as_f64().expect("a number");
    match kind {
        "byte" | "int8" => Value::I8(n() as i8),
        "unsignedbyte" | "uint8" => Value::U8(n() as u8),
        "short" | "int16" => Value::I16(n() as i16),
        "unsignedshort" | "uint16" => Value::U16(n() as u16),
        "int" | "int32" => Value::I32(n() as i32),
        "unsignedint" | "uint32" => Value::U32(n() as u32),
        "long" | "int64" => Value::I64(n() as i64),
        "float" => Value::F32(n() as f32),
        "double" | "float64" => Value::F64(n()),
        "timestamp" => Value::Timestamp(n() as u64),
        "decimal" => Value::Decimal {
            places: value["places"].as_u64().unwrap() as u8,
            digits: value["digits"].as_u64().unwrap() as u32,
        },
        _ => panic!("unknown value type {kind}"),
    }
}

/// The encoded properties for amqplib's publish options.
pub fn properties_of(options: &Json) -> Vec<u8> {
    let stringify = |json: &Json| json.as_str().map_or_else(|| json.to_string(), String::from);
    let mut headers = options["headers"].clone();
    for name in ["CC", "BCC"] {
        if let Some(keys) = options.get(name) {
            headers[name] = one_or_many(keys).iter().map(stringify).collect();
        }
    }
    let (headers, expiration) = (table_of(&headers), options.get("expiration").map(stringify));
    let text = |key: &str| options[key].as_str().map(BStr::new);
    let delivery_mode = match (&options["persistent"], &options["deliveryMode"]) {
        (Json::Bool(true), _) | (Json::Null, Json::Bool(true)) => Some(2),
        (Json::Bool(false), _) => Some(1),
        (_, mode) => mode.as_u64().map(|mode| mode as u8),
    };
    Properties {
        content_type: text("contentType"),
        content_encoding: text("contentEncoding"),
        headers: Some(headers.as_table()),
        delivery_mode,
        priority: options["priority"].as_u64().map(|priority| priority as u8),
        correlation_id: text("correlationId"),
        reply_to: text("replyTo"),
        expiration: expiration.as_ref().map(BStr::new),
        message_id: text("messageId"),
        timestamp: options["timestamp"].as_u64(),
        kind: text("type"),
        user_id: text("userId"),
        app_id: text("appId"),
        cluster_id: None,
    }
    .encode()
}

fn describe_bytes(bytes: &[u8]) -> Json {
    json!({ "$bytes": bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>() })
}

fn describe_body(body: &[u8]) -> Json {
    if body.len() > 256 {
        return match body.iter().enumerate().position(|(index, &byte)| byte != (index % 251) as u8) {
            None => json!({ "$fill": body.len() }),
            Some(wrong) => json!({ "$length": body.len(), "$firstWrongByte": wrong }),
        };
    }
    match str::from_utf8(body) {
        Ok(text) if !text.contains(|c| c < ' ' || c == '\u{fffd}') => json!(text),
        _ => describe_bytes(body),
    }
}

fn describe_table(table: Table) -> Json {
    table.iter().map(|(key, value)| (key.to_string(), describe_value(value))).collect()
}

fn describe_value(value: Value) -> Json {
    match value {
        Value::Void => Json::Null,
        Value::Bool(flag) => json!(flag),
        Value::F32(number) => json!(f64::from(number)),
        Value::F64(number) => json!(number),
        Value::Decimal { places, digits } => json!({ "!": "decimal", "value": { "places": places, "digits": digits } }),
        Value::Timestamp(seconds) => json!({ "!": "timestamp", "value": seconds }),
        Value::Text(text) => json!(text.to_string()),
        Value::Bytes(bytes) => describe_bytes(bytes),
        Value::Array(array) => array.iter().map(describe_value).collect(),
        Value::Table(table) => describe_table(table),
        integer => json!(integer.as_integer().unwrap()),
    }
}

/// Adds the route, the body, the properties and the headers to `fields`.
pub fn describe_message(mut fields: Json, exchange: &BStr, routing_key: &BStr, message: &Received) -> Json {
    fields["exchange"] = json!(exchange.to_string());
    fields["routingKey"] = json!(routing_key.to_string());
    fields["body"] = describe_body(&message.body);
    let all = Properties::decode(&message.properties, u8::MAX).unwrap();
    let text = |text: Option<&BStr>| json!(text.map(BStr::to_string));
    let properties = [
        ("contentType", text(all.content_type)),
        ("contentEncoding", text(all.content_encoding)),
        ("deliveryMode", json!(all.delivery_mode)),
        ("priority", json!(all.priority)),
        ("correlationId", text(all.correlation_id)),
        ("replyTo", text(all.reply_to)),
        ("expiration", text(all.expiration)),
        ("messageId", text(all.message_id)),
        ("timestamp", json!(all.timestamp)),
        ("type", text(all.kind)),
        ("userId", text(all.user_id)),
        ("appId", text(all.app_id)),
        ("clusterId", text(all.cluster_id)),
    ];
    for (name, value) in properties.into_iter().filter(|(_, value)| !value.is_null()) {
        fields["properties"][name] = value;
    }
    if let Some(table) = all.headers.filter(|table| !table.as_bytes().is_empty()) {
        let mut headers = describe_table(table);
        for death in headers.get_mut("x-death").and_then(Json::as_array_mut).into_iter().flatten() {
            if let Some(time) = death.pointer_mut("/time/value").filter(|time| time.is_number()) {
                *time = json!("<time>");
            }
        }
        fields["headers"] = headers;
    }
    fields
}
