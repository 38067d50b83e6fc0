// The consumer. A shipment and its message's id are one transaction, so a redelivery ships nothing.
import Database from 'better-sqlite3';
import { connect } from 'leveret';
import { sqliteInbox, startWorker } from 'leveret/reliable';

const [url, folder, crash] = process.argv.slice(2);
const db = new Database(`${folder}/warehouse.db`);
db.exec('CREATE TABLE IF NOT EXISTS shipments (item TEXT)');
const inbox = sqliteInbox(db, 'warehouse');

const connection = await connect(url, { recovery: true });
const worker = await startWorker(connection, 'orders', async (msg) => {
  const item = msg.content.toString();
  const isNew = await inbox.once(msg, () => db.prepare('INSERT INTO shipments VALUES (?)').run(item));
  console.log(`warehouse: ${isNew ? 'shipped' : 'had already shipped'} ${item}`);

  if (crash) {
    console.log('warehouse: dies before its ack');
    process.kill(process.pid, 'SIGKILL');
  }
  if (item === 'kettle') setImmediate(finish);
});

async function finish() {
  await worker.stop();
  await connection.close();
  console.log(`shipments: ${db.prepare('SELECT item FROM shipments').pluck().all().join(', ')}`);
}
