// What is left after many brokers have been opened, used and closed.
import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Broker } from 'leveret';
import { inOwnProcess } from '../cell.mjs';
import { grouped, megabytes, printTable } from '../table.mjs';

const BODY = Buffer.alloc(4096);

/** It closes with a connection open, a message unacked, and another waiting for its TTL. */
async function useOnce(engine) {
  const broker = await Broker.open('memory:', { engine });
  const channel = await (await broker.connect()).createChannel();
  await channel.assertQueue('jobs', { messageTtl: 60_000 });
  await channel.prefetch(1);
  channel.sendToQueue('jobs', BODY);
  channel.sendToQueue('jobs', BODY);
  const { content } = await new Promise((resolve) => channel.consume('jobs', resolve));
  assert.equal(content.length, BODY.length);
  await broker.close();
}

async function footprint() {
  // Finalizers run in a later task, and what they let go needs another collection.
  for (let pass = 0; pass < 3; pass++) await sleep(10).then(() => globalThis.gc());
  const { rss, heapUsed, external } = process.memoryUsage();
  const handles = process.getActiveResourcesInfo().length + readdirSync('/dev/fd').length;
  return { rss, heapUsed, external, handles };
}

export async function measure({ side, count }) {
  const stages = [];
  let opened = 0;
  for (const goal of [Math.ceil(count / 10), Math.ceil(count / 2), count]) {
    for (; opened < goal; opened++) await useOnce(side);
    stages.push({ opened, ...(await footprint()) });
  }
  return stages;
}

export async function showLeaks(engines, count = 10_000) {
  const lines = [];
  for (const side of engines) {
    console.error(`leaks on ${side}`);
    const stages = await inOwnProcess(import.meta.url, { name: 'leaks', side, count }, { execArgv: ['--expose-gc'] });
    for (const { opened, rss, heapUsed, external, handles } of stages) {
      lines.push([grouped(opened), side, ...[rss, heapUsed, external].map(megabytes), String(handles)]);
    }
  }
  const header = ['Brokers', 'Engine', 'RSS MB', 'Heap MB', 'External MB', 'Handles'];
  printTable('After brokers have been opened, used and closed', header, lines);
}
