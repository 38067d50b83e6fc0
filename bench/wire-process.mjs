import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const WIRE = fileURLToPath(new URL('wire.mjs', import.meta.url));

/** Runs wire.mjs. The promise resolves to `{ stdout }`, and has the process as `child`. */
export function startWire(port, options) {
  const settings = Object.entries(options).map(([key, value]) => `${key}=${value}`);
  return promisify(execFile)(process.execPath, [WIRE, String(port), ...settings]);
}
