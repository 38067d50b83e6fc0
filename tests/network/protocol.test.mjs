import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { describe, it } from 'node:test';
import { Broker } from 'leveret';
import { WebSocket } from 'ws';
import { onEachEngine } from '../support/broker.mjs';
import { next, send, takeAll } from '../support/observe.mjs';
import { contentHeader, frameStart, method, PROTOCOL_HEADER, publish, RawClient } from '../support/raw-client.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { serve, visit } from './setup.mjs';

onEachEngine((engine) => {
  it('offers its tuning, and keeps what the client chooses', async (t) => {
    const { broker, port } = await serve(t, { engine, frameMax: 65536, channelMax: 100, heartbeat: 30 });
    const client = await RawClient.dial(t, port);
    assert.deepEqual(await client.logIn(), { name: 'ConnectionTune', channelMax: 100, frameMax: 65536, heartbeat: 30 });
    client.tune({ channelMax: 7, frameMax: 0, heartbeat: 90 });
    await client.expect('ConnectionOpenOk');
    const { channel_max, frame_max, timeout } = broker.admin.list('connections').at(-1);
    assert.deepEqual([channel_max, frame_max, timeout], [7, 65536, 90]);
  });

  it('cuts bodies to a frame_max of 4096', async (t) => {
    const { url, port } = await serve(t, { engine });
    const body = randomBytes(10_000);
    const { channel } = await visit(t, `${url}?frameMax=4096`);
    channel.sendToQueue('jobs', body);
    await channel.waitForConfirms();
    const client = await RawClient.open(t, port, { frameMax: 4096 });
    await client.call('BasicGet', { queue: 'jobs' });
    await client.expect('header');
    const parts = [];
    for (const length of [4088, 4088, 1824]) {
      parts.push((await client.expect('body')).payload);
      assert.equal(parts.at(-1).length, length);
    }
    assert.deepEqual(Buffer.concat(parts), body);
  });

  it('holds deliveries while channel.flow is off', async (t) => {
    const { port, local, jobs } = await serve(t, { engine });
    const client = await RawClient.open(t, port);
    await client.call('BasicConsume', { queue: 'jobs' });
    assert.equal((await client.call('ChannelFlow', { active: false })).active, false);
    send(local, 'jobs', 'held');
    assert.equal((await jobs()).ready, 1);
    client.send(method(1, 'ChannelFlow', { active: true }));
    assert.equal(`${(await client.skipTo('body')).payload}`, 'held');
  });

  it('carries out no-wait methods without an answer', async (t) => {
    const { broker, port } = await serve(t, { engine });
    const client = await RawClient.open(t, port);
    const tell = (name, fields) => client.send(method(1, name, { ...fields, nowait: true }));
    const exchanges = { source: 'x', destination: 'amq.fanout' };
    const count = () => broker.admin.list('bindings').filter(({ source }) => source === 'x').length;
    tell('ExchangeDeclare', { exchange: 'x' });
    tell('QueueDeclare', { queue: 'q' });
    tell('QueueBind', { queue: 'q', exchange: 'x' });
    tell('ExchangeBind', exchanges);
    tell('BasicConsume', { queue: 'q', consumerTag: 'c' });
    assert.equal((await client.call('QueueDeclare', { queue: 'q', passive: true })).consumerCount, 1);
    assert.equal(count(), 2);
    tell('BasicCancel', { consumerTag: 'c' });
    tell('ExchangeUnbind', exchanges);
    tell('ConfirmSelect');
    client.send(publish('jobs', 'purged'));
    await client.expect('BasicAck');
    tell('QueuePurge', { queue: 'jobs' });
    tell('QueueDelete', { queue: 'q', ifUnused: true });
    tell('ExchangeDelete', { exchange: 'x', ifUnused: true });
    assert.equal((await client.call('QueueDeclare', { queue: 'jobs', passive: true })).messageCount, 0);
    assert.equal((await broker.queues()).length, 1);
  });

  it('keeps on file what a transaction commits, and nothing else', async (t) => {
    const location = `file:${scratchFolder(t)}`;
    const { broker, port, jobs } = await serve(t, { engine, location });
    const client = await RawClient.open(t, port);
    const put = (body) => client.send(publish('jobs', body, { deliveryMode: 2 }));
    const takeAndAck = async () => {
      const { deliveryTag } = await client.call('BasicGet', { queue: 'jobs' });
      await client.skipTo('body');
      client.send(method(1, 'BasicAck', { deliveryTag }));
    };
    await client.call('TxSelect');
    put('rolled back');
    await client.call('TxRollback');
    for (const body of ['acked', 'ack not committed', 'kept']) put(body);
    await client.call('BasicQos');
    assert.equal((await jobs()).ready, 0);
    await client.call('TxCommit');
    await takeAndAck();
    await client.call('TxCommit');
    await takeAndAck();
    put('not committed');
    await client.call('BasicQos');
    client.socket.destroy();
    await broker.close();

    const reopened = await Broker.open(location, { engine });
    assert.deepEqual(await takeAll(await (await reopened.connect()).createChannel(), 'jobs'), [
      'ack not committed',
      'kept',
    ]);
    await reopened.close();
  });
});

describe('past a limit', () => {
  const nested = (depth) => (depth === 0 ? 1 : { inner: nested(depth - 1) });
  const startPublish = method(1, 'BasicPublish', { routingKey: 'jobs' });
  // No offence is sent to its end, so each answer shows that the broker did not wait for the rest.
  const OFFENCES = {
    'message size': [[startPublish, contentHeader(1, 1001)], 'ChannelClose', 406, /size 1001 is larger than .* 1000/],
    'frame size': [[frameStart(1, 1, 8193)], 'ConnectionClose', 501, /FRAME_ERROR/],
    'nesting in arguments': [[method(1, 'QueueDeclare', { arguments: nested(9) })], 'ConnectionClose', 502, /nest/],
    channels: [[method(3, 'ChannelOpen')], 'ConnectionClose', 530, /channel_max \(2\)/],
  };
  for (const [limit, [frames, name, code, text]] of Object.entries(OFFENCES)) {
    it(`of ${limit}, the answer is ${code} and others go on`, async (t) => {
      const { url, port } = await serve(t, { maxMessageSize: 1000, frameMax: 8192, maxTableNesting: 4, channelMax: 2 });
      const { channel } = await visit(t, url);
      const client = await RawClient.open(t, port);
      client.send(...frames);
      const close = await client.expect(name);
      assert.equal(close.replyCode, code);
      assert.match(close.replyText, text);
      channel.sendToQueue('jobs', Buffer.alloc(1000), { headers: nested(4) });
      assert.equal((await channel.get('jobs')).content.length, 1000);
    });
  }

  it('of nesting in headers, the message is refused', async (t) => {
    const { url, jobs } = await serve(t, { maxTableNesting: 4 });
    const { connection, channel } = await visit(t, url);
    channel.sendToQueue('jobs', Buffer.from('deep'), { headers: nested(5) });
    const [error] = await Promise.race([next(channel, 'error'), next(connection, 'error')]);
    assert.match(error.message, /nest/);
    assert.equal(error.code, 502);
    assert.equal((await jobs()).ready, 0);
  });

  for (const tuning of [{ frameMax: 4095 }, { frameMax: 131073 }, { channelMax: 2048 }]) {
    it(`of tuning, as with ${JSON.stringify(tuning)}, the answer is 530`, async (t) => {
      const client = await RawClient.dial(t, (await serve(t)).port);
      await client.logIn();
      client.tune(tuning);
      assert.match((await client.expect('ConnectionClose')).replyText, /^NOT_ALLOWED - negotiated/);
    });
  }

  it('of bytes over a WebSocket before login, it is cut off', async (t) => {
    const socket = new WebSocket((await serve(t, {}, { protocol: 'http' })).url).on('error', () => {});
    await next(socket, 'open');
    socket.send(Buffer.alloc(2 ** 20 + 1), { fin: false });
    assert.equal((await next(socket, 'close'))[0], 1006);
  });

  it('of connections, the answer is 530 until one has left', async (t) => {
    const { broker, url, port } = await serve(t, { maxConnections: 2 });
    const [first, second] = [await visit(t, url), await visit(t, url)];
    const surplus = await RawClient.dial(t, port);
    await surplus.logIn();
    surplus.tune();
    assert.match((await surplus.expect('ConnectionClose')).replyText, /^NOT_ALLOWED - .*connection limit \(2\)/);
    surplus.send(method(0, 'ConnectionCloseOk'));
    await surplus.expect('end');
    await second.channel.checkQueue('jobs');
    await (await broker.connect()).close();
    await first.connection.close();
    await visit(t, url);
  });

  it('of handshake time, a client is cut off, and an open one is not', async (t) => {
    const { url, port } = await serve(t, { handshakeTimeout: 1000 });
    const { channel } = await visit(t, url);
    const [silent, slow] = [await RawClient.dial(t, port), await RawClient.dial(t, port)];
    slow.send(PROTOCOL_HEADER);
    assert.match((await slow.skipTo('ConnectionClose')).replyText, /^NOT_ALLOWED - .*longer than 1000 ms/);
    await slow.expect('end');
    assert.equal((await silent.rest()).length, 0);
    await channel.checkQueue('jobs');
  });
});

describe('another protocol', () => {
  const GREETINGS = {
    'AMQP 1.0': 'AMQP\0\x01\0\0',
    'AMQP 1.0 with SASL': 'AMQP\x03\x01\0\0',
    'AMQP 0-8': 'AMQP\x01\x01\x08\0',
    HTTP: 'GET / HTTP/1.1\r\n\r\n',
    MQTT: '\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0',
    STOMP: 'CONNECT\naccept-version:1.2\n\n\0',
  };
  for (const [name, greeting] of Object.entries(GREETINGS)) {
    it(`such as ${name} gets the header of AMQP 0-9-1`, async (t) => {
      const client = await RawClient.dial(t, (await serve(t)).port);
      client.send(Buffer.from(greeting, 'latin1'));
      assert.deepEqual(await client.rest(), PROTOCOL_HEADER);
    });
  }
});
