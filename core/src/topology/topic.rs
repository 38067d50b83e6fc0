//! Topic bindings as a trie of words. A key walks all matching branches at once, so `#` needs no backtracking.

use super::routes::{Destination, Destinations};
use crate::names::{Keys, NameMap};
use leveret_codec::BStr;
use slab::Slab;

const ROOT: usize = 0;

struct Node {
    words: NameMap<usize>,
    star: Option<usize>,
    hash: Option<usize>,
    /// It was reached by `#`, so it also takes any further word.
    is_hash: bool,
    destinations: Destinations,
}

impl Node {
    fn new(keys: Keys, is_hash: bool) -> Self {
        Self {
            words: NameMap::with_hasher(keys),
            star: None,
            hash: None,
            is_hash,
            destinations: Destinations::default(),
        }
    }

    fn child(&self, word: &[u8]) -> Option<usize> {
        match word {
            b"*" => self.star,
            b"#" => self.hash,
            _ => self.literal(word),
        }
    }

    #[inline]
    fn literal(&self, word: &[u8]) -> Option<usize> {
        self.words.get(BStr::new(word)).copied()
    }

    fn set_child(&mut self, word: &[u8], child: Option<usize>) {
        match (word, child) {
            (b"*", _) => self.star = child,
            (b"#", _) => self.hash = child,
            (_, Some(child)) => _ = self.words.insert(word.into(), child),
            (_, None) => _ = self.words.swap_remove(BStr::new(word)),
        }
    }

    fn is_empty(&self) -> bool {
        self.words.is_empty() && self.star.is_none() && self.hash.is_none() && self.destinations.is_empty()
    }
}

/// The nodes that the key has reached, before and after a word.
#[derive(Default)]
pub(super) struct Scratch {
    live: Vec<usize>,
    next: Vec<usize>,
}

pub(super) struct TopicTrie {
    nodes: Slab<Node>,
    keys: Keys,
}

/// An empty word is a word, but the empty key has none.
#[inline]
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(usize::from(key.is_empty()))
}

impl TopicTrie {
    pub fn new(keys: Keys) -> Self {
        Self { nodes: Slab::from_iter([(ROOT, Node::new(keys, false))]), keys }
    }

    pub fn add(&mut self, pattern: &[u8], destination: Destination) {
        let mut at = ROOT;
        for word in words(pattern) {
            at = self.nodes[at].child(word).unwrap_or_else(|| {
                let child = self.nodes.insert(Node::new(self.keys, word == b"#"));
                self.nodes[at].set_child(word, Some(child));
                child
            });
        }
        self.nodes[at].destinations.add(destination);
    }

    pub fn remove(&mut self, pattern: &[u8], destination: Destination) {
        let (mut at, mut path) = (ROOT, Vec::new());
        for word in words(pattern) {
            path.push((at, word));
            at = self.nodes[at].child(word).expect("a bound pattern");
        }
        self.nodes[at].destinations.remove(destination);
        while let Some((parent, word)) = path.pop().filter(|_| self.nodes[at].is_empty()) {
            self.nodes.remove(at);
            self.nodes[parent].set_child(word, None);
            at = parent;
        }
    }

    #[inline]
    pub fn find(&self, key: &[u8], Scratch { live, next }: &mut Scratch, found: &mut Vec<Destination>) {
        live.clear();
        self.reach(Some(ROOT), live);
        for word in words(key) {
            next.clear();
            for &at in live.iter() {
                let node = &self.nodes[at];
                self.reach(node.literal(word), next);
                self.reach(node.star, next);
                if node.is_hash {
                    next.push(at);
                }
            }
            if next.len() > 1 {
                next.sort_unstable();
                next.dedup();
            }
            std::mem::swap(live, next);
        }
        live.iter().for_each(|&at| self.nodes[at].destinations.add_to(found));
    }

    /// Reaching a node reaches the `#`s behind it too, since they can match no word.
    #[inline]
    fn reach(&self, node: Option<usize>, live: &mut Vec<usize>) {
        live.extend(std::iter::successors(node, |&at| self.nodes[at].hash));
    }
}
