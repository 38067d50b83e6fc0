// The client, against a server that decides where each of the client's reads ends.
import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, it } from 'node:test';
import { connect } from 'leveret';
import { contentHeader, frameStart, method, RawClient } from '../support/raw-client.mjs';

const PATTERN = Buffer.from(Array.from({ length: 20_000 }, (_, at) => at % 251));
const DELIVER = { consumerTag: 'tag', deliveryTag: 1, exchange: 'events', routingKey: 'job.made' };

/** The sizes of a body's frames. One of more than 8 KiB, with its 8 bytes of framing, is read piece by piece. */
const SHAPES = [[], [300], [8184], [8185], [40, 1, 40], [8200, 5, 8200]];

/** Each `shift` gives another body, so that bytes which an earlier one left in memory cannot pass for it. */
function delivery(sizes, shift = 0) {
  let end = shift % 251;
  const parts = sizes.map((size) => {
    end += size;
    return PATTERN.subarray(end - size, end);
  });
  const body = Buffer.concat(parts);
  const frames = [
    method(1, 'BasicDeliver', DELIVER),
    contentHeader(1, body.length, { messageId: 'id' }),
    ...parts.map((part) => Buffer.concat([frameStart(3, 1, part.length), part, Buffer.of(0xce)])),
  ];
  return { body, frames, bytes: Buffer.concat(frames) };
}

async function greet(socket) {
  await once(socket, 'data');
  const peer = new RawClient(socket);
  peer.send(method(0, 'ConnectionStart', { serverProperties: {}, mechanisms: Buffer.from('PLAIN') }));
  for (const [asked, answer] of [
    ['ConnectionStartOk', method(0, 'ConnectionTune', { frameMax: 131_072 })],
    ['ConnectionOpen', method(0, 'ConnectionOpenOk')],
    ['ChannelOpen', method(1, 'ChannelOpenOk', { channelId: Buffer.alloc(0) })],
    ['BasicConsume', method(1, 'BasicConsumeOk', DELIVER)],
  ]) {
    await peer.skipTo(asked);
    peer.send(answer);
  }
}

/** A consumer. `feed` sends it bytes, and resolves when it has read them. */
async function openConsumer(t) {
  const server = createServer({ noDelay: true });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  let near;
  const onSocket = ({ socket }) => {
    near = socket;
  };
  subscribe('net.client.socket', onSocket);
  const connecting = connect(`amqp://127.0.0.1:${server.address().port}`);
  const [far] = await once(server, 'connection');
  unsubscribe('net.client.socket', onSocket);
  server.close();
  t.after(() => far.destroy());

  const [messages, errors] = [[], []];
  const consume = async () => {
    const connection = (await connecting).on('error', (error) => errors.push(error.message));
    await (await connection.createChannel()).consume('jobs', (message) => messages.push(message));
  };
  await Promise.all([greet(far), consume()]);
  async function feed(bytes) {
    far.write(bytes);
    while (near.bytesRead < far.bytesWritten) await once(near, 'data');
  }
  return { messages, errors, feed };
}

function assertGot({ messages, errors }, body, how) {
  const got = messages
    .splice(0)
    .map(({ fields, properties, content }) => [fields.routingKey, properties.messageId, content.equals(body)]);
  assert.deepEqual({ how, errors, got }, { how, errors: [], got: [['job.made', 'id', true]] });
}

for (const sizes of SHAPES) {
  describe(`a delivery with body frames of [${sizes}] bytes`, { timeout: 60_000 }, () => {
    it('arrives whole when it is split at any offset', async (t) => {
      const consumer = await openConsumer(t);
      const { length } = delivery(sizes).bytes;
      for (let at = 1; at < length; at++) {
        const { body, bytes } = delivery(sizes, at);
        await consumer.feed(bytes.subarray(0, at));
        await consumer.feed(bytes.subarray(at));
        assertGot(consumer, body, `split at ${at}`);
      }
    });

    it('arrives whole when it comes byte by byte', async (t) => {
      const consumer = await openConsumer(t);
      const { body, bytes } = delivery(sizes);
      for (const byte of bytes) await consumer.feed(Buffer.of(byte));
      assertGot(consumer, body, 'byte by byte');
    });

    it('ends the connection, undelivered, if its last frame has a wrong end byte', async (t) => {
      const { bytes, frames } = delivery(sizes);
      const start = bytes.length - frames.at(-1).length;
      bytes[bytes.length - 1] = 0xcd;
      for (const at of [start, start + 3, start + 7, start + 9, bytes.length - 2, bytes.length - 1]) {
        const { messages, errors, feed } = await openConsumer(t);
        await feed(bytes.subarray(0, at));
        await feed(bytes.subarray(at));
        assert.deepEqual({ at, delivered: messages.length, errors }, { at, delivered: 0, errors: ['Invalid frame'] });
      }
    });
  });
}
