import assert from 'node:assert/strict';
import { test } from 'node:test';
import { MemoryStorage } from 'leveret/testing';
import { storageContract } from '../storage/contract.mjs';

// The object is the place, so every owner gets the same one.
for (const { name, run } of storageContract) {
  test(name, () => {
    const storage = new MemoryStorage();
    return run(() => storage);
  });
}

test('a copy has what was written before it, and nothing after', async () => {
  const storage = new MemoryStorage();
  await storage.open({ create: true });
  await storage.write(1, 0, new Uint8Array(8));
  const copy = storage.copy();
  await storage.write(1, 8, new Uint8Array(8));
  await storage.write(2, 0, new Uint8Array(8));
  assert.deepEqual((await copy.open({ create: false })).segments, [{ id: 1, size: 8 }]);
});
