//! What the engine tells its host after a turn.

/// The number of one client's byte stream.
pub type LinkId = u32;

/// What the host must attend to after a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// Nothing more: the engine needs no turn until there is input, storage answers or a deadline passes.
    Idle,
    /// Nothing more, but work is left, so run another turn soon.
    Busy,
    /// The link has [output](crate::Engine::output).
    Output(LinkId),
    /// The link has input left over. Write no more to it before the next turn.
    Backlogged(LinkId),
    /// The link is not read for now, because it is blocked or a command of it waits for earlier work. Write no more
    /// to it until it is `Backlogged` or `Resumed`.
    Stalled(LinkId),
    /// The link had stalled, and all its input has now been read.
    Resumed(LinkId),
    /// The link is over. End its transport and [close](crate::Request::CloseLink) it.
    Ended(LinkId),
    /// The [status](crate::Engine::status) has changed.
    Status,
    /// There are [drops](crate::Request::Drops) to report.
    Drops,
    /// There are [operations](crate::Engine::next_operation) for the storage.
    Storage,
    /// The link has [credentials](crate::Request::Credentials) to check.
    Login(LinkId),
    /// There are [hints](crate::Request::Hints) to report.
    Hints,
    /// There is [damage](crate::StorageRequest::Damage) to report.
    Damage,
}

/// Packs an event for the bindings: its kind in the low four bits, and its link above them.
impl From<Event> for u32 {
    fn from(event: Event) -> Self {
        match event {
            Event::Idle => 0,
            Event::Busy => 1,
            Event::Output(link) => 2 | link << 4,
            Event::Backlogged(link) => 3 | link << 4,
            Event::Ended(link) => 4 | link << 4,
            Event::Status => 5,
            Event::Drops => 6,
            Event::Storage => 7,
            Event::Login(link) => 8 | link << 4,
            Event::Hints => 9,
            Event::Stalled(link) => 10 | link << 4,
            Event::Resumed(link) => 11 | link << 4,
            Event::Damage => 12,
        }
    }
}

/// What the host keeps a copy of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Status {
    /// When the next turn is due, in milliseconds on the monotonic clock, or infinity.
    pub deadline: f64,
    /// The same, without the deadlines that a restart would put off.
    pub lasting_deadline: f64,
    /// Whether a program could be waiting for what the deadline brings.
    pub is_awaited: bool,
    /// Whether a publisher waits for room.
    pub is_blocking: bool,
    /// The bytes that messages take. A change is an event only once it comes to a 64th of the limit.
    pub memory_used: u64,
}

/// The fields in their order, as the bindings pass them.
impl From<Status> for [f64; 5] {
    fn from(Status { deadline, lasting_deadline, is_awaited, is_blocking, memory_used }: Status) -> Self {
        [deadline, lasting_deadline, is_awaited.into(), is_blocking.into(), memory_used as f64]
    }
}
