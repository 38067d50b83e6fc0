//! `tx`, which amqplib does not offer.

use crate::sim::*;
use leveret_core::codec::method::*;

/// A transactional channel, and a queue `jobs` that holds these bodies.
fn transactional(bodies: &[&str]) -> (Sim, Channel) {
    let mut sim = Sim::new();
    let ch = sim.channel();
    sim.declare(ch, queue("jobs"));
    bodies.iter().for_each(|body| sim.publish(ch, "", "jobs", body));
    sim.call(ch, TxSelect {});
    (sim, ch)
}

#[test]
fn publishes_wait_for_the_commit() {
    let (mut sim, ch) = transactional(&[]);
    sim.publish(ch, "", "jobs", "a");
    sim.call(ch, TxSelect {});
    sim.publish(ch, "", "jobs", "b");
    assert!(sim.ready("jobs").is_empty());

    sim.call(ch, TxCommit {});
    assert_eq!(sim.ready("jobs"), ["a", "b"]);
}

#[test]
fn a_rollback_discards_publishes_and_starts_the_next_transaction() {
    let (mut sim, ch) = transactional(&[]);
    sim.publish(ch, "", "jobs", "discarded");
    sim.call(ch, TxRollback {});
    assert_eq!(sim.broker().memory_used(), 0);

    sim.publish(ch, "", "jobs", "kept");
    assert!(sim.ready("jobs").is_empty());
    sim.call(ch, TxCommit {});
    assert_eq!(sim.ready("jobs"), ["kept"]);
}

#[test]
fn a_return_waits_for_the_commit() {
    let (mut sim, ch) = transactional(&[]);
    sim.publish(ch, "", "nowhere", "lost");
    assert_eq!(sim.heard(ch.address), []);

    sim.try_call(ch, TxCommit {}).unwrap();
    assert_eq!(sim.heard(ch.address), [Heard::Returned("lost".into()), reply(TxCommitOk {})]);
}

#[test]
fn a_message_is_routed_when_it_is_published() {
    let (mut sim, ch) = transactional(&[]);
    sim.publish(ch, "amq.fanout", "", "early");
    sim.call(ch, QueueBind { queue: "jobs".into(), exchange: "amq.fanout".into(), ..Default::default() });
    sim.publish(ch, "amq.fanout", "", "late");
    sim.call(ch, TxCommit {});

    assert_eq!(sim.ready("jobs"), ["late"]);
}

#[test]
fn an_ack_frees_prefetch_at_the_commit() {
    let (mut sim, ch) = transactional(&["a", "b"]);
    sim.call(ch, BasicQos { prefetch_count: 1, ..Default::default() });
    sim.consume(ch, "jobs");
    sim.ack(ch, 1);
    assert_eq!(sim.ready("jobs"), ["b"]);

    sim.call(ch, TxCommit {});
    assert!(sim.ready("jobs").is_empty());
}

#[test]
fn a_requeue_waits_for_the_commit() {
    let (mut sim, ch) = transactional(&["a"]);
    let job = sim.get(ch, "jobs");
    sim.requeue(ch, job.tag);
    assert!(sim.ready("jobs").is_empty());

    sim.call(ch, TxCommit {});
    assert!(sim.get(ch, "jobs").redelivered);
}

#[test]
fn a_rolled_back_ack_leaves_the_message_unacked() {
    let (mut sim, ch) = transactional(&["a"]);
    let job = sim.get(ch, "jobs");
    sim.ack(ch, job.tag);
    sim.call(ch, TxRollback {});
    assert!(sim.ready("jobs").is_empty());

    sim.ack(ch, job.tag);
    sim.call(ch, TxCommit {});
    assert_eq!(sim.broker().memory_used(), 0);
}

#[test]
fn a_second_ack_fails_at_once_and_the_close_undoes_the_transaction() {
    let (mut sim, ch) = transactional(&["a"]);
    let job = sim.get(ch, "jobs");
    sim.ack(ch, job.tag);
    sim.publish(ch, "", "jobs", "uncommitted");

    let text = sim.refusal(ch, BasicAck { delivery_tag: job.tag, multiple: false });
    assert_eq!(text, "PRECONDITION_FAILED - unknown delivery tag 1");
    assert_eq!(sim.ready("jobs"), ["a"]);
}

#[test]
fn recover_leaves_alone_what_the_transaction_has_acked() {
    let (mut sim, ch) = transactional(&["acked", "held"]);
    let (job, _) = (sim.get(ch, "jobs"), sim.get(ch, "jobs"));
    sim.ack(ch, job.tag);
    sim.call(ch, BasicRecover { requeue: true });

    assert_eq!(sim.ready("jobs"), ["held"]);
}

#[test]
fn a_full_queue_fails_the_commit_but_the_rest_of_it_stands() {
    let (mut sim, ch) = transactional(&["acked"]);
    sim.declare(ch, queue("small").number("x-max-length", 2).overflow("reject-publish"));
    let job = sim.get(ch, "jobs");
    sim.ack(ch, job.tag);
    ["a", "b", "c"].iter().for_each(|body| sim.publish(ch, "", "small", body));

    assert_eq!(sim.refusal(ch, TxCommit {}), "PRECONDITION_FAILED - partial tx completion");
    assert_eq!(sim.ready("small"), ["a", "b"]);
    assert!(sim.ready("jobs").is_empty());
}

#[test]
fn a_channel_cannot_change_its_mode() {
    let (mut sim, ch) = transactional(&[]);
    let text = sim.refusal(ch, ConfirmSelect::default());
    assert_eq!(text, "PRECONDITION_FAILED - cannot switch from tx to confirm mode");

    let ch = sim.channel();
    sim.call(ch, ConfirmSelect::default());
    assert_eq!(sim.refusal(ch, TxSelect {}), "PRECONDITION_FAILED - cannot switch from confirm to tx mode");
}

#[test]
fn commit_and_rollback_need_a_select() {
    let mut sim = Sim::new();
    let (a, b) = (sim.channel(), sim.channel());
    assert_eq!(sim.refusal(a, TxCommit {}), "PRECONDITION_FAILED - channel is not transactional");
    assert_eq!(sim.refusal(b, TxRollback {}), "PRECONDITION_FAILED - channel is not transactional");
}
