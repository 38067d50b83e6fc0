// Orders go through outbox, broker and inbox while all three are killed. CHAOS=full sends 20,000 through each chain.
// CHAOS_SEED repeats the choice of victims and moments, though not the timing of the processes.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { fileURLToPath } from 'node:url';
import { connect } from 'leveret';
import { hasRabbitMq, needs } from '../../support/outside.mjs';
import { startPostgres } from '../../support/postgres.mjs';
import { scratchFolder } from '../../support/scratch.mjs';
import { startCluster } from '../cluster.mjs';
import { BETTER_SQLITE, DRIVERS, hasBetterSqlite, hasPostgres } from '../databases.mjs';
import { lastingPort, until, urlAt } from '../network.mjs';

const IS_FULL = process.env.CHAOS === 'full';
const ORDERS = IS_FULL ? 20_000 : 1000;
const KILLS = IS_FULL ? { producer: 15, consumer: 15, broker: 5 } : { producer: 3, consumer: 3, broker: 1 };
const SEED = Number(process.env.CHAOS_SEED ?? 1 + Math.floor(Math.random() * 1e9));
const PATIENCE = 180_000;

function randomFrom(seed) {
  let state = seed;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

function role(name, settings, onMessage = () => {}) {
  let child;
  return {
    start() {
      child = fork(fileURLToPath(new URL('roles.mjs', import.meta.url)), [name, JSON.stringify(settings)]);
      child.on('message', onMessage).on('error', () => {});
      return child;
    },
    send: (message) => child.send(message, () => {}),
    check: () => assert.equal(child.exitCode, null, `the ${name} ended by itself`),
    kill: async () => child?.kill('SIGKILL') && (await once(child, 'exit')),
  };
}

/** A producer with its database, a queue, and a consumer with its own. */
async function startChain(settings) {
  const [shop, warehouse] = [settings.shop, settings.warehouse].map(DRIVERS[settings.driver]);
  await shop.exec('CREATE TABLE orders (number integer, id text); CREATE INDEX numbers ON orders (number)');
  await warehouse.exec('CREATE TABLE effects (id text)');
  const count = async (db, table) => Number((await db.rows(`SELECT count(*) AS count FROM ${table}`))[0].count);
  const ids = async (db, table) => (await db.rows(`SELECT id FROM ${table}`)).map((row) => row.id).sort();
  let allowed = 0;
  const chain = {
    queue: settings.queue,
    outbox: await shop.outbox(),
    duplicates: 0,
    producer: role('producer', settings, () => chain.producer.send(allowed)),
    consumer: role('consumer', settings, () => chain.duplicates++),
    allow(orders) {
      allowed = orders;
      chain.producer.send(allowed);
    },
    progress(victim) {
      chain.producer.check();
      chain.consumer.check();
      return victim === 'producer' ? count(shop, 'orders') : count(warehouse, 'effects');
    },
    results: () => Promise.all([ids(shop, 'orders'), ids(warehouse, 'effects')]),
    async stop() {
      await Promise.all([chain.producer.kill(), chain.consumer.kill()]);
      await Promise.all([shop.close(), warehouse.close()]);
    },
  };
  chain.producer.start();
  chain.consumer.start();
  return chain;
}

async function withChannel(port, work) {
  const connection = await connect(urlAt(port));
  return work(await connection.createChannel()).finally(() => connection.close());
}

/** Each victim has its own stretch of the orders, and dies at a random point in the first half, so in mid-flow. */
async function killAtRandom(chains, broker) {
  const random = randomFrom(SEED);
  const victims = Object.entries(KILLS)
    .flatMap(([name, count]) => Array.from({ length: count }, () => ({ name, turn: random() })))
    .sort((a, b) => a.turn - b.turn);
  const stretch = ORDERS / victims.length;
  for (const [index, { name }] of victims.entries()) {
    const point = Math.ceil((index + random() / 2) * stretch);
    const reach = (chain) => {
      chain.allow(Math.round((index + 1) * stretch));
      return until(async () => (await chain.progress(name)) >= point, PATIENCE);
    };
    const restart = (victim) => victim.kill().then(() => victim.start());
    if (name !== 'broker') {
      await Promise.all(chains.map((chain) => reach(chain).then(() => restart(chain[name]))));
      continue;
    }
    // The chains share the broker, so they start this stretch level.
    const level = Math.round(index * stretch);
    await Promise.all(chains.map((chain) => until(async () => (await chain.progress()) >= level, PATIENCE)));
    const reaching = chains.map(reach);
    await Promise.race(reaching);
    await Promise.all([restart(broker), ...reaching]);
  }
}

async function checkEffects(t, chain, port) {
  const queues = [chain.queue, ...[20, 100, 500].map((delay) => `${chain.queue}.retry.${delay}`)];
  await until(async () => (await chain.progress('producer')) >= ORDERS, PATIENCE);
  await until(async () => (await chain.outbox.counts()).pending === 0, PATIENCE);
  // If effects are missing, the comparison below says more than a timeout does.
  await until(async () => (await chain.progress('consumer')) >= ORDERS).catch(() => {});
  await withChannel(port, async (channel) => {
    for (const queue of queues.toReversed()) await until(async () => !(await channel.checkQueue(queue)).messageCount);
    assert.equal((await channel.checkQueue(`${chain.queue}.parked`)).messageCount, 0);
  });
  const [orders, effects] = await chain.results();
  // A killed producer's last commit can land after its successor has counted the orders.
  assert.ok(orders.length >= ORDERS);
  assert.deepEqual(effects, orders);
  assert.deepEqual(await chain.outbox.counts(), { pending: 0, confirmed: orders.length, failed: 0 });
  t.diagnostic(`${chain.queue}: ${orders.length} orders, ${effects.length} effects, ${chain.duplicates} duplicates`);
}

const options = { concurrency: 2, ...needs(BETTER_SQLITE, hasBetterSqlite()), ...needs('PostgreSQL', hasPostgres()) };

describe(`${ORDERS} orders on SQLite and on PostgreSQL, with CHAOS_SEED=${SEED}`, options, () => {
  let postgres;
  before(async () => {
    // Only its clients are killed.
    postgres = await startPostgres({ fsync: 'off' });
  });
  after(() => postgres?.stop());

  async function run(t, library, broker, queueArguments) {
    const { port } = broker;
    const folder = scratchFolder(t);
    const places = {
      'better-sqlite3': { shop: join(folder, 'shop.db'), warehouse: join(folder, 'warehouse.db') },
      pg: { shop: await postgres.createDatabase(), warehouse: await postgres.createDatabase() },
    };
    const chains = [];
    try {
      for (const [driver, place] of Object.entries(places)) {
        await withChannel(port, (channel) => channel.assertQueue(driver, { arguments: queueArguments }));
        chains.push(await startChain({ library, port, driver, queue: driver, ...place }));
      }
      await killAtRandom(chains, broker);
      for (const chain of chains) await checkEffects(t, chain, port);
    } finally {
      await Promise.all(chains.map((chain) => chain.stop()));
    }
  }

  it('each has one effect through Leveret', async (t) => {
    const port = await lastingPort();
    const process = role('broker', { folder: scratchFolder(t), port });
    const broker = { port, kill: process.kill, start: () => once(process.start(), 'message') };
    await broker.start();
    await run(t, 'leveret', broker, {}).finally(broker.kill);
  });

  it('each has one effect through amqplib and RabbitMQ', needs('RabbitMQ', hasRabbitMq()), async (t) => {
    const { nodes, stop } = await startCluster(1);
    await run(t, 'amqplib', nodes[0], { 'x-queue-type': 'quorum', 'x-delivery-limit': -1 }).finally(stop);
  });
});
