// The code under test. It takes any amqplib connection, and knows nothing of Leveret.

const MINUTE = 60_000;
const DELAYS = [1, 4, 10, 15].map((minutes) => minutes * MINUTE);

/** Gives each job to `handle`. One that fails is tried again after each delay, and then parked. */
exports.startWorker = async function startWorker(connection, handle) {
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue('jobs');
  await channel.assertQueue('parked');
  for (const messageTtl of DELAYS) {
    await channel.assertQueue(`wait.${messageTtl}`, {
      messageTtl,
      deadLetterExchange: '',
      deadLetterRoutingKey: 'jobs',
    });
  }
  await channel.consume('jobs', async (job) => {
    try {
      await handle(job.content);
      channel.ack(job);
    } catch {
      const failures = job.properties.headers?.failures ?? 0;
      const next = failures < DELAYS.length ? `wait.${DELAYS[failures]}` : 'parked';
      const options = { persistent: true, headers: { failures: failures + 1 } };
      channel.sendToQueue(next, job.content, options, (error) => (error ? channel.nack(job) : channel.ack(job)));
    }
  });
  return { submit: (text) => channel.sendToQueue('jobs', Buffer.from(text), { persistent: true }) };
};
