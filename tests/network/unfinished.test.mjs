import assert from 'node:assert/strict';
import { test } from 'node:test';
import { connect } from 'leveret';
import { frameStart, method, RawClient } from '../support/raw-client.mjs';
import { serve } from './setup.mjs';

const frame = (type, channel, bytes) =>
  Buffer.concat([frameStart(type, channel, bytes.length), bytes, Buffer.of(0xce)]);

/** A publish of 16 MiB, of which a little over 2 MiB is sent. */
function unfinished(channel) {
  const header = Buffer.from('003c0000' + '0000000001000000' + '0000', 'hex');
  const parts = Array(18).fill(frame(3, channel, Buffer.alloc(130_000)));
  return [method(channel, 'BasicPublish', { routingKey: 'jobs' }), frame(2, channel, header), ...parts];
}

test('unfinished bodies past the limit close the connection that has the most, and no other', async (t) => {
  const { broker, port, url, jobs } = await serve(t, { memoryLimit: 1 << 20 });
  const hoarder = await RawClient.open(t, port);
  hoarder.send(method(2, 'ChannelOpen'), ...unfinished(1), ...unfinished(2), method(3, 'ChannelOpen'));
  await hoarder.expect('ChannelOpenOk');
  await hoarder.expect('ChannelOpenOk');

  const other = await connect(url);
  (await other.createChannel()).sendToQueue('jobs', Buffer.alloc(800_000));
  assert.equal((await hoarder.expect('ConnectionClose')).replyCode, 506);
  await other.close();
  await broker.idle();
  assert.equal((await jobs()).ready, 1);
});
