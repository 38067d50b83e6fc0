// The half of `browser.mjs` that runs in the page.
import './page-globals.mjs';
import { Broker } from 'leveret';
import openCopyOnly from './copy-only.mjs';
import openSmqp from './smqp.mjs';
import { body, durable, work } from './workloads.mjs';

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
    copy: (count) => play(openCopyOnly(), work, count),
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
