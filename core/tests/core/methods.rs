//! No-wait methods and virtual hosts.

use crate::sim::*;
use leveret_core::codec::method::*;

#[test]
fn no_wait_methods_act_without_a_reply() {
    let mut sim = Sim::new();
    let ch = sim.channel();
    let (no_wait, queue, exchange, source) = (true, "jobs".into(), "work".into(), "amq.fanout".into());
    let returned = |body: &str| Heard::Returned(body.into());

    sim.try_call(ch, QueueDeclare { queue, no_wait, ..Default::default() }).unwrap();
    sim.try_call(ch, ExchangeDeclare { exchange, kind: "fanout".into(), no_wait, ..Default::default() }).unwrap();
    sim.try_call(ch, QueueBind { queue, exchange, no_wait, ..Default::default() }).unwrap();
    sim.try_call(ch, ExchangeBind { destination: exchange, source, no_wait, ..Default::default() }).unwrap();
    sim.publish(ch, "amq.fanout", "", "a");
    assert_eq!(sim.ready("jobs"), ["a"]);

    sim.try_call(ch, BasicConsume { queue, consumer_tag: queue, no_wait, ..Default::default() }).unwrap();
    assert!(matches!(sim.heard(ch.address)[..], [Heard::Delivered(_)]));

    sim.try_call(ch, BasicCancel { consumer_tag: queue, no_wait }).unwrap();
    sim.publish(ch, "work", "", "b");
    assert_eq!(sim.ready("jobs"), ["b"]);
    sim.try_call(ch, QueuePurge { queue, no_wait, ..Default::default() }).unwrap();
    assert!(sim.ready("jobs").is_empty());

    sim.try_call(ch, ExchangeUnbind { destination: exchange, source, no_wait, ..Default::default() }).unwrap();
    sim.publish(ch, "amq.fanout", "", "unbound");
    sim.try_call(ch, QueueDelete { queue, no_wait, ..Default::default() }).unwrap();
    sim.try_call(ch, ExchangeDelete { exchange, no_wait, ..Default::default() }).unwrap();
    sim.try_call(ch, ConfirmSelect { no_wait }).unwrap();
    sim.publish(ch, "", "jobs", "deleted");
    assert_eq!(sim.heard(ch.address), [returned("unbound"), returned("deleted"), Heard::Acked(1)]);

    let check = ExchangeDeclare { exchange, passive: true, no_wait, ..Default::default() };
    assert_eq!(sim.refusal(ch, check), "NOT_FOUND - no exchange 'work' in vhost '/'");
}

#[test]
fn virtual_hosts_share_no_queue_or_binding() {
    let mut sim = Sim::new();
    sim.add_vhost("shop");
    let connection = sim.connect("shop").unwrap();
    let (shop, root) = (sim.open(connection), sim.channel());
    for ch in [shop, root] {
        sim.declare(ch, queue("jobs"));
        sim.call(ch, QueueBind { queue: "jobs".into(), exchange: "amq.fanout".into(), ..Default::default() });
    }
    sim.declare(root, queue("audit"));

    sim.publish(shop, "amq.fanout", "", "order");
    assert!(sim.ready("jobs").is_empty());
    sim.add_vhost("shop");
    assert_eq!(sim.get(shop, "jobs").body, "order");

    let text = sim.refusal(shop, BasicGet { queue: "audit".into(), ..Default::default() });
    assert_eq!(text, "NOT_FOUND - no queue 'audit' in vhost 'shop'");
}

#[test]
fn a_dead_letter_stays_in_its_virtual_host() {
    let mut sim = Sim::new();
    sim.add_vhost("shop");
    let connection = sim.connect("shop").unwrap();
    let (shop, root) = (sim.open(connection), sim.channel());
    sim.declare(root, queue("late"));
    sim.declare(shop, queue("late"));
    sim.declare(shop, queue("jobs").number("x-message-ttl", 0).dead_letter_to("", "late"));
    sim.publish(shop, "", "jobs", "order");

    assert!(sim.ready("late").is_empty());
    assert_eq!(sim.get(shop, "late").body, "order");
}

#[test]
fn an_unknown_virtual_host_is_refused() {
    assert_eq!(Sim::new().connect("shop").unwrap_err().to_string(), "NOT_ALLOWED - vhost shop not found");
}
