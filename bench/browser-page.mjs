// The half of `browser.mjs` that runs in the page.
import { Broker } from 'leveret';
import openSmqp from './smqp.mjs';
import { body, durable, work } from './workloads.mjs';

const POOL_SIZE = 8192;
let pool = new ArrayBuffer(0);
let poolUsed = 0;

/**
 * What the workloads use of Node's Buffer, pooled as that is. Every side gets it. The `buffer` package fills byte by
 * byte, which would take longer than the brokers do.
 */
class Bytes extends Uint8Array {
  static allocUnsafe(size) {
    if (poolUsed + size > pool.byteLength) [pool, poolUsed] = [new ArrayBuffer(Math.max(size, POOL_SIZE)), 0];
    poolUsed += size;
    return new Bytes(pool, poolUsed - size, size);
  }

  writeUInt32LE(value, at) {
    for (let byte = 0; byte < 4; byte++) this[at + byte] = value >>> (8 * byte);
  }

  readUInt32LE(at) {
    return (this[at] | (this[at + 1] << 8) | (this[at + 2] << 16) | (this[at + 3] << 24)) >>> 0;
  }
}

Object.assign(globalThis, { Buffer: Bytes, process: { pid: 0 } });

async function play(opening, workload, count) {
  const broker = await opening;
  const connection = await broker.connect();
  const { seconds } = await workload(connection, { count });
  await connection.close();
  await broker.close();
  return seconds;
}

/** What a hand-made queue does at least. It neither delivers nor deletes. */
async function commitEach(count) {
  const opening = indexedDB.open(crypto.randomUUID());
  opening.onupgradeneeded = () => opening.result.createObjectStore('messages');
  await new Promise((onsuccess, onerror) => Object.assign(opening, { onsuccess, onerror }));
  const start = performance.now();
  for (let n = 0; n < count; n++) {
    const transaction = opening.result.transaction('messages', 'readwrite', { durability: 'strict' });
    transaction.objectStore('messages').put(new Uint8Array(body(n, 256)), n);
    transaction.commit();
    await new Promise((oncomplete, onabort) => Object.assign(transaction, { oncomplete, onabort }));
  }
  const seconds = (performance.now() - start) / 1000;
  opening.result.close();
  return seconds;
}

const RUNS = {
  work: {
    Leveret: (count) => play(Broker.open('memory:'), work, count),
    peer: (count) => play(openSmqp(), work, count),
  },
  durable: {
    Leveret: (count) => play(Broker.open(`indexeddb:${crypto.randomUUID()}`), durable, count),
    peer: commitEach,
  },
};

/** Messages a second in one run. */
export async function rate(name, side, count) {
  return count / (await RUNS[name][side](count));
}
