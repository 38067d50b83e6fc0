//! How much memory or disk space one queue may take during a shortage.

use crate::config::Config;
use crate::ids::{AccountId, IdMap};
use crate::store::{Space, StorageRoom, Store, fair_share};

/// Working out a share looks at every queue, so the result is used for a while.
#[derive(Clone, Copy, Default)]
struct KnownShare {
    bytes: u64,
    /// The memory in use, or the free disk space, at that time.
    level: u64,
    uses_left: usize,
}

#[derive(Default)]
pub(super) struct Shares {
    known: [KnownShare; 2],
    /// What each queue has dead-lettered, during this shortage, into one that takes too much memory. It is charged to
    /// the first queue too, or else a publisher could fill the second unchecked by way of a short TTL.
    passed_on: IdMap<AccountId, (AccountId, u64)>,
}

/// A block ends a tenth below where it began, so that publishers are not stopped and started for each message.
pub(super) fn low_mark(bytes: u64) -> u64 {
    bytes - bytes / 10
}

/// Memory never grows past this by more than a message for each connection.
pub(super) fn memory_cap(config: &Config) -> u64 {
    let ceiling = config.memory_ceiling();
    ceiling.saturating_add((ceiling - config.memory_limit) / 2)
}

impl Shares {
    fn passed_on_by(&self, id: AccountId, space: Space) -> u64 {
        self.passed_on.get(&id).filter(|_| space == Space::Memory).map_or(0, |&(_, bytes)| bytes)
    }

    /// The small queues share a budget, which shrinks to nothing as the shortage grows.
    pub fn share(&mut self, space: Space, store: &Store, config: &Config) -> u64 {
        let (limit, cap, used) = (config.memory_limit, memory_cap(config), store.memory_used());
        let left = cap.saturating_sub(used) as f64 / (cap - limit).max(1) as f64;
        let (level, budget) = match space {
            Space::Memory => (used, (left.min(1.0) * (limit / 2) as f64) as u64),
            Space::Disk if store.room() == StorageRoom::Reserved => return 0,
            Space::Disk => (store.free_bytes(), store.free_bytes() / 2),
        };
        let known = &mut self.known[space as usize];
        if known.uses_left > 0 && known.level.abs_diff(level) <= budget / 32 {
            known.uses_left -= 1;
            return known.bytes;
        }
        let taken_by = |id| store.accounts().used(id, space).unwrap_or(0) + self.passed_on_by(id, space);
        let amounts: Vec<_> = store.accounts().ids().map(taken_by).collect();
        // If the queues take so little, other programs have filled the disk, and no worker's acks can make room.
        let is_futile = space == Space::Disk && amounts.iter().sum::<u64>() <= level;
        let uses_left = amounts.len();
        let bytes = if is_futile { 0 } else { fair_share(amounts, budget) };
        self.known[space as usize] = KnownShare { bytes, level, uses_left };
        bytes
    }

    /// Makes the shares be worked out again sooner.
    pub fn age(&mut self) {
        self.known.iter_mut().for_each(|share| share.uses_left = share.uses_left.saturating_sub(64));
    }

    /// If it does, the store says when it takes less.
    pub fn takes_at_least(&self, id: AccountId, space: Space, bytes: u64, store: &mut Store) -> bool {
        let passed_on = self.passed_on_by(id, space);
        let does = store.accounts().used(id, space).is_some_and(|used| used + passed_on >= bytes);
        if does {
            store.accounts_mut().watch(id, space, low_mark(bytes).saturating_sub(passed_on));
        }
        does
    }

    pub fn charge_passed_on(&mut self, source: AccountId, target: AccountId, bytes: u64) {
        self.passed_on.insert(source, (target, self.passed_on_by(source, Space::Memory) + bytes));
    }

    /// Each account that has passed messages on, with the last that it passed them to.
    pub fn charged_sources(&self) -> Vec<(AccountId, AccountId)> {
        self.passed_on.iter().map(|(&source, &(target, _))| (source, target)).collect()
    }

    pub fn clear_charge(&mut self, source: AccountId) {
        self.passed_on.swap_remove(&source);
    }
}
