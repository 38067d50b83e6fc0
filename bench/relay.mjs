// The outbox relay, from SQLite to a durable queue, with every commit and every confirm synced.
import { join } from 'node:path';
import { Broker } from 'leveret';
import { sqliteOutbox } from 'leveret/reliable';
import { withFolder } from './disk.mjs';
import { grouped, printTable } from './table.mjs';

const TARGET = 20_000;
const OLD_ROWS = [0, 1_000_000];
const RUNS = 3;
const BODY = Buffer.alloc(100, 'x');

function addConfirmed(db, count) {
  db.prepare(
    `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < @count)
     INSERT INTO leveret_outbox (status, time, message_id, exchange, routing_key, options, content)
     SELECT 1, @now, hex(randomblob(18)), '', 'orders', '{}', @body FROM numbers WHERE n <= @count`,
  ).run({ count, now: Date.now(), body: BODY });
}

/** Messages for each second, and for each second of CPU, from the relay's start until the last row is marked confirmed. */
function measure(db, outbox, engine, count) {
  return withFolder(async (folder) => {
    db.transaction(() => {
      for (let index = 0; index < count; index++) outbox.add(db, { routingKey: 'orders', content: BODY });
    })();
    db.pragma('wal_checkpoint(TRUNCATE)');
    const broker = await Broker.open(`file:${folder}`, { engine });
    const connection = await broker.connect();
    await (await connection.createChannel()).assertQueue('orders');

    const [start, cpuAtStart] = [performance.now(), process.cpuUsage()];
    const relay = outbox.relay(connection);
    let left = count;
    await new Promise((resolve) => {
      relay.on('confirmed', (rows) => {
        left -= rows;
        if (left <= 0) resolve();
      });
    });
    const seconds = (performance.now() - start) / 1000;
    const { user, system } = process.cpuUsage(cpuAtStart);

    await relay.stop();
    const [[{ ready }], { pending }] = await Promise.all([broker.queues(), outbox.counts()]);
    await broker.close();
    if (ready !== count || pending !== 0) throw new Error(`Of ${count} rows, ${ready} arrived and ${pending} wait`);
    return { rate: count / seconds, cpuRate: count / ((user + system) / 1e6) };
  });
}

export async function showRelay(engines, count = 100_000) {
  const { default: Database } = await import('better-sqlite3');
  const rows = [];
  for (const engine of engines) {
    for (const oldRows of OLD_ROWS) {
      await withFolder(async (folder) => {
        const db = new Database(join(folder, 'app.db'));
        db.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL');
        const outbox = sqliteOutbox(db);
        addConfirmed(db, oldRows);
        const runs = [];
        for (let run = 0; run < RUNS; run++) runs.push(await measure(db, outbox, engine, count));
        db.close();
        const { rate, cpuRate } = runs.sort((a, b) => a.rate - b.rate)[(RUNS - 1) / 2];
        rows.push([engine, ...[oldRows, rate, cpuRate].map(grouped), rate >= TARGET ? 'met' : 'missed']);
      });
    }
  }
  const header = ['Engine', 'Confirmed rows at the start', 'A second', 'A second of CPU', `Target ${grouped(TARGET)}`];
  printTable(`Relay: the median of ${RUNS} runs of ${grouped(count)} messages of ${BODY.length} bytes`, header, rows);
}
