//! Everything that a host asks off the message path, and the answers. The TypeScript types are generated from these.

use crate::definitions::ImportReport;
use crate::event::LinkId;
use crate::journal::{Flaw, Layout, Plan, RecoveryMode, SegmentInfo, StoreReport};
use crate::links::{Credentials, Remote};
use crate::reports::types::*;
use leveret_codec::{Table, TableBuf};
use leveret_core::{Fault, Login, ReplayReport, ReplayRequest};
use serde::{Deserialize, Deserializer, Serialize};
use serde_bytes::ByteBuf;

/// Enough for the definition inside a policy.
const SETTING_NESTING: u8 = 16;

/// What a host asks of the engine. After a request that changes something, run a turn.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs)]
pub enum Request {
    /// Starts a link, and answers with its number. With `takes_whole_bodies`, each message's body is sent in one
    /// frame, whatever the client's `frame_max`, so that it has no parts to join.
    OpenLink {
        name: String,
        #[cfg_attr(feature = "typescript", ts(optional))]
        remote: Option<Remote>,
        takes_whole_bodies: bool,
    },
    /// What a link that is logging in has offered. It is given out once.
    Credentials {
        link: LinkId,
    },
    /// The host's verdict on those credentials.
    LogIn {
        link: LinkId,
        is_accepted: bool,
    },
    /// [`TICK`](crate::TICK) milliseconds of real time have passed. It is needed only while there are remote links.
    Tick,
    /// The client will send nothing more. What it has sent is read, even if it is blocked.
    HangUp {
        link: LinkId,
    },
    /// The link's transport is gone. Its number may be given out again.
    CloseLink {
        link: LinkId,
    },
    /// Closes the link's connection with 320, as a shutdown does.
    ForceClose {
        link: LinkId,
        reason: String,
    },
    /// Ends the link without a word, as a broken network does.
    Cut {
        link: LinkId,
    },
    /// Closes every connection with 320.
    ShutDown,
    /// Stops deliveries to the link, or to all of them, or lets them go on.
    Pause {
        #[cfg_attr(feature = "typescript", ts(optional))]
        link: Option<LinkId>,
        is_paused: bool,
    },
    /// Makes timers and left-over work wait, or go on. A host pauses them until someone can hear of what they drop.
    PauseTimers {
        is_paused: bool,
    },
    /// The limits that the host applies too.
    Limits,
    /// Starts or stops keeping drops for [`Request::Drops`].
    ReportDrops {
        enabled: bool,
    },
    /// The messages dropped since the last time.
    Drops,
    /// The hints since the last time.
    Hints,
    /// The steps that the trace still has, oldest first.
    Trace,
    /// The broker's counters.
    Stats,
    /// Every queue.
    Queues,
    /// One queue, if it exists.
    Queue {
        vhost: String,
        name: String,
    },
    /// The first ready messages of a queue.
    Peek(PeekRequest),
    /// The oldest unacked messages of a queue.
    Unacked(PeekRequest),
    /// The list that `Peek` or `Unacked` began, once the storage has read it.
    Listed,
    /// The present moment, for `HasCaughtUp`.
    Moment,
    /// Whether all that was due or accepted by that moment is done. Ask again after each turn.
    HasCaughtUp(Moment),
    /// Whether a large ack or requeue is still under way, so that the counts of queues are not final.
    IsSettling,
    /// Gives the hints about what a restart would lose now.
    ExplainRestart,
    /// Makes something go wrong, for a test.
    Inject(Fault),
    Admin(AdminRequest),
    Storage(StorageRequest),
}

impl Request {
    /// The link that must exist for it to be carried out.
    pub(crate) fn link(&self) -> Option<LinkId> {
        match *self {
            Self::Credentials { link }
            | Self::LogIn { link, .. }
            | Self::HangUp { link }
            | Self::CloseLink { link }
            | Self::ForceClose { link, .. }
            | Self::Cut { link } => Some(link),
            _ => None,
        }
    }
}

/// A time in microseconds, and the last id that the broker had given out by then.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Moment(pub f64, pub f64);

/// What an operator asks. A setting is an encoded table, as [`Broker::set`](leveret_core::Broker::set) describes.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
#[allow(missing_docs)]
pub enum AdminRequest {
    /// Validates a setting without applying it.
    CheckSetting {
        #[serde(deserialize_with = "table")]
        #[cfg_attr(feature = "typescript", ts(type = "Bytes"))]
        setting: TableBuf,
    },
    /// Adds or replaces a user, a permission or a policy.
    Set {
        #[serde(deserialize_with = "table")]
        #[cfg_attr(feature = "typescript", ts(type = "Bytes"))]
        setting: TableBuf,
    },
    /// Answers whether there was one. A user's connections are closed.
    Unset {
        #[serde(deserialize_with = "table")]
        #[cfg_attr(feature = "typescript", ts(type = "Bytes"))]
        setting: TableBuf,
    },
    /// Every setting.
    Settings,
    /// The user's setting, if there is one.
    User { name: String },
    /// Whether anyone could log in from another machine.
    HasOwnUser,
    /// What the broker says to a login, before the host looks at a password hash.
    CheckLogin { credentials: Credentials, is_loopback: bool },
    /// Whether the user may connect to the virtual host.
    MayUse { user: String, vhost: String },
    /// Whether the user's permission covers the queue.
    MayRead { user: String, vhost: String, queue: String },
    /// Creates a virtual host, unless it exists.
    AddVhost { name: String },
    /// Answers whether there was one. Its connections are closed, and all that is in it is deleted.
    DeleteVhost { name: String },
    /// Applies RabbitMQ's `definitions.json`, all or none.
    ImportDefinitions { json: String },
    /// Answers with JSON text.
    ExportDefinitions,
    /// Starts to send dead letters back, and answers with a number for `Replayed`.
    Replay(ReplayRequest),
    /// What that replay has done, once it is over. Ask again after each turn.
    Replayed { replay: u32 },
    /// Every virtual host.
    Vhosts,
    /// Every exchange but the default ones.
    Exchanges,
    /// Every binding but the implicit ones.
    Bindings,
    /// Every open connection, with its channels.
    Connections,
}

fn table<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TableBuf, D::Error> {
    let entries = ByteBuf::deserialize(deserializer)?;
    Table::decode(&entries, SETTING_NESTING).map(TableBuf::from).map_err(serde::de::Error::custom)
}

/// What a host asks about its storage.
///
/// To open one, send `Recover`. Then ask for a `Plan` and give its bytes to [`STORAGE`](crate::STORAGE), with a `Scan`
/// after each piece, until the last plan has been read. Then send `Finish`. From then on, answer
/// [`Event::Storage`](crate::Event::Storage) by doing each of the engine's [operations](crate::Engine::next_operation).
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum StorageRequest {
    /// In a salvage, the layout is that of the new store.
    Recover { segments: Vec<SegmentInfo>, layout: Layout, mode: RecoveryMode },
    /// Answers with what to read next.
    Plan,
    /// Reads the bytes that the storage's link has been given.
    Scan,
    /// Answers with what was found. `free` is as for `Free`, if the storage can tell.
    Finish {
        #[cfg_attr(feature = "typescript", ts(optional))]
        free: Option<f64>,
    },
    /// Answers with the damage that has been met since the last time.
    Damage,
    /// How many bytes the storage could still take.
    Free { bytes: f64 },
    /// Nacks what is pending and closes every connection. Nothing is confirmed afterwards.
    Failed { reason: String },
    /// Answers with the number of the batch with which everything so far is durable.
    Flush,
    /// As `Flush`, and marks the journal as closed.
    Close,
    /// Answers with the durable segments, and removes none until `Unpin`.
    Pin,
    /// Ends one `Pin`.
    Unpin,
}

/// The answer to a request, under that request's name.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub enum Response {
    /// There is nothing to tell, or nothing yet.
    Done,
    OpenLink(LinkId),
    Credentials(Credentials),
    Limits(LimitsReport),
    Drops(Vec<DropReport>),
    Hints(Vec<HintReport>),
    Trace(Vec<StepReport>),
    Stats(StatsReport),
    Queues(Vec<QueueReport>),
    Queue(QueueReport),
    Peek(Vec<MessageReport>),
    Unacked(Vec<MessageReport>),
    Listed(Vec<MessageReport>),
    Moment(Moment),
    HasCaughtUp(bool),
    IsSettling(bool),
    Unset(bool),
    Settings(Vec<Bytes>),
    User(Bytes),
    HasOwnUser(bool),
    CheckLogin(Login),
    MayUse(bool),
    MayRead(bool),
    DeleteVhost(bool),
    ImportDefinitions(ImportReport),
    ExportDefinitions(String),
    Replay(u32),
    Replayed(ReplayReport),
    Vhosts(Vec<VhostReport>),
    Exchanges(Vec<ExchangeReport>),
    Bindings(Vec<BindingReport>),
    Connections(Vec<ConnectionReport>),
    Plan(Plan),
    Finish(StoreReport),
    Damage(Vec<Flaw>),
    Flush(f64),
    Close(f64),
    Pin(Vec<SegmentInfo>),
}
