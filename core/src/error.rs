//! Refusals. Codes and texts are RabbitMQ's, because applications match on them.

use leveret_codec::method::{ChannelClose, ConnectionClose};
use leveret_codec::{BStr, Method};
use std::fmt;

/// An AMQP reply code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Code {
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    SyntaxError = 502,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
    InternalError = 541,
}

impl Code {
    fn name(self) -> &'static str {
        match self {
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::SyntaxError => "SYNTAX_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::ResourceError => "RESOURCE_ERROR",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
            Self::InternalError => "INTERNAL_ERROR",
        }
    }

    /// Whether it closes only the channel. The others close the connection.
    pub fn is_soft(self) -> bool {
        (400..500).contains(&(self as u16))
    }
}

/// A refusal. It displays as its reply text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{} - {detail}", code.name())]
pub struct Error {
    /// The reply code, which also says what closes.
    pub code: Code,
    /// The reply text, after the code's name.
    pub detail: Box<str>,
}

/// Builds an [`Error`] from the name of a [`Code`] and a format string.
#[macro_export]
macro_rules! refusal {
    ($code:ident, $($text:tt)*) => {
        $crate::Error::new($crate::Code::$code, format_args!($($text)*))
    };
}

impl Error {
    /// See [`refusal!`](crate::refusal).
    #[cold]
    pub fn new(code: Code, detail: fmt::Arguments) -> Self {
        Self { code, detail: detail.to_string().into() }
    }

    /// Gives `send` the method that closes this channel (0 for the connection) because `cause` was refused.
    pub fn with_close(&self, channel: u16, cause: (u16, u16), send: impl FnOnce(&Method)) {
        let mut text = self.to_string();
        if text.len() > 255 {
            let boundary = (0..=252).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
            text.replace_range(boundary.., "...");
        }
        let (reply_code, reply_text, (class_id, method_id)) = (self.code as u16, BStr::new(&text), cause);
        send(&match channel {
            0 => ConnectionClose { reply_code, reply_text, class_id, method_id }.into(),
            _ => ChannelClose { reply_code, reply_text, class_id, method_id }.into(),
        });
    }
}

/// A queue or an exchange, as error texts name it.
#[derive(Clone, Copy)]
pub(crate) struct Resource<'a> {
    pub kind: &'static str,
    pub name: &'a BStr,
    pub vhost: &'a BStr,
}

impl Resource<'_> {
    pub fn not_found(self) -> Error {
        refusal!(NotFound, "no {self}")
    }

    pub fn check_name(self) -> Result<(), Error> {
        let Self { kind, name, .. } = self;
        if name.starts_with(b"amq.") {
            return Err(refusal!(AccessRefused, "{kind} name '{name}' contains reserved prefix 'amq.*'"));
        }
        Ok(())
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} '{}' in vhost '{}'", self.kind, self.name, self.vhost)
    }
}
