import fs from 'node:fs';
import { join } from 'node:path';
import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';
import { scratchFolder } from '../support/scratch.mjs';

export const START = Date.UTC(2030, 0);
export const PERSISTENT = { persistent: true };
export const QUORUM = { arguments: { 'x-queue-type': 'quorum' } };

export const otherEngine = (engine) => (engine === 'native' ? 'wasm' : 'native');
export const range = (count, first = 0) => Array.from({ length: count }, (_, index) => first + index);

/** A body that can be checked against the number at its start. */
export const numbered = (number, size = 300) => Buffer.alloc(size, `${number};`);

export function numberOf({ content }) {
  const number = Number.parseInt(content.latin1Slice(0, 16), 10);
  if (!content.equals(numbered(number, content.length))) throw new Error(`The body of message ${number} is wrong`);
  return number;
}

/** Publishes persistent messages on a confirm channel, and waits for the confirms. */
export function persist(channel, queue, bodies, options) {
  for (const body of bodies) channel.sendToQueue(queue, Buffer.from(body), { ...PERSISTENT, ...options });
  return channel.waitForConfirms();
}

/** Segments are a 32nd of a small disk, so this gives them that size. Returns a function that undoes it. */
export function shrinkSegments(size) {
  const { statfsSync } = fs;
  fs.statfsSync = (path) => {
    const real = statfsSync(path);
    return { ...real, blocks: (size * 32) / real.bsize };
  };
  return () => Object.assign(fs, { statfsSync });
}

function journalFiles(folder) {
  const names = fs.readdirSync(folder).filter((name) => name.endsWith('.journal'));
  return names.sort().map((name) => join(folder, name));
}

/** The broker may remove a file at any moment. */
const sizeOf = (path) => fs.statSync(path, { throwIfNoEntry: false })?.size ?? 0;
const isMarker = (path) => /[13579]\.journal$/.test(path) && sizeOf(path) <= 8;

/** The files that hold batches, oldest first. */
export const segmentFiles = (folder) => journalFiles(folder).filter((path) => !isMarker(path));

export const markerFiles = (folder) => journalFiles(folder).filter(isMarker);

/** Every file's bytes, by name. A folder, such as the one for a segment that is being removed, gives its own snapshot. */
export function snapshot(folder) {
  const contentOf = (path) => (fs.statSync(path).isDirectory() ? snapshot(path) : fs.readFileSync(path));
  return Object.fromEntries(fs.readdirSync(folder).map((name) => [name, contentOf(join(folder, name))]));
}

/** A folder for a store, which ends with the test, as do the brokers opened on it. */
export class Store {
  #brokers = [];

  constructor(t) {
    this.t = t;
    t.after(() => Promise.allSettled(this.#brokers.map((broker) => broker.close())));
    this.folder = join(fs.realpathSync(scratchFolder(t)), 'data');
    this.location = `file:${this.folder}`;
  }

  /** A broker on a manual clock, and a confirm channel. */
  async open(engine, { storage = this.location, now = START, ...options } = {}) {
    const clock = new ManualClock(now);
    const broker = await Broker.open(storage, { engine, clock, ...options });
    this.#brokers.push(broker);
    const connection = await broker.connect();
    return { broker, clock, connection, channel: await connection.createConfirmChannel() };
  }

  /** As `open`, with the queue `jobs`. */
  async openJobs(engine, options, queueOptions) {
    const opened = await this.open(engine, options);
    await opened.channel.assertQueue('jobs', queueOptions);
    return opened;
  }

  /** A new store with what is in the folder now, which is what a killed process would leave. */
  copy() {
    const copy = new Store(this.t);
    fs.cpSync(this.folder, copy.folder, { recursive: true });
    return copy;
  }

  /** Opens the store, lists a queue and closes it. */
  async peek(engine, queue = 'jobs') {
    const { broker } = await this.open(engine);
    return broker.peek(queue, { limit: Infinity }).finally(() => broker.close());
  }
}
