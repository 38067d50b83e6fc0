//! What is stored by the time a commit is answered.

use super::disk::Files;
use super::image;
use super::topology::{Queue, publish};
use crate::host::{Host, method};
use leveret_codec::Method;
use leveret_codec::method::{BasicNack, ChannelOpen, TxCommit, TxSelect};
use leveret_engine::{Layout, RecoveryMode};

/// Rejects this many messages in a transaction, and counts the dead letters after a crash at its `commit-ok`.
fn dead_at_commit(count: u32, memory_limit: u64) -> usize {
    let (mut host, mut files) = (image::host_at(0.0, memory_limit), Files::new());
    let layout = Layout { segment_size: 1 << 20, sector_size: 0, reserve: 1000 };
    image::scan(&mut host, &files, layout, 1, RecoveryMode::Open);
    let (link, channel) = (host.connect(), Queue::Quorum.channel());
    let opens = [1, channel].map(|channel| method(channel, ChannelOpen::default())).concat();
    let setup = [opens, Queue::Dead.declare(true), Queue::Quorum.declare(true), Queue::Quorum.consume(false)];
    let publishes = (1..=count).map(|serial| publish(1, serial, Some(Queue::Quorum), true));
    for input in setup.into_iter().chain(publishes).chain([method(channel, TxSelect {})]) {
        host.write(link, &input);
        image::run_to_rest(&mut host, &mut files);
    }

    let reject_all = BasicNack { delivery_tag: count.into(), multiple: true, requeue: false };
    host.write(link, &[method(channel, reject_all), method(channel, TxCommit {})].concat());
    let is_committed = |host: &mut Host| {
        host.settle();
        host.take(link).iter().any(|received| matches!(received.method(), Method::TxCommitOk(_)))
    };
    while !is_committed(&mut host) {
        assert!(image::run_operations(&mut host, &mut files), "the commit is never answered");
    }
    image::drain(files, layout, 0.0).deliveries.iter().filter(|delivery| delivery.from == Queue::Dead).count()
}

#[test]
fn a_commit_waits_for_rejects_that_must_be_read_back() {
    assert_eq!(dead_at_commit(40, 4000), 40);
}

#[test]
fn a_commit_waits_for_a_long_list_of_rejects() {
    assert_eq!(dead_at_commit(1500, 1 << 30), 1500);
}
