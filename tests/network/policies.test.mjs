import assert from 'node:assert/strict';
import { it } from 'node:test';
import { ManualClock } from 'leveret/testing';
import { onEachEngine } from '../support/broker.mjs';
import { bodyOf, send, takeAll } from '../support/observe.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { serve, visit } from './setup.mjs';

const TO_DEAD = { 'dead-letter-exchange': '', 'dead-letter-routing-key': 'dead' };
const policy = (definition, more) => ({ kind: 'policy', vhost: '/', name: 'p', pattern: '^jobs', definition, ...more });

onEachEngine((engine) => {
  async function start(t, location) {
    const clock = new ManualClock();
    const { broker, url } = await serve(t, { engine, clock, location });
    const { channel } = await visit(t, url);
    await channel.assertQueue('dead');
    const put = (queue, ...bodies) => {
      send(channel, queue, ...bodies);
      return channel.waitForConfirms();
    };
    return { broker, admin: broker.admin, clock, channel, put, take: (queue) => takeAll(channel, queue) };
  }

  it("a policy's TTL dead-letters the messages that come after it", async (t) => {
    const { admin, clock, put, take } = await start(t);
    await put('jobs', 'before');
    admin.set(policy({ 'message-ttl': 1000, ...TO_DEAD }));
    await clock.advance(5000);
    assert.deepEqual(await take('jobs'), ['before']);
    await put('jobs', 'after');
    await clock.advance(999);
    assert.deepEqual(await take('dead'), []);
    await clock.advance(2);
    assert.deepEqual(await take('dead'), ['after']);
  });

  it('a message keeps its expiry when the policy changes', async (t) => {
    const { admin, clock, put, take } = await start(t);
    admin.set(policy({ 'message-ttl': 1000 }));
    await put('jobs', 'old');
    admin.set(policy(TO_DEAD));
    await clock.advance(1001);
    assert.deepEqual(await take('dead'), ['old']);
  });

  it('a new length limit cuts a live queue, and ends with its policy', async (t) => {
    const { admin, put, take } = await start(t);
    await put('jobs', 'a', 'b', 'c');
    admin.set(policy({ 'max-length': 1, ...TO_DEAD }));
    assert.deepEqual(await take('dead'), ['a', 'b']);
    admin.set(policy({ 'max-length-bytes': 1, overflow: 'reject-publish' }));
    await assert.rejects(put('jobs', 'refused'), /nacked/);
    assert.equal(admin.unset(policy()), true);
    await put('jobs', 'd');
    assert.deepEqual(await take('jobs'), ['c', 'd']);
  });

  it('a message that is held already goes to a new dead-letter exchange', async (t) => {
    const { admin, channel, put, take } = await start(t);
    await put('jobs', 'held');
    const message = await channel.get('jobs');
    admin.set(policy(TO_DEAD));
    channel.reject(message, false);
    assert.deepEqual(await take('dead'), [bodyOf(message)]);
  });

  it('only the matching policy of highest priority applies, and of two limits the lower', async (t) => {
    const { admin, channel, put, take } = await start(t);
    admin.set(policy({ 'max-length': 1, ...TO_DEAD }));
    admin.set(policy({ 'max-length': 2 }, { name: 'high', priority: 1 }));
    admin.set(policy({ 'max-length': 0 }, { name: 'quorum', priority: 2, 'apply-to': 'quorum_queues' }));
    for (const [queue, maxLength, kept] of [
      ['jobs-1', 1, 'd'],
      ['jobs-3', 3, 'cd'],
      ['other', 3, 'bcd'],
    ]) {
      await channel.assertQueue(queue, { maxLength });
      await put(queue, ...'abcd');
      assert.deepEqual(await take(queue), [...kept]);
    }
    assert.deepEqual(await take('dead'), []);
  });

  it('a policy expires an unused queue, and gives an exchange an alternate', async (t) => {
    const { broker, admin, clock, channel, take } = await start(t);
    await channel.assertExchange('jobs', 'direct');
    await channel.bindQueue('dead', 'amq.fanout', '');
    admin.set(policy({ expires: 1000, 'alternate-exchange': 'amq.fanout' }));
    channel.publish('jobs', 'nowhere', Buffer.from('stray'));
    assert.deepEqual(await take('dead'), ['stray']);
    await clock.advance(1001);
    assert.deepEqual(
      (await broker.queues()).map(({ name }) => name),
      ['dead'],
    );
  });

  it('policies and their removal survive a restart', async (t) => {
    const location = `file:${scratchFolder(t)}`;
    const first = await start(t, location);
    first.admin.set(policy({ 'max-length': 5 }));
    first.admin.set(policy({ 'max-length': 1, ...TO_DEAD }));
    first.admin.set(policy({ 'max-length': 0 }, { name: 'removed', priority: 1 }));
    first.admin.unset(policy({}, { name: 'removed' }));
    await first.broker.close();
    const { broker, put, take } = await start(t, location);
    await put('jobs', 'a', 'b');
    assert.deepEqual([await take('dead'), await take('jobs')], [['a'], ['b']]);
    await broker.close();
  });

  it('a restart does not apply a limit that was lifted', async (t) => {
    const location = `file:${scratchFolder(t)}`;
    const first = await start(t, location);
    first.admin.set(policy({ 'max-length': 1 }));
    first.admin.set(policy({ 'max-length': 5 }, { name: 'later', priority: 1 }));
    for (const body of 'abc') first.channel.sendToQueue('jobs', Buffer.from(body), { persistent: true });
    await first.channel.waitForConfirms();
    await first.broker.close();
    const { broker, take } = await start(t, location);
    assert.deepEqual(await take('jobs'), [...'abc']);
    await broker.close();
  });

  it('a policy that cannot be honoured is refused by name', async (t) => {
    const { admin } = await start(t);
    assert.throws(() => admin.set(policy({ 'ha-mode': 'all' })), /'ha-mode' is not supported/);
    assert.throws(() => admin.set(policy({ 'message-ttl': -1 })), /message-ttl/);
    assert.throws(() => admin.set(policy({ overflow: 'spill' })), /overflow/);
    assert.throws(() => admin.set(policy({}, { pattern: '^(?!amq)' })), /the pattern .* cannot be used/);
    assert.throws(() => admin.set(policy({}, { priority: '5' })), /'priority' must be an integer/);
    assert.throws(() => admin.set(policy({}, { vhost: 'none' })), /no vhost 'none'/);
    assert.deepEqual(admin.list('settings'), []);
  });
});
