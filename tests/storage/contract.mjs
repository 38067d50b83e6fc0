// What every `Storage` must do (js/src/storage/storage.ts). It imports nothing, so it runs wherever an adapter does.

const MIB = 1 << 20;

function expectEqual(actual, expected, what) {
  const [got, wanted] = [actual, expected].map((value) => JSON.stringify(value));
  if (got !== wanted) throw new Error(`${what}: expected ${wanted}, got ${got}`);
}

async function expectRefusal(call, what) {
  try {
    await call();
  } catch (error) {
    return expectEqual(typeof error?.message === 'string' && error.message !== '', true, `${what} says why`);
  }
  throw new Error(`${what} was not refused`);
}

/** Bytes that depend on their place, so that a read from the wrong one shows. They are a view into a larger buffer. */
function pattern(segment, offset, length) {
  const bytes = new Uint8Array(length + 16).subarray(8, 8 + length);
  for (let i = 0; i < length; i++) bytes[i] = Math.imul(offset + i + segment * 7919, 0x9e3779b1) >>> 24;
  return bytes;
}

const put = (storage, segment, offset, length) => storage.write(segment, offset, pattern(segment, offset, length));

async function expectRange(storage, segment, offset, length, expected = pattern(segment, offset, length)) {
  const around = new Uint8Array(length + 2).fill(0xaa);
  const into = around.subarray(1, -1);
  await storage.read(segment, offset, into);
  const wrong = into.findIndex((byte, i) => byte !== expected[i]);
  expectEqual(wrong, -1, `the first wrong byte of ${length} from offset ${offset} of segment ${segment}`);
  expectEqual([around[0], around.at(-1)], [0xaa, 0xaa], 'the bytes around the ones that were read');
}

/** One store, and the storage object that has it open. */
class Subject {
  constructor(create) {
    this.create = create;
  }

  async open(create = true) {
    const storage = await this.create();
    const contents = await storage.open({ create });
    Object.assign(this, contents, { storage });
    return storage;
  }

  async close() {
    const { storage } = this;
    this.storage = undefined;
    await storage?.close();
  }

  /** Reopens the store through a new object, and compares its segments with `sizes`, by id. */
  async expectStored(sizes) {
    await this.close();
    await this.open();
    expectEqual(Object.fromEntries(this.segments.map(({ id, size }) => [id, size])), sizes, 'the segments');
    expectEqual(this.segments.length, Object.keys(sizes).length, 'the number of segments');
    return this.storage;
  }
}

const CASES = {
  async 'a new store is empty, and has a name and a usable layout'(subject) {
    const { name } = await subject.open();
    const { segmentSize, sectorSize, reserve } = subject.layout;
    expectEqual(typeof name === 'string' && name !== '', true, 'it has a name');
    expectEqual(subject.segments, [], 'the segments');
    for (const size of [segmentSize, sectorSize, reserve]) expectEqual(size >>> 0, size, 'a size as 32 bits');
    expectEqual(segmentSize > 0, true, 'segmentSize is positive');
    expectEqual(sectorSize & (sectorSize - 1), 0, 'sectorSize is 0 or a power of two');
  },

  async 'without create, a missing store is refused and not made'(subject) {
    await expectRefusal(() => subject.open(false), 'opening a missing store');
    await expectRefusal(() => subject.open(false), 'opening it again');
    await put(await subject.open(), 1, 0, 8);
    await subject.close();
    await expectRange(await subject.open(false), 1, 0, 8);
  },

  async 'a second owner is refused until the first closes, and does it no harm'(subject) {
    const first = await subject.open();
    for (const [index, create] of [true, false, true].entries()) {
      await put(first, 1, index * 8, 8);
      await expectRefusal(async () => (await subject.create()).open({ create }), 'a second owner');
    }
    await expectRange(await subject.expectStored({ 1: 24 }), 1, 0, 24);
  },

  async 'any range can be read, across writes, before and after reopening'(subject) {
    const storage = await subject.open();
    await put(storage, 1, 0, 4096);
    await put(storage, 1, 4096, 8);
    await put(storage, 1, 4104, 70_000);
    const readAll = async (from) => {
      for (const offset of [0, 1, 4095, 4096, 4103, 4104, 74_103]) {
        for (const length of [1, 74_104 - offset]) await expectRange(from, 1, offset, length);
      }
    };
    await readAll(storage);
    await readAll(await subject.expectStored({ 1: 74_104 }));
  },

  async 'a reopened segment can be appended to'(subject) {
    await put(await subject.open(), 1, 0, 64);
    await put(await subject.expectStored({ 1: 64 }), 1, 64, 64);
    await expectRange(await subject.expectStored({ 1: 128 }), 1, 0, 128);
  },

  async 'a write of several megabytes is kept whole'(subject) {
    await put(await subject.open(), 1, 0, 9 * MIB + 8);
    const storage = await subject.expectStored({ 1: 9 * MIB + 8 });
    await expectRange(storage, 1, 0, 9 * MIB + 8);
    await expectRange(storage, 1, 2 * MIB - 3, MIB + 6);
  },

  async 'the bytes of a write may be reused once it has settled'(subject) {
    const storage = await subject.open();
    const bytes = pattern(1, 0, 512);
    await storage.write(1, 0, bytes);
    bytes.fill(0);
    await expectRange(storage, 1, 0, 512);
    await expectRange(await subject.expectStored({ 1: 512 }), 1, 0, 512);
  },

  async 'segments are apart, and may be made newest first, as a backup does'(subject) {
    const storage = await subject.open();
    const ids = [2 ** 32 - 1, 100, 10, 9];
    for (const id of ids) await put(storage, id, 0, 16);
    await subject.expectStored(Object.fromEntries(ids.map((id) => [id, 16])));
    for (const id of ids) await expectRange(subject.storage, id, 0, 16);
  },

  async 'the listing has each segment, whether it took one write or many'(subject) {
    const storage = await subject.open();
    const writes = { 2: 1, 3: 70, 4: 1, 9: 63, 10: 1, 12: 2 };
    for (const [segment, count] of Object.entries(writes)) {
      for (let i = 0; i < count; i++) await put(storage, Number(segment), i * 8, 8);
    }
    await subject.expectStored(Object.fromEntries(Object.entries(writes).map(([id, count]) => [id, count * 8])));
  },

  async 'a read of what was never written is refused'(subject) {
    const storage = await subject.open();
    await put(storage, 1, 0, 16);
    await expectRefusal(() => storage.read(1, 8, new Uint8Array(16)), 'a read past the end');
    await expectRefusal(() => storage.read(2, 0, new Uint8Array(1)), 'a read of a missing segment');
  },

  async 'truncate cuts inside a write, and appending goes on from there'(subject) {
    const storage = await subject.open();
    for (const offset of [0, 64, 128]) await put(storage, 1, offset, 64);
    await (await subject.expectStored({ 1: 192 })).truncate(1, 72);
    await subject.storage.write(1, 72, pattern(5, 0, 16));
    await expectRange(await subject.expectStored({ 1: 88 }), 1, 0, 72);
    await expectRange(subject.storage, 1, 72, 16, pattern(5, 0, 16));
  },

  async 'a segment that is truncated to nothing can be written again'(subject) {
    const storage = await subject.open();
    await storage.write(1, 0, pattern(5, 0, 64));
    await storage.truncate(1, 0);
    await put(storage, 1, 0, 8);
    await expectRange(await subject.expectStored({ 1: 8 }), 1, 0, 8);
  },

  async 'remove takes one segment for good'(subject) {
    const storage = await subject.open();
    for (const id of [1, 2, 10, 11]) await put(storage, id, 0, 8);
    await storage.remove(1);
    await expectRefusal(() => storage.read(1, 0, new Uint8Array(1)), 'a read of a removed segment');
    await expectRange(await subject.expectStored({ 2: 8, 10: 8, 11: 8 }), 10, 0, 8);
  },

  async 'reads and a remove run beside a write'(subject) {
    const storage = await subject.open();
    for (const id of [1, 2, 3]) await put(storage, id, 0, 4096);
    const reads = [2, 3, 2, 3].map((id, index) => expectRange(storage, id, index, 4000));
    await Promise.all([put(storage, 3, 4096, MIB), storage.remove(1), ...reads]);
    await expectRange(await subject.expectStored({ 2: 4096, 3: 4096 + MIB }), 3, 0, 4096 + MIB);
  },

  async 'if writes can tear, the last one can be repeated'(subject) {
    const storage = await subject.open();
    const { sectorSize } = subject.layout;
    if (sectorSize === 0) return;
    for (const offset of [0, 0, sectorSize]) await put(storage, 1, offset, sectorSize);
    await put(await subject.expectStored({ 1: 2 * sectorSize }), 1, sectorSize, sectorSize);
    await expectRange(await subject.expectStored({ 1: 2 * sectorSize }), 1, 0, 2 * sectorSize);
  },

  async 'if writes can tear, one can start at the sector after a torn one'(subject) {
    const storage = await subject.open();
    const { sectorSize } = subject.layout;
    if (sectorSize === 0) return;
    await put(storage, 1, 0, 1);
    await put(await subject.expectStored({ 1: 1 }), 1, sectorSize, sectorSize);
    await expectRange(await subject.expectStored({ 1: 2 * sectorSize }), 1, sectorSize, sectorSize);
  },

  async 'free, if there is one, gives a number of bytes'(subject) {
    const storage = await subject.open();
    if (!storage.free) return;
    const free = await storage.free();
    expectEqual(Number.isFinite(free) && free > 0, true, `${free} is a positive number`);
  },

  async 'writeSync, if there is one, repeats a running write and goes on from it'(subject) {
    const storage = await subject.open();
    if (!storage.writeSync) return;
    const running = put(storage, 1, 0, MIB);
    storage.writeSync(1, 0, pattern(1, 0, MIB));
    storage.writeSync(1, MIB, pattern(1, MIB, 8));
    storage.writeSync(2, 0, pattern(2, 0, 8));
    await running;
    await expectRange(await subject.expectStored({ 1: MIB + 8, 2: 8 }), 1, 0, MIB + 8);
    await expectRange(subject.storage, 2, 0, 8);
  },
};

/**
 * The cases, as `{ name, run }`. `run(create)` rejects if the storage breaks the rule. Each call of `create` must give a
 * new, unopened storage object for one place, at which nothing is stored when the case starts.
 */
export const storageContract = Object.entries(CASES).map(([name, check]) => ({
  name,
  async run(create) {
    const subject = new Subject(create);
    await check(subject).finally(() => subject.close());
  },
}));
