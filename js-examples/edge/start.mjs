// node js-examples/edge/start.mjs [--port N] [--data FOLDER]
// Runs worker.mjs in workerd, in front of a target that fails twice for each webhook, and always if it says "poison".
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { startWorkerd } from './workerd.mjs';

const options = { port: { type: 'string', default: '8787' }, data: { type: 'string', default: 'leveret-edge-data' } };
const { port, data } = parseArgs({ options }).values;
if (!/^\d+$/.test(port) || port > 65535) throw new RangeError('--port takes a number from 0 to 65535');

const target = createServer(async (request, response) => {
  const body = await text(request).catch(() => '');
  const attempt = Number(request.headers['webhook-attempt']);
  const status = attempt < 3 || body.includes('poison') ? 503 : 200;
  console.log(`target: attempt ${attempt} at ${JSON.stringify(body.slice(0, 60))} gets ${status}`);
  response.writeHead(status).end();
});
await once(target.listen(0, '127.0.0.1'), 'listening');

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit());
const token = randomUUID();
const outboundPort = target.address().port;
const { url, exited } = await startWorkerd({
  entry: fileURLToPath(new URL('worker.mjs', import.meta.url)),
  folder: data,
  className: 'Webhooks',
  binding: 'WEBHOOKS',
  variables: { TOKEN: token, TARGET_URL: `http://127.0.0.1:${outboundPort}/` },
  outboundPort,
  port,
});

const curl = `curl -H 'Authorization: Bearer ${token}' ${url}`;
console.log(`Try:\n  ${curl}/webhooks -d hello\n  ${curl}/webhooks -d poison\n  ${curl}/status`);
await exited;
process.exit(1);
