//! A disk that keeps what has been synced apart from what it merely shows.

use fastrand::Rng;
use leveret_engine::Operation;
use std::collections::BTreeMap;

pub const SPARE: u32 = u32::MAX;

pub type Files = BTreeMap<u32, Vec<u8>>;

/// An operation, with its bytes if it is a write.
#[derive(Clone)]
pub struct Job {
    pub operation: Operation,
    pub bytes: Vec<u8>,
}

impl Job {
    pub fn apply(&self, files: &mut Files) {
        match self.operation {
            Operation::Write { segment, offset, .. } => {
                put(files.entry(segment).or_default(), offset as usize, &self.bytes)
            }
            Operation::Truncate { segment, size } => files.entry(segment).or_default().truncate(size as usize),
            Operation::Remove { segment } => _ = files.remove(&segment),
            Operation::Read { .. } => {}
        }
    }

    /// What a read brings.
    pub fn read<'a>(&self, files: &'a Files) -> &'a [u8] {
        let Operation::Read { segment, offset, length, .. } = self.operation else { return &[] };
        &files.get(&segment).expect("a segment outlives its reads")[offset as usize..][..length as usize]
    }
}

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

#[derive(Default)]
pub struct Disk {
    /// 0 if a write is all or nothing.
    pub sector: usize,
    pub visible: Files,
    pub durable: Files,
    pub running: Vec<Job>,
    /// Visible, but never synced. No later sync covers a write of these, as on Linux after a failed one.
    unsynced: Vec<Job>,
}

impl Disk {
    pub fn new(sector: usize) -> Self {
        Self { sector, ..Self::default() }
    }

    pub fn start(&mut self, job: Job) {
        if let Operation::Remove { .. } = job.operation {
            job.apply(&mut self.visible);
        }
        self.running.push(job);
    }

    pub fn complete(&mut self, index: usize) -> Job {
        let job = self.running.remove(index);
        self.unsynced.retain(|earlier| match (job.operation, earlier.operation) {
            (
                Operation::Write { segment, offset: from, .. } | Operation::Truncate { segment, size: from },
                Operation::Write { segment: other, offset, .. },
            ) => other != segment || offset < from,
            (Operation::Remove { segment }, Operation::Write { segment: other, .. }) => other != segment,
            _ => true,
        });
        job.apply(&mut self.visible);
        job.apply(&mut self.durable);
        job
    }

    /// The process is gone or has met an error, so what was running is never synced.
    pub fn abandon(&mut self, rng: &mut Rng) {
        for mut job in std::mem::take(&mut self.running) {
            match job.operation {
                Operation::Read { .. } => {}
                Operation::Remove { .. } => self.unsynced.push(job),
                Operation::Write { .. } if self.sector > 0 => {
                    job.bytes.truncate(rng.usize(..job.bytes.len() * 3));
                    job.apply(&mut self.visible);
                    self.unsynced.push(job);
                }
                _ if rng.bool() => _ = (self.running.push(job), self.complete(0)),
                _ => {}
            }
        }
    }

    /// A storage does this when it opens, so that no removal overtakes one that a killed process left.
    pub fn sync_folder(&mut self) {
        while let Some(index) = self.unsynced.iter().position(|job| matches!(job.operation, Operation::Remove { .. })) {
            self.running.insert(0, self.unsynced.remove(index));
            self.complete(0);
        }
    }

    pub fn cut_power(&mut self, rng: &mut Rng) {
        self.durable = self.crash_image(rng);
        self.visible = self.durable.clone();
        self.running.clear();
        self.unsynced.clear();
    }

    /// One of the states that a power cut could leave now.
    pub fn crash_image(&self, rng: &mut Rng) -> Files {
        let mut files = self.durable.clone();
        for job in self.unsynced.iter().chain(&self.running) {
            match (job.operation, rng.u8(..6)) {
                (_, 0) => {}
                (Operation::Write { segment, offset, .. }, 2..) if self.sector > 0 => {
                    self.tear(files.entry(segment).or_default(), offset as usize, &job.bytes, rng);
                }
                (_, 1..4) => job.apply(&mut files),
                _ => {}
            }
        }
        files
    }

    /// Each sector meets its own fate, which covers every order of writing them, and so does the file's size. A
    /// sector can be garbled even if it is being given the very bytes that it has.
    fn tear(&self, file: &mut Vec<u8>, offset: usize, bytes: &[u8], rng: &mut Rng) {
        assert_eq!(offset % self.sector, 0, "a write shares a sector with an earlier one");
        let (old_size, odds) = (file.len(), rng.u8(2..16));
        for (index, sector) in bytes.chunks(self.sector).enumerate() {
            let at = offset + index * self.sector;
            match rng.u8(..odds) {
                0 => {}
                1 => {
                    put(file, at, sector);
                    rng.fill(&mut file[at..][..sector.len()]);
                }
                _ => put(file, at, sector),
            }
        }
        let size = offset + rng.usize(..=bytes.len() * 3).min(bytes.len());
        file.resize(size.max(old_size), 0);
    }
}
