//! Checks the properties of a publish, and makes the changes to them that RabbitMQ makes.

use crate::arguments::{Check, parse_integer, type_name};
use crate::delay::DELAY;
use crate::error::{Error, refusal};
use crate::ids::ChannelId;
use crate::message::{ExtraKey, ExtraKeys};
use crate::names::REPLY_TO;
use crate::session::Sessions;
use crate::time::{Micros, NEVER};
use leveret_codec::{BStr, Properties, Table, TableBuf, Value};

/// A header that gives a message another routing key once the default exchange has found its queue.
const KEPT_KEY: &str = "x-leveret-key";

/// What the broker takes from the properties of a publish.
pub(super) struct Checked {
    pub ttl: Micros,
    /// The encoded properties, if consumers must get other ones than were published.
    pub rewritten: Option<Vec<u8>>,
    /// From `CC` and `BCC`.
    pub extra_keys: Vec<u8>,
    pub has_delay: bool,
}

#[inline(always)]
pub(super) fn check(properties: &Properties, channel: ChannelId, sessions: &Sessions) -> Result<Checked, Error> {
    let reply_to =
        match properties.reply_to.filter(|name| *name == REPLY_TO).map(|_| sessions[channel].reply_consumer()) {
            None => None,
            Some(Some(replies)) => Some(replies.name.as_ref()),
            Some(None) => return Err(refusal!(PreconditionFailed, "fast reply consumer does not exist")),
        };
    let millis = properties.expiration.map(parse_expiration).transpose()?;
    let ttl = millis.map_or(NEVER, |millis| millis * 1000);
    let mut checked = Checked { ttl, rewritten: None, extra_keys: Vec::new(), has_delay: false };
    // Consumers get "007" as "7".
    let is_odd = |text: &BStr| text.len() > 1 && matches!(text[0], b'0' | b'+' | b'-');
    let expiration = millis.filter(|_| properties.expiration.is_some_and(is_odd)).map(|millis| millis.to_string());
    let headers = match properties.headers {
        Some(headers) if !headers.as_bytes().is_empty() => read_headers(headers, &mut checked)?,
        _ => None,
    };
    if let Some(claimed) = properties.user_id {
        let user = sessions.connection_of(channel).user();
        if claimed != user {
            return Err(refusal!(
                PreconditionFailed,
                "user_id property set to '{claimed}' but authenticated user was '{user}'"
            ));
        }
    }
    checked.rewritten = (reply_to.is_some() || expiration.is_some() || headers.is_some()).then(|| {
        Properties {
            reply_to: reply_to.or(properties.reply_to),
            expiration: expiration.as_ref().map(BStr::new).or(properties.expiration),
            headers: headers.as_ref().map(TableBuf::as_table).or(properties.headers),
            ..*properties
        }
        .encode()
    });
    Ok(checked)
}

fn parse_expiration(text: &BStr) -> Result<u64, Error> {
    match parse_integer(text).map(|millis| (millis, Check::Expiry.number_problem(millis))) {
        Some((millis, None)) => Ok(millis as u64),
        Some((_, Some(problem))) => Err(refusal!(PreconditionFailed, "invalid expiration '{text}': {problem}")),
        None => Err(refusal!(PreconditionFailed, "invalid expiration '{text}': no_integer")),
    }
}

/// Notes the headers that mean something to the broker, and returns the headers if consumers must get other ones.
#[inline]
fn read_headers(headers: Table, checked: &mut Checked) -> Result<Option<TableBuf>, Error> {
    let portable = headers.with_portable_tags();
    let mut changes_routing = false;
    for (key, _) in headers.iter() {
        checked.has_delay |= key == DELAY;
        changes_routing |= key == "CC" || key == "BCC" || key == KEPT_KEY;
    }
    if !changes_routing {
        return Ok(portable);
    }
    for name in ["CC", "BCC"] {
        let Some(value) = headers.get(name) else { continue };
        let keys = value.as_array().ok_or_else(|| {
            let kind = type_name(value);
            refusal!(PreconditionFailed, "invalid message: {{unacceptable_type_in_header,\"{name}\",{kind}}}")
        })?;
        for key in keys.iter().filter_map(Value::as_text) {
            ExtraKeys::append(&mut checked.extra_keys, ExtraKey { key, is_blind: name == "BCC" });
        }
    }
    let all = portable.as_ref().map_or(headers, TableBuf::as_table);
    Ok(Some(all.iter().filter(|(key, _)| *key != "BCC" && *key != KEPT_KEY).collect()))
}

#[cold]
pub(super) fn kept_key<'a>(exchange: &BStr, headers: Option<Table<'a>>) -> Result<Option<&'a BStr>, Error> {
    let Some(value) = headers.and_then(|headers| headers.get(KEPT_KEY)) else { return Ok(None) };
    let key = value.as_text().filter(|key| key.len() <= 255 && exchange.is_empty());
    key.map(Some).ok_or_else(|| refusal!(PreconditionFailed, "{KEPT_KEY} takes a routing key, on the default exchange"))
}
