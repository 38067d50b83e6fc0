import assert from 'node:assert/strict';
import { once } from 'node:events';
import { it } from 'node:test';
import { onEachEngine, openBroker } from '../support/broker.mjs';

const keeping = (key) => ({ mandatory: true, headers: { 'x-leveret-key': key, other: 1 } });

onEachEngine((engine) => {
  it('x-leveret-key replaces the routing key once the queue is found', async (t) => {
    const { channel } = await openBroker(t, { engine });
    channel.sendToQueue('jobs', Buffer.from('a'), keeping('order.made'));
    const { fields, properties } = await channel.get('jobs');
    assert.deepEqual([fields.routingKey, properties.headers], ['order.made', { other: 1 }]);
    channel.sendToQueue('missing', Buffer.from('b'), keeping('jobs'));
    assert.equal((await once(channel, 'return'))[0].fields.routingKey, 'missing');
  });

  for (const [what, exchange, key] of [
    ['another exchange', 'amq.topic', 'a'],
    ['a number', '', 1],
    ['256 bytes', '', 'k'.repeat(256)],
  ]) {
    it(`x-leveret-key is refused with ${what}`, async (t) => {
      const { channel } = await openBroker(t, { engine });
      channel.publish(exchange, 'jobs', Buffer.from('a'), keeping(key));
      assert.match((await once(channel, 'error'))[0].message, /406.*x-leveret-key/);
    });
  }
});
