//! Tables of numbers, in the form that pages and checkpoints have them.
//!
//! Most columns stay the same from row to row, or rise by the same step. So a row says which columns have changed their
//! step, and gives only those steps. The entries of like messages then take one byte each.

use integer_encoding::VarInt;

const MOST_COLUMNS: usize = 17;

/// The last row, and how it differed from the one before.
#[derive(Default)]
pub(super) struct Rows {
    last: [u64; MOST_COLUMNS],
    steps: [u64; MOST_COLUMNS],
}

impl Rows {
    pub fn write(&mut self, row: &[u64], out: &mut Vec<u8>) {
        let mut changed = 0;
        for (column, ((&value, last), step)) in row.iter().zip(&mut self.last).zip(&mut self.steps).enumerate() {
            let new_step = value.wrapping_sub(std::mem::replace(last, value));
            changed |= u64::from(std::mem::replace(step, new_step) != new_step) << column;
        }
        put(changed, out);
        while changed != 0 {
            put(self.steps[changed.trailing_zeros() as usize] as i64, out);
            changed &= changed - 1;
        }
    }

    /// `None` at the end of the bytes.
    #[inline]
    pub fn read<const COLUMNS: usize>(&mut self, bytes: &mut &[u8]) -> Option<[u64; COLUMNS]> {
        self.step(COLUMNS, bytes)?;
        self.last.first_chunk().copied()
    }

    fn step(&mut self, columns: usize, bytes: &mut &[u8]) -> Option<()> {
        let mut changed: u64 = take(bytes)?;
        while changed != 0 {
            *self.steps.get_mut(changed.trailing_zeros() as usize)? = take::<i64>(bytes)? as u64;
            changed &= changed - 1;
        }
        self.last[..columns].iter_mut().zip(&self.steps).for_each(|(last, &step)| *last = last.wrapping_add(step));
        Some(())
    }
}

#[inline]
fn put(number: impl VarInt, out: &mut Vec<u8>) {
    let mut bytes = [0; 10];
    match number.encode_var(&mut bytes) {
        1 => out.push(bytes[0]),
        length => out.extend_from_slice(&bytes[..length]),
    }
}

#[inline]
fn take<Number: VarInt>(bytes: &mut &[u8]) -> Option<Number> {
    let (number, length) = Number::decode_var(bytes)?;
    *bytes = &bytes[length..];
    Some(number)
}
