//! One seed's story: a few runs of the broker on one disk, each of which ends in its own way.

use super::bytes::{self, CHECKPOINT, MESSAGE, PAGE_PART, UNPAGED};
use super::clients::{Clients, Scene};
use super::disk::{Disk, Files, Job, SPARE};
use super::format_1;
use super::image::{self, Contents};
use super::model::Model;
use super::topology::{Queue, TTL, body};
use crate::host::Host;
use fastrand::Rng;
use leveret_engine::{Layout, Operation, RecoveryMode, Request, Response, SegmentInfo, StorageRequest};
use std::collections::BTreeMap;

const RESERVE: u32 = 1 << 16;
const AMPLE_MEMORY: u64 = 1 << 30;
/// More than a record adds to a body, with the headers of a dead letter, and more than all definitions take.
const RECORD_OVERHEAD: usize = 400;
const DEFINITIONS: usize = 2000;
/// What an opening replays is kept too. It is up to nine times a checkpoint, which has all definitions.
const REPLAYED: usize = 9 * 900;

/// A fault that is put in on purpose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Planted {
    /// The engine hears that a write is durable when it has only begun.
    ConfirmBeforeSync,
    /// A removal reaches the disk before the last batch, which may have the acks or the copies that allow it.
    RemovalBeforeCopy,
    /// What is written to the spare segment does not outlast a power cut.
    LostSpare,
}

/// How often each kind of thing has happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct Simulator {
    rng: Rng,
    planted: Option<Planted>,
    pub layout: Layout,
    memory_limit: u64,
    pub disk: Disk,
    pub host: Host,
    pub model: Model,
    clients: Option<Clients>,
    last_serial: u32,
    durable_batch: u64,
    /// The segments that a backup will copy, and the model as it was when that began.
    backup: Option<(Vec<SegmentInfo>, Model)>,
    pub tally: Tally,
}

impl Simulator {
    pub fn new(seed: u64, planted: Option<Planted>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let sector_size = [0, 16, 64, 128][rng.usize(..4)];
        Self {
            layout: Layout { segment_size: rng.u32(400..1600), sector_size, reserve: RESERVE },
            memory_limit: [600, 4000, 20_000, AMPLE_MEMORY][rng.usize(..4)],
            disk: Disk::new(sector_size as usize),
            host: Host::new(),
            model: Model::default(),
            clients: None,
            last_serial: 0,
            durable_batch: 0,
            backup: None,
            tally: Tally::new(),
            planted,
            rng,
        }
    }

    pub fn run(&mut self) {
        if self.rng.u8(..4) == 0 {
            self.run_in_format_1();
        }
        for _ in 0..self.rng.u8(1..4) {
            while self.rng.u8(..4) == 0 {
                self.crash_while_opening();
            }
            self.open();
            self.work();
            match self.rng.u8(..4) {
                0 => self.close(),
                1 => self.fail(),
                _ => self.crash(),
            }
        }
        self.check_crash();
    }

    /// A first run that needs no page and no checkpoint. Its store is then turned into one of format 1.
    fn run_in_format_1(&mut self) {
        let (layout, memory_limit) = (self.layout, std::mem::replace(&mut self.memory_limit, AMPLE_MEMORY));
        (self.layout, self.disk) = (Layout { segment_size: 1 << 30, sector_size: 0, ..layout }, Disk::new(0));
        self.open();
        self.work();
        if self.rng.bool() {
            self.close()
        } else {
            self.crash()
        }
        let mut files = format_1::rewrite(&self.disk.durable[&2], self.rng.u32(1..5), layout);
        if layout.sector_size > 0 && !self.model.is_clean && self.rng.bool() {
            let (&last, file) = files.last_key_value().expect("a segment");
            let torn = files.entry(last + u32::from(file.len() >= layout.segment_size as usize)).or_default();
            torn.extend(std::iter::repeat_with(|| self.rng.u8(..)).take(8 * (last as usize % 3)).collect::<Vec<_>>());
        }
        (self.layout, self.memory_limit, self.disk) = (layout, memory_limit, Disk::new(layout.sector_size as usize));
        (self.disk.visible, self.disk.durable) = (files.clone(), files);
        self.count("migrations");
    }

    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    pub fn with_clients(&mut self, act: impl FnOnce(&mut Clients, &mut Scene)) {
        let Self { host, model, rng, last_serial, disk, clients: Some(clients), .. } = self else { return };
        act(clients, &mut Scene { host, model, rng, last_serial, is_disk_idle: disk.running.is_empty() });
    }

    /// Ends a step: the engine runs, the clients listen, and the disk starts what it is given.
    pub fn step(&mut self) {
        let mut changes_disk = self.run_engine();
        // The model has a command take effect in the step that sends it. If it waits for the disk, the step is drawn out.
        if self.host.is_backlogged {
            self.count("steps in which reclaiming held up clients");
        }
        if self.host.is_backlogged || self.clients.as_ref().is_some_and(|clients| clients.has_stalled(&self.host)) {
            while self.complete_one() {
                self.host.settle();
                self.host.storage(StorageRequest::Flush);
                changes_disk |= self.run_engine();
            }
            self.count("commands that waited");
        }
        if changes_disk {
            self.check_crash();
        }
        if self.disk.running.is_empty() {
            self.model.disk_idle_at = self.host.now;
        }
        assert!(self.host.damage.is_empty(), "a crash counts as damage: {:?}", self.host.damage);
        self.model.step += 1;
    }

    /// Says whether the disk has been given a change to make.
    fn run_engine(&mut self) -> bool {
        self.host.settle();
        self.with_clients(Clients::listen);
        let jobs: Vec<_> = self.host.operations().into_iter().map(|one| image::job(&self.host, one)).collect();
        let changes_disk = jobs.iter().any(|job| !matches!(job.operation, Operation::Read { .. }));
        jobs.into_iter().for_each(|job| self.start(job));
        changes_disk
    }

    fn start(&mut self, job: Job) {
        if self.planted == Some(Planted::LostSpare) {
            self.disk.durable.remove(&SPARE);
        }
        match (job.operation, self.planted) {
            (Operation::Write { segment: SPARE, offset: 1.., .. }, _) => self.count("copies added to an old spare"),
            (Operation::Write { segment: SPARE, .. } | Operation::Remove { segment: SPARE }, _) => {}
            (Operation::Write { .. }, Some(Planted::ConfirmBeforeSync)) if self.clients.is_some() => {
                image::report(&mut self.host, &job, &self.disk.visible);
                self.host.settle();
                self.with_clients(Clients::listen);
            }
            (Operation::Remove { .. }, Some(Planted::RemovalBeforeCopy)) => {
                let last = self.disk.durable.values_mut().rfind(|file| file.len() > 8).expect("a segment");
                last.truncate(bytes::batches(last).last().expect("a batch").start.max(8));
            }
            (Operation::Write { .. }, _) => self.count_records(&job.bytes),
            (Operation::Read { .. }, _) => self.count("reads"),
            (Operation::Remove { .. }, _) => self.count("segments removed"),
            (Operation::Truncate { .. }, _) => self.count("torn tails cut"),
        }
        self.disk.start(job);
    }

    fn count_records(&mut self, batch: &[u8]) {
        for (kind, record) in bytes::all_records(batch) {
            match kind {
                CHECKPOINT => self.count("checkpoints"),
                PAGE_PART => self.count("page parts"),
                UNPAGED => self.count("pages read back"),
                MESSAGE if bytes::number_at(batch, record.start + 9) + 13 == record.len() => {
                    self.count("messages spilled")
                }
                _ => {}
            }
        }
    }

    /// Lets any one operation end. False if none is running.
    fn complete_one(&mut self) -> bool {
        let Some(index) = self.rng.choice(0..self.disk.running.len()) else { return false };
        let job = self.disk.complete(index);
        self.durable_batch = image::report(&mut self.host, &job, &self.disk.visible);
        true
    }

    fn contents(&self, files: Files, model: &Model, now: f64) -> Contents {
        let contents = image::drain(files, self.layout, now);
        model.check(&contents, now);
        contents
    }

    /// Recovers from a power cut at this moment, on the side.
    fn check_crash(&mut self) {
        let (files, delay) = (self.disk.crash_image(&mut self.rng), self.downtime());
        let contents = self.contents(files.clone(), &self.model, self.host.now + delay);
        if self.rng.u8(..16) == 0 && self.planted.is_none() {
            let (salvaged, report) = image::salvage(&files, self.layout);
            assert!(report.damage.is_empty(), "a crash counts as damage in a salvage: {report:?}");
            // It also takes the whole records of a torn batch.
            if report.torn.is_none() {
                let found = image::drain(salvaged, self.layout, self.host.now + delay);
                assert_eq!((found.keys(), found.topology), (contents.keys(), contents.topology), "a salvage differs");
                self.count("salvages checked");
            }
        }
        self.count(if self.clients.is_some() { "crash images checked" } else { "crash images checked between runs" });
    }

    fn downtime(&mut self) -> f64 {
        if self.rng.bool() { 0.0 } else { self.rng.u32(..=TTL as u32).into() }
    }

    fn begin_opening(&mut self) {
        self.disk.sync_folder();
        self.host = image::host_at(self.host.now + self.downtime(), self.memory_limit);
        let report =
            image::scan(&mut self.host, &self.disk.visible, self.layout, self.rng.usize(30..2000), RecoveryMode::Open);
        assert!(report.damage.is_empty(), "a crash counts as damage: {report:?}");
        assert!(report.was_clean || !self.model.is_clean, "a clean close is forgotten");
        self.host.request(Request::ReportDrops { enabled: self.rng.u8(..4) == 0 });
        self.durable_batch = 0;
    }

    pub fn crash_while_opening(&mut self) {
        self.begin_opening();
        self.model.is_clean = false;
        self.step();
        while self.rng.bool() && self.complete_one() {
            self.step();
        }
        self.count("crashes during recovery");
        self.stop();
    }

    pub fn open(&mut self) {
        self.begin_opening();
        let was_clean = std::mem::take(&mut self.model.is_clean);
        self.sync(StorageRequest::Flush);
        let contents = self.contents(self.disk.durable.clone(), &self.model, self.host.now);
        self.model.is_clean = was_clean;
        self.model.restart_from(&contents);
        self.model.step += 1;

        let Self { host, model, rng, last_serial, .. } = self;
        self.clients = Some(Clients::connect(&mut Scene { host, model, rng, last_serial, is_disk_idle: false }));
        self.step();
        if self.last_serial == 0 {
            self.with_clients(|clients, scene| clients.publish(scene, Some(Queue::Pinned), true));
            self.step();
        }
        self.with_clients(Clients::hold_pinned);
        self.step();
    }

    fn sync(&mut self, request: StorageRequest) {
        let batch = image::batch(self.host.storage(request));
        self.step();
        while self.durable_batch < batch {
            assert!(self.complete_one(), "a sync hangs");
            self.step();
        }
    }

    pub fn work(&mut self) {
        let disk_speed = self.rng.u8(1..6);
        for _ in 0..self.rng.u32(5..70) {
            match self.rng.u8(..64) {
                0 => self.rest(),
                1 => self.set_free_space(),
                2 | 3 => self.toggle_backup(),
                4 | 5 => self.peek(),
                6..12 => self.host.now += f64::from(self.rng.u32(..150)),
                _ => self.with_clients(Clients::act),
            }
            self.step();
            while self.rng.u8(..10) < disk_speed && self.complete_one() {
                self.step();
            }
        }
    }

    fn set_free_space(&mut self) {
        let bytes = [RESERVE / 4, RESERVE / 2 + 1000, RESERVE - 1, u32::MAX][self.rng.usize(..4)];
        self.host.storage(StorageRequest::Free { bytes: bytes.into() });
        self.with_clients(|clients, _| clients.is_disk_low = bytes < RESERVE);
    }

    fn peek(&mut self) {
        let queue = Queue::ALL[self.rng.usize(..Queue::ALL.len())];
        if self.model.topology.exists[queue as usize] {
            let (vhost, queue, limit) = ("/".into(), queue.name().into(), 5);
            self.host.request(match self.rng.bool() {
                true => Request::Peek(leveret_engine::PeekRequest { vhost, queue, limit }),
                false => Request::Unacked(leveret_engine::PeekRequest { vhost, queue, limit }),
            });
        }
    }

    fn toggle_backup(&mut self) {
        if let Some((segments, model)) = self.backup.take() {
            let copy = |one: &SegmentInfo| (one.id, self.disk.visible[&one.id][..one.size as usize].to_vec());
            self.contents(segments.iter().map(copy).collect(), &model, self.host.now);
            self.host.storage(StorageRequest::Unpin);
            self.count("backups checked");
        } else if let Response::Pin(segments) = self.host.storage(StorageRequest::Pin) {
            self.backup = Some((segments, self.model.clone()));
        }
    }

    /// Lets the disk and the timers finish. Then nobody may be waiting, and garbage must be in proportion.
    pub fn rest(&mut self) {
        for round in 0.. {
            assert!(round < 2000, "the storage never comes to rest");
            if !self.complete_one() {
                let deadline = self.host.deadline();
                if deadline > self.host.now + 50.0 {
                    break;
                }
                self.host.now = self.host.now.max(deadline);
            }
            self.step();
        }
        let Some(clients) = &self.clients else { return };
        let Response::Stats(stats) = self.host.request(Request::Stats) else { panic!("no stats") };
        clients.check_progress(&self.model, self.host.now, stats.awaiting_memory.is_some());
        if self.backup.is_none() && !clients.is_disk_low {
            // A deleted queue's messages are stored for as long as a client holds them.
            let kept = self.model.copies.iter().filter(|(key, copy)| copy.is_alive() || clients.holds(**key));
            let live = DEFINITIONS + kept.map(|(key, _)| body(key.0).len() + RECORD_OVERHEAD).sum::<usize>();
            let used: usize = self.disk.visible.values().map(Vec::len).sum();
            let allowance = REPLAYED + 4 * self.layout.segment_size as usize;
            assert!(used <= 2 * live + allowance, "{used} bytes hold at most {live}");
        }
        self.count("rests checked");
    }

    pub fn close(&mut self) {
        self.with_clients(|clients, _| clients.is_ending = true);
        self.host.request(Request::ShutDown);
        let last_step = self.model.step;
        self.sync(StorageRequest::Flush);
        self.model.promised = last_step;
        self.sync(StorageRequest::Close);
        (self.model.promised, self.model.is_clean) = (self.model.step, true);
        self.count("clean closes");
        self.stop();
        self.check_crash();
    }

    /// An operation fails, perhaps just after another has ended. The model takes whatever is still confirmed at its word.
    fn fail(&mut self) {
        if self.rng.bool() {
            self.complete_one();
        }
        self.disk.abandon(&mut self.rng);
        self.with_clients(|clients, _| (clients.is_ending, clients.has_failed) = (true, true));
        self.host.storage(StorageRequest::Failed { reason: "an IO error".into() });
        self.host.settle();
        self.with_clients(Clients::listen);
        self.check_crash();
        self.count("IO errors");
        self.stop();
    }

    pub fn crash(&mut self) {
        self.count("crashes of a working broker");
        self.stop();
    }

    /// The process ends, with or without the machine.
    fn stop(&mut self) {
        (self.clients, self.backup) = (None, None);
        if self.rng.bool() {
            self.disk.cut_power(&mut self.rng);
        } else {
            self.disk.abandon(&mut self.rng);
        }
    }
}
