import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { scratchFolder } from '../support/scratch.mjs';
import { startExample } from './started.mjs';

async function start(context, folder) {
  const example = startExample('js-examples/edge/start.mjs', `--data=${folder ?? scratchFolder(context)}`);
  context.after(() => example.stop());
  const [, authorization, url] = await example.printed(/Authorization: (.+)' (\S+)\/status/);
  const send = (path, body, headers = { authorization }) =>
    fetch(url + path, { method: body === undefined ? 'GET' : 'POST', body, headers });
  const status = async () => (await send('/status')).json();
  const settlesAt = async (expected) => {
    while (!isDeepStrictEqual(await status(), expected)) await pause(100, undefined, { signal: context.signal });
  };
  return { ...example, send, status, settlesAt };
}

describe('js-examples/edge', { concurrency: true, timeout: 90_000 }, () => {
  it('retries a webhook until it is taken, and sets aside one that never is', async (context) => {
    const { send, settlesAt, printed, lines } = await start(context);
    for (const body of ['hello', 'poison']) assert.equal((await send('/webhooks', body)).status, 202);
    await settlesAt({ failed: 1, waiting: 0, webhooks: 0 });
    await printed(/attempt 4/);
    const answers = (body) => lines.filter((line) => line.includes(`"${body}"`)).map((line) => line.slice(-3));
    assert.deepEqual(answers('hello'), ['503', '503', '200']);
    assert.deepEqual(answers('poison'), ['503', '503', '503', '503']);
  });

  it('keeps a webhook that it has answered, though workerd is killed at once', async (context) => {
    const folder = scratchFolder(context);
    const first = await start(context, folder);
    assert.equal((await first.send('/webhooks', 'order 42')).status, 202);
    await first.stop();

    const second = await start(context, folder);
    await second.status();
    await second.printed(/"order 42" gets 200/);
  });

  it('refuses a wrong token, a wrong path and a large body, and stores none of them', async (context) => {
    const { send, status } = await start(context);
    assert.equal((await send('/webhooks', 'x', {})).status, 401);
    assert.equal((await send('/status', undefined, { authorization: 'Bearer guess' })).status, 401);
    assert.equal((await send('/other', 'x')).status, 404);
    assert.equal((await send('/webhooks', Buffer.alloc(2 ** 20 + 1))).status, 413);
    assert.deepEqual(await status(), { failed: 0, waiting: 0, webhooks: 0 });
  });
});
