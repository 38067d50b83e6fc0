//! The memory and the disk space that each queue's messages take, whether they are ready, unacked or on their way out.

use crate::ids::{AccountId, Arena};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Space {
    Memory,
    Disk,
}

/// Bytes, indexed by [`Space`].
pub(super) type Cost = [u64; 2];

/// The highest cap with which these amounts add up to no more than the budget.
pub(crate) fn fair_share(mut amounts: Vec<u64>, mut budget: u64) -> u64 {
    amounts.sort_unstable();
    for (index, &amount) in amounts.iter().enumerate() {
        let share = budget / (amounts.len() - index) as u64;
        if amount >= share {
            return share;
        }
        budget -= amount;
    }
    amounts.last().unwrap_or(&0) + budget
}

#[derive(Default)]
struct Account {
    used: Cost,
    /// Someone wants to know when the account falls below this.
    watched_below: Cost,
}

#[derive(Default)]
pub(crate) struct Accounts {
    accounts: Arena<AccountId, Account>,
    /// A watched account has fallen below its mark, or has been closed.
    has_eased: bool,
}

impl Accounts {
    pub fn open(&mut self) -> AccountId {
        self.accounts.insert(Account::default())
    }

    pub fn close(&mut self, id: AccountId) {
        self.has_eased |= self.accounts.remove(id).is_some_and(|account| account.watched_below != [0; 2]);
    }

    #[inline]
    pub(super) fn charge(&mut self, id: AccountId, cost: Cost) {
        if let Some(Account { used, .. }) = self.accounts.get_mut(id) {
            *used = [used[0] + cost[0], used[1] + cost[1]];
        }
    }

    #[inline]
    pub(super) fn refund(&mut self, id: AccountId, cost: Cost) {
        let Some(Account { used, watched_below }) = self.accounts.get_mut(id) else { return };
        *used = [used[0] - cost[0], used[1] - cost[1]];
        if used[0] < watched_below[0] || used[1] < watched_below[1] {
            (*watched_below, self.has_eased) = ([0; 2], true);
        }
    }

    /// `None` if the account is closed.
    pub fn used(&self, id: AccountId, space: Space) -> Option<u64> {
        Some(self.accounts.get(id)?.used[space as usize])
    }

    pub fn ids(&self) -> impl Iterator<Item = AccountId> {
        self.accounts.iter().map(|(id, _)| id)
    }

    /// Makes [`has_eased`](Self::has_eased) true once the account takes less than this.
    pub fn watch(&mut self, id: AccountId, space: Space, below: u64) {
        self.accounts[id].watched_below[space as usize] = below;
    }

    #[inline]
    pub fn has_eased(&self) -> bool {
        self.has_eased
    }

    pub fn take_eased(&mut self) -> bool {
        std::mem::take(&mut self.has_eased)
    }
}
