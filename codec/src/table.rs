//! Field tables and arrays. They are checked once, when decoded, and then read in place.

use crate::wire::{Field, Reader, Writer};
use crate::{BStr, DecodeError};

/// A value in a table or an array. Variants are named for their Rust types.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal { places: u8, digits: u32 },
    Text(&'a BStr),
    Bytes(&'a [u8]),
    Array(Array<'a>),
    Timestamp(u64),
    Table(Table<'a>),
    Void,
}

impl<'a> Value<'a> {
    /// A string value.
    pub fn text(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::Text(BStr::new(text))
    }

    /// The value of an integer of any width. Clients disagree on which width to send.
    pub fn as_integer(self) -> Option<i64> {
        Some(match self {
            Self::I8(n) => n.into(),
            Self::U8(n) => n.into(),
            Self::I16(n) => n.into(),
            Self::U16(n) => n.into(),
            Self::I32(n) => n.into(),
            Self::U32(n) => n.into(),
            Self::I64(n) => n,
            _ => return None,
        })
    }

    /// The value of a number of any kind.
    pub fn as_number(self) -> Option<f64> {
        match self {
            Self::F32(number) => Some(number.into()),
            Self::F64(number) => Some(number),
            _ => self.as_integer().map(|number| number as f64),
        }
    }

    /// The bytes of a string.
    pub fn as_text(self) -> Option<&'a BStr> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The table, if this is one.
    pub fn as_table(self) -> Option<Table<'a>> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// The array, if this is one.
    pub fn as_array(self) -> Option<Array<'a>> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    /// Appends the value's tag and bytes.
    pub fn encode(self, out: &mut Vec<u8>) {
        Writer::new(out).write(self);
    }
}

/// Reading does not look inside a nested table or array; `check` does.
impl<'a> Field<'a> for Value<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match reader.read()? {
            b't' => Self::Bool(reader.read::<u8>()? != 0),
            b'b' => Self::I8(reader.read()?),
            b'B' => Self::U8(reader.read()?),
            b's' => Self::I16(reader.read()?),
            b'u' => Self::U16(reader.read()?),
            b'I' => Self::I32(reader.read()?),
            b'i' => Self::U32(reader.read()?),
            b'l' | b'L' => Self::I64(reader.read()?),
            b'f' => Self::F32(reader.read()?),
            b'd' => Self::F64(reader.read()?),
            b'D' => Self::Decimal { places: reader.read()?, digits: reader.read()? },
            b'S' => Self::text(reader.read::<&[u8]>()?),
            b'x' => Self::Bytes(reader.read()?),
            b'A' => Self::Array(Array(reader.read()?)),
            b'T' => Self::Timestamp(reader.read()?),
            b'F' => Self::Table(Table(reader.read()?)),
            b'V' => Self::Void,
            tag => return Err(DecodeError::UnknownFieldType(tag)),
        })
    }

    fn write(self, writer: &mut Writer) {
        match self {
            Self::Bool(flag) => writer.write_cold(b't').write_cold(u8::from(flag)),
            Self::I8(n) => writer.write_cold(b'b').write_cold(n),
            Self::U8(n) => writer.write_cold(b'B').write_cold(n),
            Self::I16(n) => writer.write_cold(b's').write_cold(n),
            Self::U16(n) => writer.write_cold(b'u').write_cold(n),
            Self::I32(n) => writer.write_cold(b'I').write_cold(n),
            Self::U32(n) => writer.write_cold(b'i').write_cold(n),
            Self::I64(n) => writer.write_cold(b'l').write_cold(n),
            Self::F32(n) => writer.write_cold(b'f').write_cold(n),
            Self::F64(n) => writer.write_cold(b'd').write_cold(n),
            Self::Decimal { places, digits } => writer.write_cold(b'D').write_cold(places).write_cold(digits),
            Self::Text(text) => writer.write_cold(b'S').write_cold(&**text),
            Self::Bytes(bytes) => writer.write_cold(b'x').write_cold(bytes),
            Self::Array(array) => writer.write_cold(b'A').write_cold(array.0),
            Self::Timestamp(seconds) => writer.write_cold(b'T').write_cold(seconds),
            Self::Table(table) => writer.write_cold(b'F').write_cold(table.0),
            Self::Void => writer.write_cold(b'V'),
        };
    }
}

/// Checks a container's entries, and shows `on_tag` the bytes from each value's tag on.
fn check<'a>(
    entries: &'a [u8],
    keyed: bool,
    (depth, limit): (u8, u8),
    on_tag: &mut impl FnMut(&'a [u8]),
) -> Result<(), DecodeError> {
    if depth >= limit {
        return Err(DecodeError::TooDeep(limit));
    }
    let mut reader = Reader::new(entries, limit);
    while !reader.rest.is_empty() {
        if keyed {
            reader.read::<&BStr>()?;
        }
        on_tag(reader.rest);
        match reader.read()? {
            Value::Table(table) => check(table.0, true, (depth + 1, limit), on_tag)?,
            Value::Array(array) => check(array.0, false, (depth + 1, limit), on_tag)?,
            _ => {}
        }
    }
    Ok(())
}

/// A borrowed field table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Table<'a>(&'a [u8]);

impl<'a> Table<'a> {
    /// Checks a table's entries, which come without their length.
    #[inline]
    pub fn decode(entries: &'a [u8], max_nesting: u8) -> Result<Self, DecodeError> {
        check(entries, true, (0, max_nesting), &mut |_| {})?;
        Ok(Self(entries))
    }

    /// The encoded entries, without their length.
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The entries in wire order.
    pub fn iter(self) -> impl Iterator<Item = (&'a BStr, Value<'a>)> {
        let mut reader = Reader::new(self.0, 0);
        std::iter::from_fn(move || Some((reader.read().ok()?, reader.read().ok()?)))
    }

    /// The first value under this key.
    pub fn get(self, key: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.find(key.as_ref())
    }

    #[inline(never)]
    fn find(self, key: &[u8]) -> Option<Value<'a>> {
        self.iter().find(|(name, _)| **name == *key).map(|(_, value)| value)
    }

    /// A copy with tag `L` written as `l`, or `None` if there is no `L`. Several clients cannot read `L`.
    pub fn with_portable_tags(self) -> Option<TableBuf> {
        let mut copy: Option<TableBuf> = None;
        if self.0.contains(&b'L') {
            let mut retag = |value: &[u8]| {
                if value.first() == Some(&b'L') {
                    let offset = value.as_ptr().addr() - self.0.as_ptr().addr();
                    copy.get_or_insert_with(|| self.into()).0[offset] = b'l';
                }
            };
            check(self.0, true, (0, u8::MAX), &mut retag).ok()?;
        }
        copy
    }
}

impl<'a> Field<'a> for Table<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Self::decode(reader.read()?, reader.max_nesting)
    }

    #[inline]
    fn write(self, writer: &mut Writer) {
        writer.write(self.0);
    }
}

/// A borrowed field array.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Array<'a>(&'a [u8]);

impl<'a> Array<'a> {
    /// The values in order.
    pub fn iter(self) -> impl Iterator<Item = Value<'a>> {
        let mut reader = Reader::new(self.0, 0);
        std::iter::from_fn(move || reader.read().ok())
    }
}

/// An owned field table.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableBuf(Vec<u8>);

impl TableBuf {
    /// Appends an entry. The key is cut to 255 bytes.
    pub fn push(&mut self, key: impl AsRef<[u8]>, value: Value) {
        Writer::new(&mut self.0).write(BStr::new(&key)).write(value);
    }

    /// Borrows the table.
    pub fn as_table(&self) -> Table<'_> {
        Table(&self.0)
    }
}

impl From<Table<'_>> for TableBuf {
    fn from(table: Table) -> Self {
        Self(table.0.to_vec())
    }
}

impl<'a, K: AsRef<[u8]>> FromIterator<(K, Value<'a>)> for TableBuf {
    fn from_iter<I: IntoIterator<Item = (K, Value<'a>)>>(entries: I) -> Self {
        let mut table = Self::default();
        entries.into_iter().for_each(|(key, value)| table.push(key, value));
        table
    }
}

/// An owned field array.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ArrayBuf(Vec<u8>);

impl ArrayBuf {
    /// Appends a value.
    pub fn push(&mut self, value: Value) {
        value.encode(&mut self.0);
    }

    /// Borrows the array.
    pub fn as_array(&self) -> Array<'_> {
        Array(&self.0)
    }
}

impl<'a> FromIterator<Value<'a>> for ArrayBuf {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let mut array = Self::default();
        values.into_iter().for_each(|value| array.push(value));
        array
    }
}
