//! What Node cannot do with a file that it has open: lock it, and sync it without waking a thread.

// Unlike the engine, a host may read a clock.
#![allow(clippy::disallowed_types)]

use crate::error;
use napi::Result;
use napi_derive::napi;
use std::fs::{File, TryLockError};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

fn borrow(fd: i32) -> ManuallyDrop<File> {
    // SAFETY: the caller keeps the descriptor open until it has the result, and `ManuallyDrop` keeps us from closing it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(fd) })
}

/// Takes an exclusive `flock`. False if another holds it.
#[napi(catch_unwind)]
pub fn try_lock(fd: u32) -> Result<bool> {
    match borrow(i32::try_from(fd).map_err(error)?).try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(error(cause)),
    }
}

/// How long the thread waits for the next sync before it sleeps.
const ALERT: Duration = Duration::from_micros(100);
const IDLE: i32 = -1;
/// A sync that has ended leaves this, less its error number.
const ENDED: i32 = -2;
const EIO: i32 = 5;

/// One of those, or the descriptor that is being synced.
static STATE: AtomicI32 = AtomicI32::new(IDLE);
static SYNCER: OnceLock<Option<Thread>> = OnceLock::new();

fn keep_syncing() {
    let mut last = Instant::now();
    loop {
        match STATE.load(SeqCst) {
            fd @ 0.. => {
                let errno = borrow(fd).sync_data().err().map_or(0, |cause| cause.raw_os_error().unwrap_or(EIO));
                STATE.store(ENDED - errno, SeqCst);
                last = Instant::now();
            }
            _ if last.elapsed() < ALERT => std::hint::spin_loop(),
            _ => thread::park(),
        }
    }
}

/// Starts an `fdatasync` on a thread that stays awake between quick ones. False if that thread is not free.
#[napi(catch_unwind)]
pub fn start_sync(fd: u32) -> bool {
    let spawn = || Some(thread::Builder::new().name("leveret-sync".into()).spawn(keep_syncing).ok()?.thread().clone());
    let (Some(syncer), Ok(fd)) = (SYNCER.get_or_init(spawn), i32::try_from(fd)) else { return false };
    let has_started = STATE.compare_exchange(IDLE, fd, SeqCst, SeqCst).is_ok();
    syncer.unpark();
    has_started
}

/// For whoever started a sync: nothing while it runs, and then, once, its error number or 0.
#[napi(catch_unwind)]
pub fn finish_sync() -> Option<i32> {
    let state = STATE.load(SeqCst);
    (state <= ENDED).then(|| {
        STATE.store(IDLE, SeqCst);
        ENDED - state
    })
}
