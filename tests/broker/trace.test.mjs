import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Broker } from 'leveret';
import { START } from '../storage/store.mjs';
import { onEachEngine, openBroker } from '../support/broker.mjs';
import { send } from '../support/observe.mjs';

const story = ({ steps }) => steps.map(({ step, queue, reason }) => [step, queue, reason].filter(Boolean).join(' '));

test('the trace is off by default, and its size is checked', async (t) => {
  const { broker } = await openBroker(t);
  await assert.rejects(broker.trace(), /Tracing is off/);
  for (const trace of [0, -1, 1.5, 'yes', 1e9]) await assert.rejects(Broker.open('memory:', { trace }), /'trace'/);
});

onEachEngine((engine) => {
  test('a life goes through a requeue, a dead letter and a drop', async (t) => {
    const toDead = { deadLetterExchange: '', deadLetterRoutingKey: 'dead' };
    const { broker, clock, channel } = await openBroker(t, { engine, trace: true }, toDead);
    await channel.assertQueue('dead', { messageTtl: 500 });
    channel.sendToQueue('jobs', Buffer.from('resize'), { messageId: 'm1', correlationId: 'c1' });
    await channel.consume('jobs', (one) => channel.nack(one, false, !one.fields.redelivered), { consumerTag: 'w' });
    await clock.advance(1000);

    const [{ steps, ...message }, ...others] = await broker.trace();
    assert.deepEqual(others, []);
    assert.deepEqual(message, {
      vhost: '/',
      exchange: '',
      routingKey: 'jobs',
      messageId: 'm1',
      correlationId: 'c1',
      size: 6,
    });
    assert.deepEqual(story({ steps }), [
      'published',
      'routed jobs',
      'delivered jobs',
      'requeued jobs',
      'delivered jobs',
      'dead_lettered jobs rejected',
      'routed dead',
      'dropped dead expired',
    ]);
    assert.deepEqual(steps[2], {
      step: 'delivered',
      at: START,
      queue: 'jobs',
      connection: 'in-process 1',
      channel: 1,
      consumerTag: 'w',
    });
    assert.equal(steps.at(-1).at, START + 500);
  });

  test('copies stay in one life, through a delay, and lives can be filtered', async (t) => {
    const { broker, clock, channel } = await openBroker(t, { engine, trace: true });
    await channel.assertQueue('full', { maxLength: 0, overflow: 'reject-publish' });
    await channel.assertExchange('later', 'x-delayed-message', { arguments: { 'x-delayed-type': 'fanout' } });
    for (const queue of ['jobs', 'full']) await channel.bindQueue(queue, 'later', '');
    channel.publish('later', '', Buffer.from('a'), { messageId: 'a', headers: { 'x-delay': 5 } });
    channel.sendToQueue('nowhere', Buffer.from('b'), { messageId: 'b' });
    await clock.advance(5);
    await channel.get('jobs', { noAck: true });

    const delayed = ['published', 'delayed', 'routed jobs', 'dropped full maxlen', 'delivered jobs', 'acked jobs'];
    assert.equal((await broker.trace())[0].steps[1].due, START + 5);
    const lost = ['published', 'dropped unroutable'];
    for (const [filter, lives] of [
      [{}, [delayed, lost]],
      [{ messageId: 'b' }, [lost]],
      [{ queue: 'full' }, [delayed]],
      [{ limit: 1 }, [lost]],
      [{ limit: 0 }, []],
      [{ vhost: 'other' }, []],
    ]) {
      assert.deepEqual((await broker.trace(filter)).map(story), lives);
    }
  });

  test("a client's long name does not make steps large", async (t) => {
    const { broker } = await openBroker(t, { engine, trace: true });
    const connection = await broker.connect({ clientProperties: { connection_name: 'n'.repeat(60_000) } });
    send(await connection.createChannel(), 'jobs', 'a');
    assert.equal((await broker.trace())[0].steps[0].connection, 'n'.repeat(255));
  });

  test('only the latest steps are kept', async (t) => {
    const { broker, channel } = await openBroker(t, { engine, trace: 3 });
    send(channel, 'jobs', ...'abcdefgh');
    assert.deepEqual((await broker.trace()).map(story), [['routed jobs'], ['published', 'routed jobs']]);
  });
});
