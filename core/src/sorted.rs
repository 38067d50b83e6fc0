//! Ordered collections and a sort that cost little code.
//!
//! The standard library's take 5 to 10 kB of wasm for each type that they are used with, and there are some forty here.

use std::borrow::Borrow;
use std::cmp::Ordering;

const CHUNK: usize = 128;

/// A map in sorted chunks. A change moves at most one chunk, and for every 64 changes the list of chunks.
#[derive(Debug, Clone)]
pub struct SortedMap<K, V> {
    /// None is empty.
    chunks: Vec<Vec<(K, V)>>,
    len: usize,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self { chunks: Vec::new(), len: 0 }
    }
}

/// The first index below `len` that is not `is_before`.
#[inline(never)]
fn partition(len: usize, is_before: &dyn Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if is_before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// The methods are those of `BTreeMap`.
#[allow(missing_docs)]
impl<K: Ord, V> SortedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The chunk and the index where the key is or would go, and whether it is there.
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> (usize, usize, bool)
    where
        K: Borrow<Q>,
    {
        let Some(last) = self.chunks.len().checked_sub(1) else { return (0, 0, false) };
        // Many keys are numbers that only rise, or the only one.
        let end = self.chunks[last].len() - 1;
        if self.chunks[last][end].0.borrow() == key {
            return (last, end, true);
        }
        let at = partition(last, &|at| self.chunks[at + 1][0].0.borrow() <= key);
        let chunk = &self.chunks[at];
        let index = partition(chunk.len(), &|index| chunk[index].0.borrow() < key);
        (at, index, chunk.get(index).is_some_and(|entry| entry.0.borrow() == key))
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (at, index, is_there) = self.find(key);
        is_there.then(|| &self.chunks[at][index].1)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (at, index, is_there) = self.find(key);
        is_there.then(|| &mut self.chunks[at][index].1)
    }

    pub fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.find(key).2
    }

    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (at, index, is_there) = self.find(&key);
        if is_there {
            return Some(std::mem::replace(&mut self.chunks[at][index].1, value));
        }
        self.insert_at(at, index, (key, value));
        None
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let (at, index, is_there) = self.find(&key);
        if is_there { &mut self.chunks[at][index].1 } else { self.insert_at(at, index, (key, make())) }
    }

    #[inline(never)]
    fn insert_at(&mut self, mut at: usize, mut index: usize, entry: (K, V)) -> &mut V {
        if self.chunks.get(at).is_none_or(|chunk| chunk.len() == CHUNK) {
            let upper = self.chunks.get_mut(at).map(|chunk| chunk.split_off(CHUNK / 2));
            self.chunks.insert(at + usize::from(upper.is_some()), upper.unwrap_or_default());
            if index > CHUNK / 2 {
                (at, index) = (at + 1, index - CHUNK / 2);
            }
        }
        self.len += 1;
        self.chunks[at].insert(index, entry);
        &mut self.chunks[at][index].1
    }

    #[inline(never)]
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (at, index, true) = self.find(key) else { return None };
        self.len -= 1;
        let (_, value) = self.chunks[at].remove(index);
        if self.chunks[at].is_empty() {
            self.chunks.remove(at);
        }
        Some(value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K) -> bool) {
        self.chunks.iter_mut().for_each(|chunk| chunk.retain(|entry| keep(&entry.0)));
        self.chunks.retain(|chunk| !chunk.is_empty());
        self.len = self.chunks.iter().map(Vec::len).sum();
    }

    #[inline]
    pub fn iter(&self) -> Entries<'_, K, V> {
        Entries { chunk: [].iter(), rest: self.chunks.iter() }
    }

    /// The entries from this key on.
    pub fn iter_from(&self, key: &K) -> Entries<'_, K, V> {
        let (at, index, _) = self.find(key);
        let mut rest = self.chunks[at..].iter();
        Entries { chunk: rest.next().map_or([].iter(), |chunk| chunk[index..].iter()), rest }
    }

    #[inline]
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.chunks.into_iter().flatten()
    }
}

/// The entries of a [`SortedMap`], in order.
pub struct Entries<'a, K, V> {
    chunk: std::slice::Iter<'a, (K, V)>,
    rest: std::slice::Iter<'a, Vec<(K, V)>>,
}

impl<'a, K, V> Iterator for Entries<'a, K, V> {
    type Item = (&'a K, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.chunk.len() == 0 {
            self.chunk = self.rest.next()?.iter();
        }
        self.chunk.next().map(|(key, value)| (key, value))
    }
}

/// A set, as a [`SortedMap`].
#[derive(Debug, Clone)]
pub struct SortedSet<K>(SortedMap<K, ()>);

impl<K> Default for SortedSet<K> {
    fn default() -> Self {
        Self(SortedMap::default())
    }
}

/// The methods are those of `BTreeSet`.
#[allow(missing_docs)]
impl<K: Ord> SortedSet<K> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn insert(&mut self, key: K) -> bool {
        self.0.insert(key, ()).is_none()
    }

    pub fn remove(&mut self, key: &K) -> bool {
        self.0.remove(key).is_some()
    }

    pub fn retain(&mut self, keep: impl FnMut(&K) -> bool) {
        self.0.retain(keep);
    }

    #[inline]
    pub fn first(&self) -> Option<&K> {
        self.0.chunks.first().map(|chunk| &chunk[0].0)
    }

    pub fn iter(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    /// A copy, to go through while the set changes.
    #[inline(never)]
    pub fn to_vec(&self) -> Vec<K>
    where
        K: Clone,
    {
        let mut keys = Vec::with_capacity(self.len());
        self.iter().for_each(|key| keys.push(key.clone()));
        keys
    }
}

impl<K: Ord> FromIterator<K> for SortedSet<K> {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let mut set = Self::default();
        keys.into_iter().for_each(|key| _ = set.insert(key));
        set
    }
}

/// A stable sort, which is quick on what is sorted already.
#[inline]
pub fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    if items.len() > 1 {
        for (a, b) in swaps_to_sort(items.len(), &|a, b| key(&items[a]).cmp(&key(&items[b]))) {
            items.swap(a, b);
        }
    }
}

#[inline(never)]
fn swaps_to_sort(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    if (1..len).all(|index| compare(index - 1, index).is_le()) {
        return Vec::new();
    }
    let mut sources = sorted_indices(len, compare);
    // Each cycle of the permutation is followed once.
    let mut swaps = Vec::with_capacity(len);
    for start in 0..len {
        let mut at = start;
        while sources[at] != at {
            let source = std::mem::replace(&mut sources[at], at);
            if source != start {
                swaps.push((at, source));
                at = source;
            }
        }
    }
    swaps
}

/// A merge sort, from runs of one upwards.
fn sorted_indices(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut runs: Vec<usize> = (0..len).collect();
    let (mut merged, mut width) = (runs.clone(), 1);
    while width < len {
        for (pair, into) in runs.chunks(2 * width).zip(merged.chunks_mut(2 * width)) {
            let middle = width.min(pair.len());
            let (mut left, mut right) = (0, middle);
            for slot in into {
                let is_left = right == pair.len() || (left < middle && compare(pair[left], pair[right]).is_le());
                let next = if is_left { &mut left } else { &mut right };
                *slot = pair[*next];
                *next += 1;
            }
        }
        std::mem::swap(&mut runs, &mut merged);
        width *= 2;
    }
    runs
}
