// A broker under load in a process of its own, and what its store must hold after that is killed.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Broker } from 'leveret';
import { next } from '../support/observe.mjs';
import { programArguments, root } from '../support/program.mjs';
import { numbered, numberOf, PERSISTENT, range, shrinkSegments } from './store.mjs';

const ROUND = 1e7;
const BURST = 50;
/** The consumer stays this far behind, so that there is always something to lose. */
const HELD = 1000;

/** These also go to a queue that nobody consumes, so compaction must keep copying them forward. */
const isKept = (number) => number % 500 === 0;

/** Runs until it is killed. It tells of a confirm after it has come, and of an ack before it is sent. */
export async function runLoad({ folder, engine, first }) {
  const tell = (event, number = 0) => writeSync(1, `${event} ${number}\n`);
  shrinkSegments(128 << 10);
  tell('opening');
  const connection = await (await Broker.open(`file:${folder}`, { engine, memoryLimit: 512 << 10 })).connect();
  const channel = await connection.createConfirmChannel();
  for (const queue of ['work', 'kept'])
    await channel.bindQueue((await channel.assertQueue(queue)).queue, 'amq.fanout', '');
  const held = [];
  await channel.consume('work', (message) => {
    if (held.push(message) < HELD + BURST) return;
    const last = held.splice(0, BURST).at(-1);
    tell('acked', numberOf(last));
    channel.ack(last, true);
  });
  let number = first;
  const burst = () => {
    for (const end = number + BURST; number < end; number++) {
      channel.publish(isKept(number) ? 'amq.fanout' : '', 'work', numbered(number), PERSISTENT);
    }
    const end = number;
    channel.waitForConfirms().then(() => {
      tell('confirmed', end);
      burst();
    });
  };
  for (let i = 0; i < 4; i++) burst();
}

async function loadProgram({ withoutSyncs, ...input }) {
  if (withoutSyncs) {
    const { default: fs } = await import('node:fs');
    for (const name of ['fsync', 'fdatasync']) fs[name] = (_, done) => setImmediate(done);
    const require = (await import('node:module')).createRequire(`${process.cwd()}/`);
    require(`./dist/leveret.${process.platform}-${process.arch}.node`).startSync = () => false;
  }
  await (await import('./tests/storage/load.mjs')).runLoad(input);
}

/** What the processes that ran on one store have told. */
export class Ledger {
  /** For each round, how many messages were confirmed. */
  confirmed = [];
  acked = -1;

  get total() {
    return this.confirmed.reduce((sum, count) => sum + count, 0);
  }

  /** Runs a round, and kills it `delay` ms after `confirms` messages are confirmed, or with 0, after it starts to open. */
  async runAndKill({ confirms, delay = 0, ...input }) {
    const round = this.confirmed.push(0) - 1;
    const args = programArguments(loadProgram, { ...input, first: round * ROUND });
    const child = spawn(process.execPath, args, { cwd: root, timeout: 15_000 });
    let isDoomed = false;
    let stderr = '';
    child.stderr.on('data', (text) => {
      stderr += text;
    });
    createInterface(child.stdout).on('line', (line) => {
      const [event, number] = line.split(' ');
      if (event === 'acked') this.acked = Math.max(this.acked, +number);
      if (event === 'confirmed') this.confirmed[round] = Math.max(this.confirmed[round], number - round * ROUND);
      if (isDoomed || this.confirmed[round] < confirms) return;
      isDoomed = true;
      setTimeout(() => child.kill('SIGKILL'), delay);
    });
    const [, signal] = await next(child, 'close');
    assert.equal(signal, 'SIGKILL', `The load ended by itself, or hung\n${stderr}`);
  }

  /** Counts the confirmed messages that must be in the store, and those that are not. Throws for any other fault. */
  async audit(folder, engine) {
    const broker = await Broker.open(`file:${folder}`, { engine });
    const names = (await broker.queues()).map(({ name }) => name);
    const list = (queue) => (names.includes(queue) ? broker.peek(queue, { limit: Infinity }) : []);
    const queues = await Promise.all(['work', 'kept'].map(list)).finally(() => broker.close());
    assert.ok(
      queues.flat().every(({ fields }) => fields.redelivered),
      'all are marked redelivered',
    );
    const [work, kept] = queues.map((messages) => messages.map(numberOf));
    for (const numbers of [work, kept]) {
      assert.ok(
        numbers.every((number, i) => i === 0 || number > numbers[i - 1]),
        'they are in order, once each',
      );
    }
    const isUnacked = (number) => number > this.acked;
    assert.deepEqual(work.filter(isUnacked).filter(isKept), kept.filter(isUnacked), 'no fan-out is split');

    const confirmed = this.confirmed.flatMap((count, round) => range(count, round * ROUND));
    const [inWork, inKept] = [new Set(work), new Set(kept)];
    const present = [
      ...confirmed.filter(isUnacked).map((number) => inWork.has(number)),
      ...confirmed.filter(isKept).map((number) => inKept.has(number)),
    ];
    return { owed: present.length, lost: present.filter((isPresent) => !isPresent).length };
  }
}
