//! Opens a disk's files, and sees what a client finds in them.

use super::disk::{Files, Job};
use super::topology::{DELAY, Delivery, Key, Queue, Topology, publish};
use crate::host::{Host, method};
use leveret_codec::Method;
use leveret_codec::method::ChannelOpen;
use leveret_engine::{
    Extent, Layout, Operation, RecoveryMode, Response, STORAGE, SegmentInfo, StorageRequest, StoreReport,
};
use std::collections::BTreeSet;

/// The number of the message that finds out what is bound.
const PROBE: u32 = 0;

pub fn host_at(now: f64, memory_limit: u64) -> Host {
    let mut host = Host::with(|options| options.broker.memory_limit = memory_limit);
    (host.now, host.started) = (now, now);
    host.settle();
    host
}

/// Feeds the engine what it asks for of the files, in pieces of the given size.
pub fn scan(host: &mut Host, files: &Files, layout: Layout, piece: usize, mode: RecoveryMode) -> StoreReport {
    let segments = files.iter().map(|(&id, file)| SegmentInfo { id, size: file.len() as u32 }).collect();
    host.storage(StorageRequest::Recover { segments, layout, mode });
    while let Response::Plan(plan) = host.storage(StorageRequest::Plan) {
        for Extent { segment, offset, length } in plan.extents {
            for bytes in files[&segment][offset as usize..][..length as usize].chunks(piece) {
                host.write(STORAGE, bytes);
                host.storage(StorageRequest::Scan);
            }
        }
        if plan.is_last {
            break;
        }
    }
    let Response::Finish(report) = host.storage(StorageRequest::Finish { free: None }) else { panic!("no report") };
    report
}

pub fn job(host: &Host, operation: Operation) -> Job {
    let is_write = matches!(operation, Operation::Write { .. });
    Job { operation, bytes: if is_write { host.unwritten().to_vec() } else { Vec::new() } }
}

/// Returns the last durable batch.
pub fn report(host: &mut Host, job: &Job, files: &Files) -> u64 {
    if let Operation::Read { .. } = job.operation {
        host.write(STORAGE, job.read(files));
    }
    host.engine.finish_operation(job.operation).unwrap()
}

pub fn batch(response: Response) -> u64 {
    let (Response::Flush(number) | Response::Close(number)) = response else { panic!("no batch: {response:?}") };
    number as u64
}

/// All that a store holds.
#[derive(Debug, Default)]
pub struct Contents {
    pub topology: Topology,
    pub deliveries: Vec<Delivery>,
}

impl Contents {
    pub fn keys(&self) -> BTreeSet<Key> {
        self.deliveries.iter().map(|delivery| delivery.key).collect()
    }
}

/// The new store, and what was found in the old one.
pub fn salvage(files: &Files, layout: Layout) -> (Files, StoreReport) {
    let (mut host, mut salvaged) = (Host::new(), Files::new());
    let report = scan(&mut host, files, layout, 700, RecoveryMode::Salvage);
    while let Some(operation) = host.engine.next_operation() {
        job(&host, operation).apply(&mut salvaged);
    }
    (salvaged, report)
}

/// Opens the files at this time, and empties every queue and the delayed exchange.
pub fn drain(files: Files, layout: Layout, now: f64) -> Contents {
    let mut host = host_at(now, 1 << 30);
    let report = scan(&mut host, &files, layout, usize::MAX, RecoveryMode::Open);
    assert!(report.damage.is_empty() && report.newer_version.is_none(), "a crash counts as damage: {report:?}");
    let contents = empty(&mut host, files);
    assert!(host.damage.is_empty(), "a crash counts as damage: {:?}", host.damage);
    contents
}

/// Empties the broker that has these files open.
pub fn empty(host: &mut Host, mut files: Files) -> Contents {
    let (link, probing) = (host.connect(), Queue::Dead.channel() + 1);
    let opens = (1..=probing).map(|channel| method(channel, ChannelOpen::default()));
    let consumes = opens.chain(Queue::ALL.map(|queue| queue.consume(true))).collect::<Vec<_>>().concat();
    for input in [consumes, publish(probing, PROBE, None, false)] {
        host.write(link, &input);
        run_to_rest(host, &mut files);
    }
    host.now += DELAY;
    run_to_rest(host, &mut files);

    let topology = Topology { has_fan: true, exists: [true; _], ..Topology::default() };
    let mut contents = Contents { topology, deliveries: Vec::new() };
    for received in host.take(link) {
        let queue = || Queue::of_channel(received.channel);
        match received.method() {
            Method::ChannelOpenOk(_) => {}
            Method::ChannelClose(_) if received.channel == probing => contents.topology.has_fan = false,
            Method::ChannelClose(_) => contents.topology.exists[queue() as usize] = false,
            _ => match Delivery::of(&received, queue()) {
                Delivery { key: (PROBE, _), from, .. } => contents.topology.is_bound[from as usize] = true,
                delivery => contents.deliveries.push(delivery),
            },
        }
    }
    contents
}

/// Does what the storage has been asked so far. False if that is nothing.
pub fn run_operations(host: &mut Host, files: &mut Files) -> bool {
    let jobs: Vec<_> = host.operations().into_iter().map(|operation| job(host, operation)).collect();
    for job in &jobs {
        job.apply(files);
        report(host, job, files);
    }
    !jobs.is_empty()
}

pub fn run_to_rest(host: &mut Host, files: &mut Files) {
    for _ in 0..10_000 {
        host.settle();
        if !run_operations(host, files) {
            return;
        }
    }
    panic!("the storage never comes to rest");
}
