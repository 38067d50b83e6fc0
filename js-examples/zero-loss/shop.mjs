// The producer. An order and its message are one transaction, so there is never one without the other.
import { once } from 'node:events';
import Database from 'better-sqlite3';
import { connect } from 'leveret';
import { sqliteOutbox } from 'leveret/reliable';

const [url, folder, crash] = process.argv.slice(2);
const db = new Database(`${folder}/shop.db`);
db.exec('CREATE TABLE IF NOT EXISTS orders (item TEXT)');
const outbox = sqliteOutbox(db);

const placeOrder = db.transaction((item) => {
  db.prepare('INSERT INTO orders VALUES (?)').run(item);
  outbox.add(db, { routingKey: 'orders', content: item });
  if (item === 'unicorn') throw new Error('out of stock');
});

if (crash) {
  for (const item of ['lamp', 'unicorn', 'kettle']) {
    try {
      placeOrder(item);
      console.log(`shop: committed ${item}`);
    } catch (error) {
      console.log(`shop: rolled back ${item}, ${error.message}`);
    }
  }
  console.log('shop: dies before it has published anything');
  process.kill(process.pid, 'SIGKILL');
}

const connection = await connect(url, { recovery: true });
await (await connection.createChannel()).assertQueue('orders');
const relay = outbox.relay(connection);
const [count] = await once(relay, 'confirmed');
console.log(`shop: is back, and the broker has confirmed ${count} messages`);
await relay.stop();
await connection.close();
