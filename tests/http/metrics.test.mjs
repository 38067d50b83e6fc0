import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { describe, it } from 'node:test';
import { LowStorage } from '../support/disk.mjs';
import { send } from '../support/observe.mjs';
import { needs } from '../support/outside.mjs';
import { declareMany, openApi } from './api.mjs';

const AWKWARD = 'a"b\\c} 1\t# é';

async function openBusy(t) {
  const opened = await openApi(t, { vhosts: ['line\nbreak'] });
  const { broker, channel } = opened;
  await (await (await broker.connect({ vhost: 'line\nbreak' })).createChannel()).assertQueue(AWKWARD);
  await channel.assertExchange('later', 'x-delayed-message', { arguments: { 'x-delayed-type': 'direct' } });
  channel.publish('later', '', Buffer.from('x'), { headers: { 'x-delay': 1000 } });
  send(channel, 'jobs', 'a', 'b', 'c');
  send(channel, 'nowhere', 'd');
  await channel.get('jobs');
  return opened;
}

function assertHas(text, ...samples) {
  const lines = new Set(text.split('\n'));
  for (const sample of samples) assert.ok(lines.has(`leveret_${sample}`), sample);
}

describe('/metrics', () => {
  it('counts, with escaped labels', async (t) => {
    assertHas(
      await (await openBusy(t)).get('/metrics'),
      'published_total 5',
      'dropped_total{reason="unroutable"} 1',
      'messages_ready 2',
      'connections 2',
      'exchange_messages_delayed{vhost="/",exchange="later"} 1',
      'queue_messages_unacked{vhost="/",queue="jobs"} 1',
      String.raw`queue_consumers{vhost="line\nbreak",queue="a\"b\\c} 1${'\t'}# é"} 0`,
    );
  });

  it('is accepted by promtool', needs('promtool'), async (t) => {
    const check = (input) => spawnSync('promtool', ['check', 'metrics'], { input, encoding: 'utf8' });
    const metrics = await (await openBusy(t)).get('/metrics');
    const { status, stderr } = check(metrics);
    assert.deepEqual([status, stderr], [0, '']);
    assert.notEqual(check(metrics.replaceAll('\\"', '"')).status, 0);
  });

  it('gives series to the fullest 1000 of 10,000 queues, and counts them all', async (t) => {
    const { channel, get } = await openApi(t);
    await declareMany(channel, 9999);
    send(channel, 'queue-09998', 'x');
    const seriesIn = (text) => text.match(/^leveret_queue_messages_ready\{/gm)?.length ?? 0;
    const metrics = await get('/metrics');
    assertHas(metrics, 'queues 10000', 'queues_omitted 9000', 'queue_messages_ready{vhost="/",queue="queue-09998"} 1');
    const others = [await get('/metrics?queues=0'), await get('/metrics?queues=20000')];
    assert.deepEqual([metrics, ...others].map(seriesIn), [1000, 0, 10_000]);
  });

  it('needs the tag monitoring', async (t) => {
    const { broker, statusOf } = await openApi(t);
    for (const tag of ['management', 'monitoring']) await broker.setUser(tag, 'pw', { tags: [tag] });
    const statuses = ['', 'management:pw', 'monitoring:pw'].map((as) => statusOf('GET /metrics', { as }));
    assert.deepEqual(await Promise.all(statuses), [401, 403, 200]);
  });
});

it('a broker that blocks publishers is alive, and fails the check for alarms', async (t) => {
  const { channel, connection, statusOf, get } = await openApi(t, { memoryLimit: 100_000 });
  const statuses = () => Promise.all(['/health', '/api/health/checks/alarms'].map((path) => statusOf(`GET ${path}`)));
  assert.deepEqual(await statuses(), [200, 200]);
  send(channel, 'jobs', ...Array(11).fill('x'.repeat(10_000)));
  await once(connection, 'blocked');
  assert.deepEqual(await statuses(), [200, 503]);
  assertHas(await get('/metrics'), 'connections_blocked 1');
  await channel.purgeQueue('jobs');
  assert.deepEqual(await statuses(), [200, 200]);
});

describe('the reason for blocking publishers is in the stats, the node and a metric', () => {
  async function assertAlarms({ broker, get }, blocked, { memory, disk }) {
    assert.equal((await broker.stats()).blocked, blocked);
    const [node] = await get('/api/nodes');
    assert.deepEqual([node.mem_alarm, node.disk_free_alarm], [memory, disk]);
    assertHas(await get('/metrics'), `alarm{resource="memory"} ${+memory}`, `alarm{resource="disk"} ${+disk}`);
  }

  it('for memory, until there is room again', async (t) => {
    const opened = await openApi(t, { memoryLimit: 100_000 });
    send(opened.channel, 'jobs', ...Array(11).fill('x'.repeat(10_000)));
    await assertAlarms(opened, 'low on memory', { memory: true, disk: false });
    await opened.channel.purgeQueue('jobs');
    await assertAlarms(opened, undefined, { memory: false, disk: false });
  });

  it('for a block that a test has asked for', async (t) => {
    const opened = await openApi(t);
    opened.broker.admin.setBlocked(true);
    await assertAlarms(opened, 'low on memory', { memory: true, disk: false });
  });

  it('for the disk, before anyone has published', async (t) => {
    await assertAlarms(await openApi(t, { location: new LowStorage() }), 'low on disk', { memory: false, disk: true });
  });
});
