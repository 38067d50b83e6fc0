//! One exchange's bindings, arranged for the kind of look-up that its type needs.

use super::headers::{self, HeadersIndex};
use super::topic::{self, TopicTrie};
use crate::ids::{ExchangeId, QueueId, RecordId};
use crate::message::Message;
use crate::names::{Keys, NameMap};
use leveret_codec::{BStr, BString, TableBuf};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Destination {
    Queue(QueueId),
    Exchange(ExchangeId),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Binding {
    pub source: ExchangeId,
    pub destination: Destination,
    pub key: BString,
    /// Sorted by key, since their order does not tell bindings apart.
    pub arguments: TableBuf,
}

/// Bindings, sorted. Where they are listed by destination, each has the id of its record if it is stored.
pub(super) type Bindings = BTreeMap<Binding, Option<RecordId>>;

/// Destinations, each with the number of bindings that put it here.
#[derive(Default)]
pub(super) struct Destinations(BTreeMap<Destination, u32>);

impl Destinations {
    pub fn add(&mut self, destination: Destination) {
        *self.0.entry(destination).or_default() += 1;
    }

    pub fn remove(&mut self, destination: Destination) {
        if let Some(count) = self.0.remove(&destination).filter(|&count| count > 1) {
            self.0.insert(destination, count - 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn add_to(&self, found: &mut Vec<Destination>) {
        self.0.keys().for_each(|&destination| found.push(destination));
    }
}

enum Matcher {
    Direct(NameMap<Destinations>),
    Fanout(Destinations),
    Topic(TopicTrie),
    Headers(HeadersIndex),
}

/// An exchange's type, with its bindings arranged for that type's kind of look-up.
pub(super) struct Routes {
    matcher: Matcher,
    bindings: Bindings,
}

impl Routes {
    /// `None` if there is no such type.
    pub fn new(kind: &BStr, keys: Keys) -> Option<Self> {
        let matcher = match &**kind {
            b"direct" => Matcher::Direct(NameMap::with_hasher(keys)),
            b"fanout" => Matcher::Fanout(Destinations::default()),
            b"topic" => Matcher::Topic(TopicTrie::new(keys)),
            b"headers" => Matcher::Headers(HeadersIndex::new(keys)),
            _ => return None,
        };
        Some(Self { matcher, bindings: Bindings::new() })
    }

    pub fn kind(&self) -> &'static str {
        match self.matcher {
            Matcher::Direct(_) => "direct",
            Matcher::Fanout(_) => "fanout",
            Matcher::Topic(_) => "topic",
            Matcher::Headers(_) => "headers",
        }
    }

    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    /// Adds the destinations of the bindings that match a message.
    #[inline]
    pub fn find(&self, message: &Message, scratch: &mut Scratch, found: &mut Vec<Destination>) {
        match &self.matcher {
            Matcher::Direct(by_key) => {
                message.routing_keys().filter_map(|key| by_key.get(key)).for_each(|bound| bound.add_to(found));
            }
            Matcher::Fanout(all) => all.add_to(found),
            Matcher::Topic(trie) => message.routing_keys().for_each(|key| trie.find(key, &mut scratch.topic, found)),
            Matcher::Headers(index) => {
                index.find(message.properties().headers.unwrap_or_default(), &mut scratch.headers, found);
            }
        }
    }

    /// False if it was there already.
    pub fn bind(&mut self, binding: &Binding) -> bool {
        if self.bindings.insert(binding.clone(), None).is_some() {
            return false;
        }
        match &mut self.matcher {
            Matcher::Direct(by_key) => by_key.entry(binding.key.clone()).or_default().add(binding.destination),
            Matcher::Fanout(all) => all.add(binding.destination),
            Matcher::Topic(trie) => trie.add(&binding.key, binding.destination),
            Matcher::Headers(index) => index.add(binding),
        }
        true
    }

    /// False if it was not there.
    pub fn unbind(&mut self, binding: &Binding) -> bool {
        if self.bindings.remove(binding).is_none() {
            return false;
        }
        match &mut self.matcher {
            Matcher::Direct(by_key) => {
                let destinations = &mut by_key[&binding.key];
                destinations.remove(binding.destination);
                if destinations.is_empty() {
                    by_key.swap_remove(&binding.key);
                }
            }
            Matcher::Fanout(all) => all.remove(binding.destination),
            Matcher::Topic(trie) => trie.remove(&binding.key, binding.destination),
            Matcher::Headers(index) => index.remove(binding),
        }
        true
    }
}

/// Buffers that each look-up reuses.
#[derive(Default)]
pub(super) struct Scratch {
    topic: topic::Scratch,
    headers: headers::Scratch,
}
