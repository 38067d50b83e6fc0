import assert from 'node:assert/strict';
import { copyFile, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { root, runChild } from '../support/program.mjs';

for (const [way, extension, module, entry] of [
  ['import', 'mts', 'nodenext', 'index.d.mts'],
  ['require', 'cts', 'nodenext', 'index.d.ts'],
  ['a bundler', 'ts', 'preserve', 'index.d.mts'],
]) {
  test(`through ${way}, the types are assignable to amqplib's`, async (t) => {
    const project = await mkdtemp(join(tmpdir(), 'leveret-'));
    t.after(() => rm(project, { recursive: true }));
    await mkdir(join(project, 'node_modules'));
    await symlink(root, join(project, 'node_modules/leveret'), 'junction');
    await symlink(join(root, 'node_modules/amqplib'), join(project, 'node_modules/amqplib'), 'junction');
    const consumer = join(project, `consumer.${extension}`);
    await copyFile(new URL('consumer.mts', import.meta.url), consumer);

    const flags = `--ignoreConfig --strict --noEmit --listFiles --target es2022 --types node --module ${module}`;
    const tsc = join(root, 'node_modules/typescript/bin/tsc');
    const { code, lines } = await runChild([tsc, ...flags.split(' '), consumer], 60_000);
    assert.equal(code, 0, lines.filter((line) => !/\.[cm]?ts$/.test(line)).join('\n'));
    const loaded = (name) => lines.some((line) => line.endsWith(`dist/types/${name}`));
    assert.ok(loaded(entry));
    assert.equal(loaded('index.d.mts'), entry === 'index.d.mts');
  });
}
