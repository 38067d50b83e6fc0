//! Reads the fuzzer's bytes as choices. Past their end, every choice is the first.

pub struct Dice<'a>(pub &'a [u8]);

impl<'a> Dice<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        let high = if limit > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % limit.max(1)
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn flag(&mut self) -> bool {
        self.one_in(2)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let length = self.below(most + 1).min(self.0.len());
        self.0.split_off(..length).unwrap_or_default()
    }

    /// Mostly small, and sometimes at the edge of a type.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..192 => u64::from(small % 12),
            large => (1u64 << (large % 64)).wrapping_mul(self.pick(&[1, 2])).wrapping_sub(self.pick(&[0, 1])),
        }
    }
}
