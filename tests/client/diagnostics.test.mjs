import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { subscribe, tracingChannel, unsubscribe } from 'node:diagnostics_channel';
import { test } from 'node:test';
import { openBroker } from '../support/broker.mjs';
import { bodyOf, next, send } from '../support/observe.mjs';

function listen(t, name, listener) {
  subscribe(name, listener);
  t.after(() => unsubscribe(name, listener));
}

test('a subscriber can add headers to a publish, and give its consumer a context', async (t) => {
  const { channel } = await openBroker(t);
  listen(t, 'tracing:leveret:publish:start', (context) => {
    context.options = { ...context.options, headers: { to: context.routingKey } };
  });
  const store = new AsyncLocalStorage();
  const { start } = tracingChannel('leveret:deliver');
  start.bindStore(store, ({ queue, message }) => `${queue} ${bodyOf(message)} ${message.properties.headers.to}`);
  t.after(() => start.unbindStore(store));

  assert.equal(channel.sendToQueue('jobs', Buffer.from('a')), true);
  assert.equal(await new Promise((resolve) => channel.consume('jobs', () => resolve(store.getStore()))), 'jobs a jobs');
});

test('a publish that throws, and a hint, reach their channels', async (t) => {
  const { channel } = await openBroker(t);
  const seen = [];
  listen(t, 'tracing:leveret:publish:error', ({ error }) => seen.push(error.message));
  listen(t, 'leveret:hint', ({ code }) => seen.push(code));
  assert.throws(() => channel.sendToQueue('jobs', 'text'), TypeError);
  send(channel, 'jobs', 'a');
  channel.ack({ fields: { deliveryTag: 9 } });
  await next(channel, 'error');
  assert.deepEqual(seen, ['content is not a buffer', 'wrong_channel']);
});
