import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, it } from 'node:test';
import amqplib from 'amqplib';
import { connect } from 'leveret';
import { TestBroker } from 'leveret/testing';
import { bodies, openBroker, openJobs, openTrap } from './support.mjs';

/** Each gives a function that connects. */
const WAYS = {
  async 'a routed URL'(t, broker) {
    const { url } = await openTrap(t);
    broker.route(url);
    return (options) => connect(url, options);
  },
  async 'a port'(_, broker) {
    const { url } = await broker.listen();
    return (options) => amqplib.connect(url, options);
  },
};

for (const [way, prepare] of Object.entries(WAYS)) {
  describe(`faults through ${way}`, () => {
    async function start(t) {
      const broker = await openBroker(t);
      const dial = await prepare(t, broker);
      return { broker, dial, ...(await openJobs(dial())) };
    }

    it('a dropped connection ends with no AMQP code, and its messages come back', async (t) => {
      const { broker, dial, send } = await start(t);
      const worker = await openJobs(dial({ clientProperties: { connection_name: 'worker' } }));
      await send('a');
      await worker.channel.get('jobs');
      await assert.rejects(broker.dropConnections('wroker'), /No connection is named 'wroker'/);
      await broker.dropConnections('worker');
      assert.equal((await worker.closed).message, 'Unexpected close');
      assert.equal(await send('b'), true);
      assert.deepEqual(await bodies(broker), ['a', 'b']);
      await broker.dropConnections();
      await assert.rejects(broker.dropConnections(), /No connection is open/);
    });

    it('a block holds confirms until it is lifted', async (t) => {
      const { broker, model, send } = await start(t);
      const events = [];
      const blocked = once(model, 'blocked');
      model.on('unblocked', () => events.push('unblocked'));
      await broker.block();
      const sending = send('a').then(() => events.push('confirmed'));
      await blocked;
      await broker.idle();
      assert.deepEqual(events, []);
      await broker.unblock();
      await sending;
      assert.deepEqual(events, ['unblocked', 'confirmed']);
    });

    it('only the next publishes are nacked', async (t) => {
      const { broker, send } = await start(t);
      await broker.nackNext(2);
      assert.deepEqual(await Promise.all(['a', 'b', 'c'].map((text) => send(text))), [false, false, true]);
      assert.deepEqual(await bodies(broker), ['c']);
    });

    it('a lost ack brings the message again', async (t) => {
      const { broker, channel, send } = await start(t);
      await send('a');
      await broker.redeliverNext();
      for (const redelivered of [false, true]) {
        const message = await channel.get('jobs');
        assert.equal(message.fields.redelivered, redelivered);
        channel.ack(message);
      }
      assert.equal(await channel.get('jobs'), false);
    });

    for (const crash of [false, true]) {
      it(`a ${crash ? 'crash' : 'restart'} keeps only durable state, and the address`, async (t) => {
        const { broker, dial, channel, closed, send } = await start(t);
        await channel.assertQueue('scratch', { durable: false });
        await send('held');
        await send('transient', {});
        await channel.get('jobs');
        await broker.restart({ crash });
        assert.equal((await closed).code, crash ? undefined : 320);
        const again = (await openJobs(dial())).channel;
        const { content, fields } = await again.get('jobs');
        assert.deepEqual([`${content}`, fields.redelivered, await again.get('jobs')], ['held', true, false]);
        assert.equal((await broker.queues()).length, 1);
      });
    }

    it('connections are refused while it is stopped', async (t) => {
      const { broker, dial } = await start(t);
      await broker.stop();
      await assert.rejects(dial(), { code: 'ECONNREFUSED' });
      await assert.rejects(broker.queues(), /is stopped/);
      await broker.start();
      await openJobs(dial());
    });
  });
}

describe('a test broker', () => {
  it('spares what was sent before a fault', async (t) => {
    const broker = await openBroker(t);
    const { send } = await openJobs(broker.connect());
    const before = send('a');
    await broker.nackNext();
    assert.deepEqual([await before, await send('b')], [true, false]);
  });

  it('loses an unconfirmed publish in a crash, and none that was confirmed', async (t) => {
    const broker = await openBroker(t);
    const { send } = await openJobs(broker.connect());
    await send('confirmed');
    const crashing = broker.restart({ crash: true });
    const [, isConfirmed] = await Promise.all([crashing, send('in flight')]);
    assert.deepEqual([isConfirmed, await bodies(broker)], [false, ['confirmed']]);
  });

  it('marks even a waiting message as redelivered after a crash', async (t) => {
    const broker = await openBroker(t);
    const flags = [];
    for (const crash of [false, true]) {
      await (await openJobs(broker.connect())).send('a');
      await broker.restart({ crash });
      const { channel } = await openJobs(broker.connect());
      flags.push((await channel.get('jobs', { noAck: true })).fields.redelivered);
    }
    assert.deepEqual(flags, [false, true]);
  });

  it('lets time pass while it is down', async (t) => {
    const broker = await openBroker(t);
    const { send } = await openJobs(broker.connect());
    await send('short', { persistent: true, expiration: 1000 });
    await send('long', { persistent: true, expiration: 3000 });
    await broker.stop();
    await broker.clock.advance(2000);
    await broker.start();
    assert.deepEqual(await bodies(broker), ['long']);
    await broker.clock.advance(1000);
    assert.deepEqual(
      broker.drops.map(({ content, reason }) => `${content} ${reason}`),
      ['short expired', 'long expired'],
    );
    assert.equal((await broker.stats()).dropped.expired, 2);
  });

  it('stays down if its port is taken, and has it again at the next start', async (t) => {
    const broker = await openBroker(t);
    const { port, url } = await broker.listen();
    await broker.stop();
    const rival = createServer().listen(port, '127.0.0.1');
    await once(rival, 'listening');
    await assert.rejects(broker.start(), { code: 'EADDRINUSE' });
    await once(rival.close(), 'close');
    await broker.start();
    await (await connect(url)).close();
  });

  it('keeps its users over a restart, and not a port that was closed', async (t) => {
    const broker = await openBroker(t);
    const [kept, closed] = [await broker.listen(), await broker.listen()];
    await broker.current.setUser('app', 'secret');
    await broker.restart();
    await closed.close();
    await broker.restart();
    await openJobs(connect(kept.url.replace('//', '//app:secret@')));
    await assert.rejects(connect(closed.url), { code: 'ECONNREFUSED' });
  });

  it('stays closed if it is closed during a restart', async () => {
    const broker = await TestBroker.open();
    await Promise.all([assert.rejects(broker.restart(), /is closed/), broker.close()]);
    await assert.rejects(broker.connect(), /is closed/);
  });

  it('refuses bad arguments', async (t) => {
    await assert.rejects(TestBroker.open({ hints: true }), /Option 'hints'/);
    await assert.rejects(TestBroker.open({ clock: 'real' }), /Option 'clock'/);
    await assert.rejects(TestBroker.open({ uri: 'x' }), /Unknown option 'uri'/);
    const broker = await openBroker(t, { clock: 'system' });
    assert.throws(() => broker.clock, /clock: 'system'/);
    for (const count of [-1, 1.5, '2']) await assert.rejects(broker.nackNext(count), RangeError);
  });
});
