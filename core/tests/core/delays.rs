//! The delayed exchange, with the broker's invariants checked after each step.

use crate::sim::*;
use leveret_core::codec::method::*;
use leveret_core::codec::{Content, Properties, TableBuf, Value};
use leveret_core::{DELAYED_EXCHANGE, NEVER};

#[test]
fn each_message_arrives_at_its_deadline_and_not_before() {
    for_each_seed(30, |mut rng| {
        let mut sim = Sim::new();
        let ch = sim.channel();
        let (exchange, arguments) = ("later".into(), TableBuf::from_iter([("x-delayed-type", Value::text("fanout"))]));
        let (kind, arguments) = (DELAYED_EXCHANGE.into(), arguments.as_table());
        sim.declare(ch, queue("jobs"));
        sim.call(ch, ExchangeDeclare { exchange, kind, arguments, ..Default::default() });
        sim.call(ch, QueueBind { queue: "jobs".into(), exchange, ..Default::default() });

        let (mut now, mut deadlines) = (0, Vec::new());
        for serial in 0..60 {
            let delay = rng.u64(..40);
            let headers = TableBuf::from_iter([("x-delay", Value::I64(delay as i64))]);
            let properties = Properties { headers: Some(headers.as_table()), ..Default::default() }.encode();
            let body = serial.to_string();
            let content = Content { properties: &properties, body: body.as_bytes() };
            sim.try_publish(ch, BasicPublish { exchange, ..Default::default() }, content).unwrap();
            deadlines.push((now + delay, serial));

            let step = if serial == 59 { 40 } else { rng.u64(..5) };
            sim.advance(step);
            now += step;
            deadlines.sort();
            let due: Vec<_> = deadlines.iter().filter(|one| one.0 <= now).map(|one| one.1.to_string()).collect();
            assert_eq!(sim.broker().delayed() as usize, deadlines.len() - due.len());
            assert_eq!(sim.ready("jobs"), due);
        }
        assert_eq!(sim.broker().deadline(), NEVER);
    });
}
