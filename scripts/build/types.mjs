// Builds the type declarations, and keeps those that a public type leads to.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix } from 'node:path';
import { entryPoints, npx, publish, root } from './tools.mjs';

const RELATIVE_IMPORT = /(?:from |import\(?) ?['"](\.[^'"]*)['"]/g;

function publishReached(emitted) {
  const reached = new Set(entryPoints().map((entry) => `${entry}.d.ts`));
  // A set's loop also visits what is added during it.
  for (const file of reached) {
    const text = readFileSync(join(emitted, file), 'utf8');
    publish(`types/${file}`, text);
    for (const [, specifier] of text.matchAll(RELATIVE_IMPORT)) {
      const module = posix.join(posix.dirname(file), specifier);
      reached.add(existsSync(join(emitted, `${module}.d.ts`)) ? `${module}.d.ts` : posix.join(module, 'index.d.ts'));
    }
  }
  const folder = join(root, 'dist/types');
  for (const file of readdirSync(folder, { recursive: true })) {
    if (file.endsWith('.d.ts') && !reached.has(file.replaceAll('\\', '/'))) rmSync(join(folder, file));
  }
}

export function buildTypes() {
  const emitted = mkdtempSync(join(tmpdir(), 'leveret-types-'));
  try {
    npx('tsc', '--noEmit', 'false', '--outDir', emitted);
  } finally {
    // tsc writes declarations even when it finds a type error.
    if (existsSync(join(emitted, 'index.d.ts'))) publishReached(emitted);
    rmSync(emitted, { recursive: true });
  }
}
