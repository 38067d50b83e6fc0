// node roles.mjs ROLE SETTINGS: one of the processes that the chaos test kills.
import { once } from 'node:events';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { startWorker } from 'leveret/reliable';
import { DRIVERS } from '../databases.mjs';
import { QUICK_RECOVERY, urlAt } from '../network.mjs';

async function connect({ library, port }) {
  const connection = await (await import(library)).connect(urlAt(port), QUICK_RECOVERY);
  return connection.on('error', () => {});
}

const ROLES = {
  async broker({ folder, port }) {
    const { Broker } = await import('leveret');
    await (await Broker.open(`file:${folder}`)).listen({ port });
    process.send('ready');
  },

  /** Each order has a new random id, so one that is rolled back, on purpose or by a kill, stays distinct. */
  async producer({ driver, shop, queue, ...broker }) {
    let allowed = 0;
    process.on('message', (count) => (allowed = count)).send('ready');
    const db = DRIVERS[driver](shop);
    const outbox = await db.outbox();
    const connection = await connect(broker);
    const options = { batchSize: 50, pollInterval: 20, lease: 1500, retryDelay: 50, maxAttempts: 100 };
    for (const _ of [1, 2]) outbox.relay(connection, options).on('warning', () => {});

    for (;;) {
      const [{ count }] = await db.rows('SELECT coalesce(max(number), 0) AS count FROM orders');
      while (count >= allowed) await once(process, 'message');
      await db.transaction(async (tx) => {
        const id = crypto.randomUUID();
        await outbox.add(tx, { routingKey: queue, content: id });
        // The relays get a turn while the transaction is open.
        await setImmediate();
        if (Math.random() < 0.1) return 'rollback';
        await db.exec(`INSERT INTO orders VALUES (${count + 1}, '${id}')`, tx);
      });
      await setImmediate();
    }
  },

  async consumer({ driver, warehouse, queue, ...broker }) {
    const db = DRIVERS[driver](warehouse);
    const inbox = await db.inbox('warehouse');
    const handle = async (message, { attempt }) => {
      const sometimesFail = () => {
        if (attempt === 1 && Math.random() < 0.02) throw new Error('failed after its effect');
      };
      const ship = (tx) => db.exec(`INSERT INTO effects VALUES ('${message.content}')`, tx, sometimesFail);
      if (!(await inbox.once(message, ship))) process.send('duplicate');
    };
    const connection = await connect(broker);
    const options = { concurrency: 10, retryDelays: [20, 100, 500] };
    // The broker may be killed in the middle of the first attempt.
    for (let worker; !worker; ) {
      worker = await startWorker(connection, queue, handle, options).catch(() => setTimeout(100));
      worker?.on('warning', () => {});
    }
  },
};

process.on('disconnect', () => process.exit(1));
await ROLES[process.argv[2]](JSON.parse(process.argv[3]));
