import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { scratchFolder } from '../support/scratch.mjs';
import { storageContract } from './contract.mjs';
import { FileStorage } from './file-storage.mjs';

describe('FileStorage', () => {
  for (const { name, run } of storageContract) {
    test(name, (t) => {
      const folder = join(scratchFolder(t), 'not', 'there');
      return run(() => new FileStorage(folder));
    });
  }

  test('only the owner can read what it creates', { skip: process.platform === 'win32' }, async (t) => {
    const folder = join(scratchFolder(t), 'data');
    const storage = new FileStorage(folder);
    await storage.open({ create: true });
    await storage.write(1, 0, new Uint8Array(8));
    await storage.close();
    const modes = ['.', ...readdirSync(folder)].map((name) => statSync(join(folder, name)).mode & 0o777);
    assert.deepEqual(modes, [0o700, 0o600, 0o600]);
  });
});

for (const [fault, overrides] of Object.entries({
  'ignores truncate': { truncate() {} },
  'ignores remove': { remove() {} },
  'reads nothing': { read() {} },
})) {
  test(`the contract fails a storage that ${fault}`, async (t) => {
    await assert.rejects(async () => {
      for (const { run } of storageContract) {
        const folder = scratchFolder(t);
        await run(() => Object.assign(new FileStorage(folder), overrides));
      }
    }, /expected|was not refused/);
  });
}
