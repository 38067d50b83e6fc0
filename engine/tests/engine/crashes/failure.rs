//! What a publisher hears when the storage fails.

use super::disk::Files;
use super::image;
use super::topology::{Queue, publish};
use crate::host::{Host, method};
use leveret_codec::Method;
use leveret_codec::method::{ChannelOpen, ConfirmSelect};
use leveret_engine::{Layout, RecoveryMode, StorageRequest};

#[test]
fn no_ack_covers_a_nack_that_a_failure_kept_from_being_sent() {
    let mut host = Host::new();
    let layout = Layout { segment_size: 1 << 20, sector_size: 0, reserve: 1000 };
    image::scan(&mut host, &Files::new(), layout, 1, RecoveryMode::Open);
    let link = host.connect();
    let setup = [method(1, ChannelOpen::default()), method(1, ConfirmSelect::default()), Queue::Picky.declare(true)];
    host.exchange(link, &[setup.concat(), Queue::Plain.declare(true)].concat());

    // The declare holds back all later output, with the nack of the second message, until its batch is durable.
    let transient = |serial, queue| publish(1, serial, Some(queue), false);
    let refused = [Queue::Dead.declare(false), transient(1, Queue::Picky), transient(2, Queue::Picky)];
    host.exchange(link, &refused.concat());
    // The acks of these wait too, because their publisher is now blocked.
    host.storage(StorageRequest::Free { bytes: 0.0 });
    host.exchange(link, &[transient(3, Queue::Plain), transient(4, Queue::Plain)].concat());
    host.storage(StorageRequest::Failed { reason: "an IO error".into() });
    host.settle();

    let heard = host.take(link);
    let first_word = heard.iter().find_map(|received| match received.method() {
        Method::BasicAck(ack) if ack.multiple && ack.delivery_tag >= 2 => Some("ack"),
        Method::BasicNack(nack) if nack.delivery_tag >= 2 => Some("nack"),
        _ => None,
    });
    assert_eq!(first_word, Some("nack"));
}
