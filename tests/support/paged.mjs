// Backlogs that are deep enough to be kept in pages, on a storage that counts what is read and written.
import { Broker } from 'leveret';
import { ManualClock, MemoryStorage } from 'leveret/testing';
import { numbered, numberOf, START } from '../storage/store.mjs';

export const MEMORY_LIMIT = 1 << 20;
export const SEGMENT_SIZE = 128 << 10;
export const BODY_SIZE = 16;

/** A storage with small segments. A test can look at them, and change them as a failing disk would. */
export class WatchedStorage extends MemoryStorage {
  bytesRead = 0;
  /** Called with the bytes of each write. */
  onWrite = () => {};
  /** Each segment's size, by its number. */
  sizes = new Map();

  async open(options) {
    const { segments, layout } = await super.open(options);
    this.sizes = new Map(segments.map(({ id, size }) => [id, size]));
    return { segments, layout: { ...layout, segmentSize: SEGMENT_SIZE } };
  }

  get used() {
    return [...this.sizes.values()].reduce((sum, size) => sum + size, 0);
  }

  /** What a crash would leave. */
  copy() {
    return Object.assign(new WatchedStorage(), super.copy(), { sizes: new Map(this.sizes) });
  }

  read(segment, offset, into) {
    this.bytesRead += into.length;
    return super.read(segment, offset, into);
  }

  write(segment, offset, bytes) {
    this.onWrite(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length));
    this.sizes.set(segment, offset + bytes.length);
    return super.write(segment, offset, bytes);
  }

  remove(segment) {
    this.sizes.delete(segment);
    return super.remove(segment);
  }

  /** Flips the last bit of the `nth` record for which `isWanted(kind, payload)` holds, or of all. Returns their count. */
  async damage(isWanted, nth) {
    let count = 0;
    for (const [segment, size] of this.sizes) {
      const bytes = Buffer.alloc(size);
      await super.read(segment, 0, bytes);
      for (const { kind, payload } of recordsOf(bytes)) {
        if (isWanted(kind, payload) && (nth ?? count) === count++) payload[payload.length - 1] ^= 1;
      }
      await super.write(segment, 0, bytes);
    }
    return count;
  }
}

/** As docs/journal-format.md lays them out. */
function* recordsOf(segment) {
  for (let batch = 0; batch + 64 <= segment.length; batch += segment.readUInt32LE(batch + 48)) {
    const end = batch + 64 + segment.readUInt32LE(batch + 44);
    for (let at = batch + 64; at < end; at += 8 + segment.readUInt32LE(at)) {
      yield { kind: segment[at + 8], payload: segment.subarray(at + 9, at + 8 + segment.readUInt32LE(at)) };
    }
  }
}

export const KINDS = { message: 2, definition: 5, pagePart: 6 };

export const ENDINGS = ['closed', 'crashed'];

/** A broker with little memory, and a confirm channel. `reopen(ending)` resolves to the same for the next broker. */
export async function openPaged(t, engine, storage = new WatchedStorage(), now = START) {
  const clock = new ManualClock(now);
  const broker = await Broker.open(storage, { engine, clock, memoryLimit: MEMORY_LIMIT });
  t.after(() => broker.close());
  const connection = await broker.on('hint', () => {}).connect();
  async function reopen(ending = 'closed') {
    await broker.idle();
    if (ending === 'closed') await broker.close();
    return openPaged(t, engine, storage.copy(), clock.now());
  }
  return { broker, storage, clock, connection, channel: await connection.createConfirmChannel(), reopen };
}

/** Publishes numbered messages, which are persistent unless `optionsOf(number)` says otherwise. */
export async function pour(channel, key, count, { exchange = '', first = 0, size = BODY_SIZE, optionsOf } = {}) {
  for (let number = first; number < first + count; number++) {
    channel.publish(exchange, key, numbered(number, size), { persistent: true, ...optionsOf?.(number) });
    if (number % 200 === 199) await channel.waitForConfirms();
  }
  await channel.waitForConfirms();
}

/** Acks messages until the queue has no more, and resolves to their numbers. Each body is checked. */
export async function drain({ broker, connection }, queue) {
  const channel = await connection.createChannel();
  const messages = [];
  await channel.prefetch(500);
  await channel.consume(queue, (message) => {
    messages.push(message);
    channel.ack(message);
  });
  for (let before; before !== messages.length; await broker.idle()) before = messages.length;
  await channel.close();
  return messages.map(numberOf);
}
