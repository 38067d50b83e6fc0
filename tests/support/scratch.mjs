import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** An empty folder that is removed when the test ends. */
export function scratchFolder(context) {
  const folder = mkdtempSync(join(tmpdir(), 'leveret-'));
  context.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
