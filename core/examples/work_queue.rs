//! A worker takes one job at a time from a queue, and hands back the one that fails.
//!
//! Run it with `cargo run -p leveret-core --example work_queue`.

use leveret_core::codec::method::{BasicAck, BasicConsume, BasicPublish, BasicQos, BasicReject, QueueDeclare};
use leveret_core::codec::{Content, Method};
use leveret_core::{Address, Broker, Client, Config, Confirm, Effects, Error, Time};
use std::collections::VecDeque;

struct Job {
    tag: u64,
    is_retry: bool,
    name: String,
}

/// Effects borrow from the broker, so the worker copies its jobs and does them once the call has returned.
#[derive(Default)]
struct Inbox(VecDeque<Job>);

impl Effects for Inbox {
    fn send(&mut self, _: Address, method: &Method, content: Option<Content>) {
        if let (Method::BasicDeliver(deliver), Some(content)) = (method, content) {
            let name = String::from_utf8_lossy(content.body).into_owned();
            self.0.push_back(Job { tag: deliver.delivery_tag, is_retry: deliver.redelivered, name });
        }
    }

    fn confirm(&mut self, _: Address, _: Confirm) {}
}

/// Returns what the worker did.
pub fn run() -> Result<Vec<String>, Error> {
    // Nothing here has a TTL or a timeout, so the clock can stand still.
    let now = Time::default();
    let (mut broker, mut inbox) = (Broker::new(Config::default()), Inbox::default());
    broker.report_drops(true);
    let connection = broker.connect(Client::guest(1))?;
    let channel = broker.open_channel(connection, 1)?;

    let queue = "jobs".into();
    broker.call(now, channel, &QueueDeclare { queue, ..Default::default() }.into(), &mut inbox)?;
    for name in ["resize", "upload", "notify"] {
        let publish = BasicPublish { routing_key: queue, ..Default::default() };
        broker.publish(now, channel, publish, Content::bare(name.as_bytes()), &mut inbox)?;
    }
    broker.call(now, channel, &BasicQos { prefetch_count: 1, ..Default::default() }.into(), &mut inbox)?;
    broker.call(now, channel, &BasicConsume { queue, ..Default::default() }.into(), &mut inbox)?;

    let mut log = Vec::new();
    while let Some(job) = inbox.0.pop_front() {
        let answer = if job.name == "upload" && !job.is_retry {
            log.push(format!("failed: {}", job.name));
            BasicReject { delivery_tag: job.tag, requeue: true }.into()
        } else {
            log.push(format!("done: {}", job.name));
            BasicAck { delivery_tag: job.tag, multiple: false }.into()
        };
        broker.call(now, channel, &answer, &mut inbox)?;
        // A call does a bounded amount of work, and leaves the rest to `advance`.
        while broker.has_work() {
            broker.advance(now, &mut inbox);
        }
    }
    Ok(log)
}

/// Prints it.
pub fn main() -> Result<(), Error> {
    println!("{}", run()?.join("\n"));
    Ok(())
}
