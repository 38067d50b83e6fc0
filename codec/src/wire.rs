//! The primitive field types.

use crate::{BStr, DecodeError};

pub(crate) struct Reader<'a> {
    pub rest: &'a [u8],
    pub max_nesting: u8,
    /// Adjacent booleans share a byte: the byte, and the mask of its next bit (0 when there is none).
    bits: (u8, u8),
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(rest: &'a [u8], max_nesting: u8) -> Self {
        Self { rest, max_nesting, bits: (0, 0) }
    }

    #[inline]
    pub fn read<T: Field<'a>>(&mut self) -> Result<T, DecodeError> {
        T::read(self)
    }

    /// As `read`, sharing one copy of the code for each type.
    #[inline(never)]
    pub fn read_cold<T: Field<'a>>(&mut self) -> Result<T, DecodeError> {
        T::read(self)
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        let (taken, rest) = self.rest.split_at_checked(length).ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        (self.rest, self.bits) = (rest, (0, 0));
        Ok(*taken)
    }

    #[inline]
    pub fn finish(self) -> Result<(), DecodeError> {
        if self.rest.is_empty() { Ok(()) } else { Err(DecodeError::TrailingBytes) }
    }
}

pub(crate) struct Writer<'a> {
    pub out: &'a mut Vec<u8>,
    /// The mask of the next free bit in the last byte, or 0.
    bit: u8,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, bit: 0 }
    }

    #[inline]
    pub fn write<'f>(&mut self, field: impl Field<'f>) -> &mut Self {
        field.write(self);
        self
    }

    /// As `write`, sharing one copy of the code for each type.
    #[inline(never)]
    pub fn write_cold<'f>(&mut self, field: impl Field<'f>) -> &mut Self {
        self.write(field)
    }

    /// Writes what `fill` writes, behind its 32-bit length.
    #[inline]
    pub fn sized(&mut self, fill: impl FnOnce(&mut Self)) {
        self.write(0u32);
        let start = self.out.len();
        fill(self);
        let length = (self.out.len() - start) as u32;
        self.out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}

pub(crate) trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
    fn write(self, writer: &mut Writer);
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Field<'_> for $number {
            #[inline]
            fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
                reader.array().map(Self::from_be_bytes)
            }

            #[inline]
            fn write(self, writer: &mut Writer) {
                writer.bit = 0;
                writer.out.extend_from_slice(&self.to_be_bytes());
            }
        }
    )*};
}
numbers!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

impl Field<'_> for bool {
    #[inline]
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        let (byte, mask) = if reader.bits.1 == 0 { (reader.read()?, 1) } else { reader.bits };
        reader.bits = (byte, mask << 1);
        Ok(byte & mask != 0)
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        if writer.bit == 0 {
            writer.out.push(0);
            writer.bit = 1;
        }
        if let (true, Some(byte)) = (self, writer.out.last_mut()) {
            *byte |= writer.bit;
        }
        writer.bit <<= 1;
    }
}

/// A short string. Writing cuts it to 255 bytes.
impl<'a> Field<'a> for &'a BStr {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length: u8 = reader.read()?;
        reader.take(length.into()).map(BStr::new)
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        let length = self.len().min(255);
        writer.write(length as u8).out.extend_from_slice(&self[..length]);
    }
}

/// A long string.
impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length: u32 = reader.read()?;
        reader.take(length as usize)
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        writer.write(self.len() as u32).out.extend_from_slice(self);
    }
}
