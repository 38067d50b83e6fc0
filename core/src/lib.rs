//! RabbitMQ's queueing rules as a deterministic state machine.
//!
//! A [`Broker`] does no IO, reads no clock and draws no random numbers. Each call takes the [`Time`] and a command,
//! and reports what follows to an [`Effects`]. Commands are the AMQP methods of [`codec::method`].
//!
//! ```
//! use leveret_core::codec::method::{BasicGet, BasicPublish, QueueDeclare};
//! use leveret_core::codec::{Content, Method};
//! use leveret_core::{Address, Broker, Client, Config, Confirm, Effects, Time};
//!
//! #[derive(Default)]
//! struct Bodies(Vec<Vec<u8>>);
//!
//! impl Effects for Bodies {
//!     fn send(&mut self, _: Address, _: &Method, content: Option<Content>) {
//!         self.0.extend(content.map(|content| content.body.to_vec()));
//!     }
//!     fn confirm(&mut self, _: Address, _: Confirm) {}
//! }
//!
//! let (mut broker, mut out, now) = (Broker::new(Config::default()), Bodies::default(), Time::default());
//! let connection = broker.connect(Client::guest(1))?;
//! let channel = broker.open_channel(connection, 1)?;
//! let queue = "tasks".into();
//!
//! broker.call(now, channel, &QueueDeclare { queue, ..Default::default() }.into(), &mut out)?;
//! let publish = BasicPublish { routing_key: queue, ..Default::default() };
//! broker.publish(now, channel, publish, Content::bare(b"resize"), &mut out)?;
//! broker.call(now, channel, &BasicGet { queue, ..Default::default() }.into(), &mut out)?;
//!
//! assert_eq!(out.0, [b"resize"]);
//! # Ok::<(), leveret_core::Error>(())
//! ```
//!
//! Each call does a bounded amount of delivering, expiring and dead-lettering. Call [`Broker::advance`] while
//! [`Broker::has_work`], and again at [`Broker::deadline`].

mod access;
mod arguments;
mod broker;
mod budget;
mod command;
mod config;
mod container;
mod containers;
mod context;
mod dead_letters;
mod declare;
mod delay;
mod dispatch;
mod drops;
mod error;
mod events;
mod faults;
mod ids;
mod inspect;
mod message;
mod names;
mod observe;
mod ordering;
mod pressure;
mod publish;
mod queue;
mod replay;
mod restore;
mod schedule;
mod session;
mod settle;
mod store;
pub mod testing;
mod time;
mod topology;
mod unrouted;

pub use access::{GUEST, Login, PolicyKey};
pub use broker::Broker;
pub use config::{Config, Unroutable};
pub use error::{Code, Error};
pub use events::{
    Address, Confirm, DeadLetterFailure, Dropped, Durable, Effects, Envelope, Event, Expiry, Fact, Hint, LifeEvent,
    Mistake, PagedEntry, Progress, Reason, Step, StoredDefinition, StoredEntry, StoredPage,
};
pub use faults::Fault;
pub use ids::{ChannelId, ConnectionId, RecordId};
pub use inspect::{BindingInfo, ChannelInfo, ExchangeInfo, QueueInfo, UnackedInfo, WaitingInfo};
pub use leveret_codec as codec;
pub use observe::Totals;
pub use queue::{Counts, QueueType};
pub use replay::{MOST_REPLAYED, Replay, ReplayReport, ReplayRequest};
pub use restore::{Restore, SALVAGED, Summary};
pub use session::Client;
pub use store::StorageRoom;
pub use time::{Micros, NEVER, Time};
pub use topology::DELAYED_EXCHANGE;
