//! A host whose sockets, disk and clock are variables.

use leveret_engine::*;
use std::collections::{BTreeMap, BTreeSet};

pub type Files = BTreeMap<u32, Vec<u8>>;

const EPOCH: f64 = 1_700_000_000_000.0;
const MOST_TURNS: usize = 20_000;

pub struct Host {
    pub engine: Engine,
    pub files: Files,
    /// Milliseconds.
    pub now: f64,
    pub output: BTreeMap<LinkId, Vec<u8>>,
    pub ended: BTreeSet<LinkId>,
    /// The engine has met damage while running.
    pub has_met_damage: bool,
    /// Each operation, with its bytes if it is a write.
    jobs: Vec<(Operation, Vec<u8>)>,
}

impl Host {
    pub fn new(options: Options, files: Files) -> Self {
        let mut engine = Engine::new(options);
        engine.set_time(0.0, EPOCH);
        let (output, ended) = Default::default();
        Self { engine, files, now: 0.0, output, ended, has_met_damage: false, jobs: Vec::new() }
    }

    pub fn storage(&mut self, request: StorageRequest) -> Response {
        self.engine.request(Request::Storage(request)).unwrap_or(Response::Done)
    }

    pub fn write(&mut self, link: LinkId, bytes: &[u8]) {
        self.engine.input(link, bytes.len()).expect("an open link").copy_from_slice(bytes);
    }

    /// Reads the files in pieces of this size. `None` if the engine refuses them outright.
    pub fn scan(&mut self, layout: Layout, piece: usize, mode: RecoveryMode) -> Option<StoreReport> {
        let segments = self.files.iter().map(|(&id, file)| SegmentInfo { id, size: file.len() as u32 }).collect();
        self.storage(StorageRequest::Recover { segments, layout, mode });
        while let Response::Plan(plan) = self.storage(StorageRequest::Plan) {
            for Extent { segment, offset, length } in plan.extents {
                let stored = self.files[&segment][offset as usize..][..length as usize].to_vec();
                for bytes in stored.chunks(piece) {
                    self.write(STORAGE, bytes);
                    self.storage(StorageRequest::Scan);
                }
            }
            if plan.is_last {
                break;
            }
        }
        match self.storage(StorageRequest::Finish { free: None }) {
            Response::Finish(report) => Some(report),
            _ => None,
        }
    }

    /// The new store, after a scan for a salvage.
    pub fn salvaged(&mut self) -> Files {
        let mut files = Files::new();
        while let Some(operation) = self.engine.next_operation() {
            apply(operation, self.engine.output(STORAGE), &mut files);
        }
        files
    }

    /// Runs turns until the engine is idle. The disk does nothing meanwhile.
    pub fn settle(&mut self) {
        self.engine.set_time(self.now, EPOCH + self.now);
        for _ in 0..MOST_TURNS {
            self.engine.turn();
            if !self.poll() {
                return;
            }
        }
        panic!("the engine never comes to rest");
    }

    /// Attends to a turn's events, and says whether another turn is needed.
    fn poll(&mut self) -> bool {
        let mut has_ordered = false;
        loop {
            match self.engine.poll() {
                Event::Idle => return has_ordered,
                Event::Busy => return true,
                Event::Output(link) => {
                    self.output.entry(link).or_default().extend_from_slice(self.engine.output(link));
                    self.engine.consume_output(link);
                }
                Event::Ended(link) => assert!(self.ended.insert(link), "a link ends once"),
                Event::Login(link) => {
                    _ = self.engine.request(Request::Credentials { link });
                    _ = self.engine.request(Request::LogIn { link, is_accepted: true });
                    has_ordered = true;
                }
                Event::Drops => _ = self.engine.request(Request::Drops),
                Event::Hints => _ = self.engine.request(Request::Hints),
                Event::Damage => {
                    self.storage(StorageRequest::Damage);
                    self.has_met_damage = true;
                }
                Event::Storage => self.take_jobs(),
                Event::Status | Event::Backlogged(_) | Event::Stalled(_) | Event::Resumed(_) => {}
            }
        }
    }

    fn take_jobs(&mut self) {
        while let Some(operation) = self.engine.next_operation() {
            let is_write = matches!(operation, Operation::Write { .. });
            self.jobs.push((operation, if is_write { self.engine.output(STORAGE).to_vec() } else { Vec::new() }));
        }
    }

    /// Runs the engine and the disk until both are idle.
    pub fn sync(&mut self) {
        for _ in 0..MOST_TURNS {
            self.settle();
            if self.jobs.is_empty() {
                return;
            }
            let (operation, bytes) = self.jobs.remove(0);
            apply(operation, &bytes, &mut self.files);
            if let Operation::Read { segment, offset, length, .. } = operation {
                let stored = self.files[&segment][offset as usize..][..length as usize].to_vec();
                self.write(STORAGE, &stored);
            }
            self.engine.finish_operation(operation).expect("an open storage");
        }
        panic!("the disk never comes to rest");
    }
}

fn apply(operation: Operation, bytes: &[u8], files: &mut Files) {
    match operation {
        Operation::Write { segment, offset, .. } => {
            let (file, range) = (files.entry(segment).or_default(), offset as usize..offset as usize + bytes.len());
            file.resize(file.len().max(range.end), 0);
            file[range].copy_from_slice(bytes);
        }
        Operation::Truncate { segment, size } => files.entry(segment).or_default().truncate(size as usize),
        Operation::Remove { segment } => _ = files.remove(&segment),
        Operation::Read { .. } => {}
    }
}
