// The cache of what RabbitMQ did for each seed. A change to the generator starts a new one.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const GENERATOR = ['generate', 'moves', 'options', 'races', 'random', 'reach', 'world'];

function generatorHash() {
  const source = GENERATOR.map((name) => readFileSync(new URL(`${name}.mjs`, import.meta.url), 'utf8')).join('');
  const withoutCommentsOrLayout = source.replace(/^\s*(\/\/|\/\*\*).*$/gm, '').replace(/[\s,]/g, '');
  return createHash('sha256').update(withoutCommentsOrLayout).digest('hex').slice(0, 12);
}

export class Recordings {
  constructor(root = join(tmpdir(), 'leveret-differential')) {
    this.folder = join(root, generatorHash());
    mkdirSync(this.folder, { recursive: true });
  }

  has(seed) {
    return existsSync(this.#path(seed));
  }

  read(seed) {
    return JSON.parse(readFileSync(this.#path(seed), 'utf8'));
  }

  // Renaming keeps an interrupted run from leaving half a file.
  write(seed, sequence) {
    const draft = `${this.#path(seed)}.${process.pid}`;
    writeFileSync(draft, JSON.stringify(sequence));
    renameSync(draft, this.#path(seed));
  }

  #path(seed) {
    return join(this.folder, `${seed}.json`);
  }
}
