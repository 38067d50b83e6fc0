// node js-examples/browser/start.mjs [--port N]
// Bundles the playground and serves it on loopback. The broker runs in the page, so this server only hands out files.
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { context } from 'esbuild';

// IndexedDB belongs to an origin, so a fixed port finds the same messages next time.
const { port } = parseArgs({ options: { port: { type: 'string', default: '8672' } } }).values;
if (!/^\d+$/.test(port) || port > 65535) throw new RangeError('--port takes a number from 0 to 65535');

const page = fileURLToPath(new URL('page', import.meta.url));
const bundler = await context({
  entryPoints: [join(page, 'main.mjs')],
  outfile: join(page, 'bundle.js'),
  bundle: true,
  format: 'esm',
  write: false,
});
try {
  const server = await bundler.serve({ servedir: page, host: '127.0.0.1', port: Number(port) });
  console.log(`The playground is at http://127.0.0.1:${server.port}/`);
} catch (error) {
  console.error(`${error.message}\nChoose another port with: npm run playground -- --port N`);
  process.exit(1);
}
