// Opening a store of format 1. golden.test.mjs does it in a folder and on a user's own storage.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Broker } from 'leveret';
import { MemoryStorage } from 'leveret/testing';
import { onEachEngine } from '../support/broker.mjs';
import { processWarnings } from '../support/observe.mjs';
import { Disk } from './golden/disk.mjs';
import { assertDefinitions, assertWhole, messagesOf } from './golden/expected.mjs';
import { segmentsOf, UNTORN_V1_STORES, V1_STORES } from './golden/stores.mjs';
import { load, look, tour, visit } from './golden/tour.mjs';
import { numbered, persist, range } from './store.mjs';

/** Small enough that the first traffic moves entries out of memory. */
const MEMORY_LIMIT = 64 << 10;

const diskOf = (golden) => new Disk(segmentsOf(golden), golden);

/** A disk that works until its change number `failAt`, counting from 1. */
class FailingDisk extends Disk {
  changes = 0;

  constructor({ segments, layout }, failAt) {
    super(segments, layout);
    this.failAt = failAt;
  }

  get hasFailed() {
    return this.changes >= this.failAt;
  }

  /** Leaves the first half of a write, where writes can tear. */
  tear(id, offset, bytes) {
    if (this.layout.sectorSize === 0) return;
    const half = bytes.findLastIndex(Boolean) >> 1;
    this.put(id, offset, Buffer.from(bytes).fill(0xa5, half));
  }
}

/** The change is not made, or a write is torn, and nothing comes after it. */
class CrashingDisk extends FailingDisk {
  async #change(make, interrupt) {
    if (++this.changes < this.failAt) return make();
    if (this.changes === this.failAt) interrupt?.();
    throw new Error('The power is off');
  }

  write(...args) {
    return this.#change(
      () => super.write(...args),
      () => this.tear(...args),
    );
  }

  truncate(...args) {
    return this.#change(() => super.truncate(...args));
  }

  remove(...args) {
    return this.#change(() => super.remove(...args));
  }
}

const noSpace = () => Object.assign(new Error('The disk is full'), { code: 'ENOSPC' });

/** Another program takes all the room without warning. Cuts and removals still work. */
class FillingDisk extends FailingDisk {
  async write(id, offset, bytes) {
    if (++this.changes < this.failAt) return super.write(id, offset, bytes);
    // A file system keeps what fitted, which need not be whole sectors.
    if (this.changes === this.failAt && this.layout.sectorSize > 0) this.put(id, offset, bytes.subarray(0, 100));
    throw noSpace();
  }
}

/** A disk with this much room to start with, which it reports truly. */
class SmallDisk extends Disk {
  constructor({ segments, layout }, room) {
    super(segments, layout);
    this.size = this.used + room;
  }

  get used() {
    return [...this.segments.values()].reduce((sum, { length }) => sum + length, 0);
  }

  free() {
    return this.size - this.used;
  }

  async write(id, offset, bytes) {
    if (offset + bytes.length - (this.segments.get(id)?.length ?? 0) > this.free()) throw noSpace();
    return super.write(id, offset, bytes);
  }
}

/** Acks old messages and publishes new ones, and counts in `done` how far it came. */
async function firstTraffic(channel, done) {
  for (const number of range(6)) {
    const taken = await channel.get('backlog');
    done.acked++;
    channel.ack(taken);
    done.sent++;
    await persist(channel, 'backlog', [numbered(number, 3000)]);
    done.confirmed++;
  }
}

const NO_TRAFFIC = { acked: 0, sent: 0, confirmed: 0 };

/** A crash marks every message as redelivered. */
const unmarked = (messages) => messages.map(({ redelivered: _, ...rest }) => rest);

async function assertNothingLost(disk, golden, engine, { acked, sent, confirmed }, when) {
  try {
    const { definitions, queues, delayed } = await visit(disk.copy(), { engine }, ({ broker }) => look(broker));
    assertDefinitions(definitions, golden);
    assert.equal(delayed, 2);
    const { backlog, ...others } = messagesOf(golden);
    for (const name in others) assert.deepEqual(unmarked(queues[name]), unmarked(others[name]));

    // The ack before a confirmed message is stored too. A later ack or publish may be, or not.
    const bodies = queues.backlog.map(({ body }) => body);
    const old = backlog.map(({ body }) => body);
    const gone = old.indexOf(bodies[0]);
    const added = bodies.length - (old.length - gone);
    assert.ok(gone >= confirmed && gone <= acked, `${gone} messages are gone after ${acked} acks`);
    assert.ok(added >= confirmed && added <= sent, `${added} messages are new after ${confirmed} confirms`);
    assert.deepEqual(bodies, [...old.slice(gone), ...range(added).map((number) => `${numbered(number, 3000)}`)]);
  } catch (cause) {
    throw new Error(`${golden.name} is not whole after ${when}`, { cause });
  }
}

/** Resolves to whether it came to its end. Only the disk may stop it. */
async function attempt(disk, engine, work = () => {}) {
  await visit(disk, { engine, memoryLimit: MEMORY_LIMIT }, work).catch((error) => {
    if (!disk.hasFailed) throw error;
  });
  return !disk.hasFailed;
}

onEachEngine((engine) => {
  for (const golden of UNTORN_V1_STORES) {
    test(`${golden.name} opens whole in a MemoryStorage, and again after new traffic`, async () => {
      const storage = new MemoryStorage();
      await load(storage, segmentsOf(golden));
      assertWhole(await tour(storage, { engine }), golden);
    });
  }

  for (const golden of V1_STORES) {
    describe(golden.name, { timeout: 120_000 }, () => {
      test('is checked without a change, with the result that opening gives', async (t) => {
        processWarnings(t);
        const disk = diskOf(golden);
        const report = await Broker.check(disk, { engine });
        assert.deepEqual([...disk.segments], segmentsOf(golden));
        assert.deepEqual(await visit(disk, { engine }, ({ broker }) => broker.recovered), report);
      });

      test('reports progress up to its total while it opens', async (t) => {
        processWarnings(t);
        const calls = [];
        const onProgress = (done, total) => calls.push({ done, total });
        const whenOpen = await visit(diskOf(golden), { engine, onProgress }, () => [...calls]);
        assert.deepEqual(calls, whenOpen, 'Progress came after the opening');
        assert.ok(
          calls.some(({ done, total }) => done < total),
          'No progress came before the end',
        );
        for (const [index, { done, total }] of calls.entries()) {
          assert.ok(done >= (calls[index - 1]?.done ?? 0) && done <= total, JSON.stringify(calls));
        }
        assert.equal(calls.at(-1).done, calls.at(-1).total);
      });

      for (const [fault, Faulty] of Object.entries({ 'a crash': CrashingDisk, 'a full disk': FillingDisk })) {
        test(`loses nothing to ${fault} at any change of the first opening and the first traffic`, async (t) => {
          processWarnings(t);
          const original = diskOf(golden);
          for (let failAt = 1, hasEnded = false; !hasEnded; failAt++) {
            const [disk, done] = [new Faulty(original, failAt), { ...NO_TRAFFIC }];
            hasEnded = await attempt(disk, engine, ({ channel }) => firstTraffic(channel, done));
            await assertNothingLost(disk, golden, engine, done, `${fault} at change ${failAt}`);
          }
        });
      }

      test('loses nothing to one crash after another, each a change later than the last', async (t) => {
        processWarnings(t);
        let disk = diskOf(golden);
        for (let failAt = 1, hasEnded = false; !hasEnded; failAt++) {
          disk = new CrashingDisk(disk, failAt);
          hasEnded = await attempt(disk, engine);
          await assertNothingLost(disk, golden, engine, NO_TRAFFIC, `${failAt} crashes`);
        }
      });

      test('loses nothing on a disk that has little room from the start', async (t) => {
        processWarnings(t);
        for (const room of [0, 100, 1000, ...range(7).map((power) => 4096 << power)]) {
          const disk = new SmallDisk(diskOf(golden), room);
          await visit(disk, { engine }, ({ broker }) => broker.idle()).catch((error) => {
            assert.match(error.message, /full|space|room/);
          });
          await assertNothingLost(disk, golden, engine, NO_TRAFFIC, `an opening with ${room} bytes free`);
        }
      });
    });
  }
});
