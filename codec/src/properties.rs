//! The properties of a message.

use crate::wire::{Reader, Writer};
use crate::{BStr, DecodeError, Table};

macro_rules! properties {
    ($($bit:literal $name:ident: $type:ty,)*) => {
        /// A message's properties, under their AMQP names.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub struct Properties<'a> {
            $(pub $name: Option<$type>,)*
        }

        impl<'a> Properties<'a> {
            /// Reads the flags and the values that they announce.
            #[inline(always)]
            pub fn decode(bytes: &'a [u8], max_nesting: u8) -> Result<Self, DecodeError> {
                let mut reader = Reader::new(bytes, max_nesting);
                let flags: u16 = reader.read()?;
                let properties = Self {
                    $($name: if flags & (1 << $bit) != 0 { Some(reader.read()?) } else { None },)*
                };
                reader.finish()?;
                Ok(properties)
            }

            /// The flags and values, as a content header carries them.
            pub fn encode(&self) -> Vec<u8> {
                let mut out = Vec::with_capacity(64 + self.headers.map_or(0, |headers| headers.as_bytes().len()));
                let mut writer = Writer::new(&mut out);
                writer.write(0 $(| u16::from(self.$name.is_some()) << $bit)*);
                $(if let Some(value) = self.$name {
                    writer.write_cold(value);
                })*
                out
            }
        }
    };
}

properties! {
    15 content_type: &'a BStr,
    14 content_encoding: &'a BStr,
    13 headers: Table<'a>,
    12 delivery_mode: u8,
    11 priority: u8,
    10 correlation_id: &'a BStr,
    9 reply_to: &'a BStr,
    8 expiration: &'a BStr,
    7 message_id: &'a BStr,
    6 timestamp: u64,
    5 kind: &'a BStr,
    4 user_id: &'a BStr,
    3 app_id: &'a BStr,
    2 cluster_id: &'a BStr,
}
