// A DurableBroker's timers, in Node, on a stand-in for the object's storage whose alarm never goes off.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import Database from 'better-sqlite3';
import { DurableBroker } from 'leveret/durable-object';
import { BETTER_SQLITE, hasBetterSqlite } from '../reliable/databases.mjs';
import { next } from '../support/observe.mjs';
import { needs } from '../support/outside.mjs';

function objectStorage() {
  const db = new Database(':memory:');
  const bound = (value, index) => [index + 1, value instanceof ArrayBuffer ? Buffer.from(value) : value];
  const exec = (query, ...values) => {
    const statement = db.prepare(query);
    const numbered = Object.fromEntries(values.map(bound));
    if (statement.reader) return statement.all(numbered);
    statement.run(numbered);
    return [];
  };
  const done = async () => {};
  const transactionSync = (run) => db.transaction(run)();
  return { sql: { databaseSize: 0, exec }, transactionSync, sync: done, setAlarm: done, deleteAlarm: done };
}

const options = { ...needs(BETTER_SQLITE, hasBetterSqlite()), timeout: 5000 };

test('a message expires on time after an import, which opens a second broker', options, async (t) => {
  const broker = await new DurableBroker({ storage: objectStorage() }).open();
  // The broker's timer holds no process open.
  const keepAlive = setInterval(() => {}, 1000);
  t.after(() => broker.close().finally(() => clearInterval(keepAlive)));
  await broker.importDefinitions({ queues: [{ name: 'jobs', vhost: '/' }] });
  const channel = await (await broker.connect()).createChannel();
  const dropped = next(broker, 'drop');
  channel.sendToQueue('jobs', Buffer.from('job'), { expiration: 50 });
  assert.equal((await dropped)[0].reason, 'expired');
});

test("a queue's expires wakes no object, since each opening would start it anew", options, async (t) => {
  const alarms = [];
  const storage = { ...objectStorage(), setAlarm: async (time) => alarms.push(time - Date.now()) };
  const durable = new DurableBroker({ storage });
  const broker = await durable.open();
  t.after(() => broker.close());
  const channel = await (await broker.connect()).createConfirmChannel();
  const nextAlarms = async () => {
    await channel.waitForConfirms();
    alarms.length = 0;
    await durable.alarm();
    return alarms.map((wait) => Math.round(wait / 60_000));
  };
  await channel.assertQueue('jobs', { expires: 60_000 });
  assert.deepEqual(await nextAlarms(), []);
  channel.sendToQueue('jobs', Buffer.from('job'), { persistent: true, expiration: 180_000 });
  assert.deepEqual(await nextAlarms(), [3]);
});

test('origins must be a list of origins', () => {
  for (const origins of ['https://app.example', ['app.example'], ['*']]) {
    assert.throws(() => new DurableBroker({ storage: {} }, { origins }), /a scheme and a host/);
  }
});
