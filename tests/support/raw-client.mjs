// A client that sends exactly the frames it is told to, and answers nothing by itself. amqplib does the encoding.
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { connect } from 'node:net';

const require = createRequire(createRequire(import.meta.url).resolve('amqplib'));
const defs = require('./lib/defs.js');

export const PROTOCOL_HEADER = Buffer.from('AMQP\0\0\x09\x01', 'latin1');
export const HEARTBEAT = Buffer.of(8, 0, 0, 0, 0, 0, 0, 0xce);

/** The first seven bytes of a frame. */
export function frameStart(type, channel, size) {
  const start = Buffer.of(type, channel >> 8, channel, 0, 0, 0, 0);
  start.writeUInt32BE(size, 3);
  return start;
}

export const method = (channel, name, fields = {}) => defs.encodeMethod(defs[name], channel, fields);
export const contentHeader = (channel, size, properties = {}) =>
  defs.encodeProperties(defs.BasicProperties, channel, size, properties);

/** A whole publish to a queue on channel 1. */
export function publish(queue, text, properties) {
  const body = Buffer.from(text);
  const frames = [method(1, 'BasicPublish', { routingKey: queue }), contentHeader(1, body.length, properties)];
  return Buffer.concat([...frames, frameStart(3, 1, body.length), body, Buffer.of(0xce)]);
}

function decode(type, payload) {
  if (type !== 1) return { name: { 2: 'header', 3: 'body', 8: 'heartbeat' }[type], payload };
  const id = payload.readUInt32BE(0);
  return { name: defs.info(id).name, ...defs.decode(id, payload.subarray(4)) };
}

export class RawClient {
  #unread = Buffer.alloc(0);
  #hasEnded = false;
  #wake = () => {};

  /** Its socket stays open until the test ends, even after the server has closed its side. */
  static async dial(t, port) {
    const socket = connect({ host: '127.0.0.1', port, noDelay: true, allowHalfOpen: true });
    t.after(() => socket.destroy());
    await once(socket, 'connect');
    return new RawClient(socket);
  }

  /** Logs in as `guest`, and opens channel 1. */
  static async open(t, port, tuning) {
    const client = await RawClient.dial(t, port);
    await client.logIn();
    client.tune(tuning);
    await client.expect('ConnectionOpenOk');
    await client.call('ChannelOpen');
    return client;
  }

  constructor(socket) {
    this.socket = socket;
    socket.on('data', (bytes) => {
      this.#unread = Buffer.concat([this.#unread, bytes]);
      this.#wake();
    });
    const end = () => {
      this.#hasEnded = true;
      this.#wake();
    };
    socket.on('end', end).on('error', end);
  }

  send(...frames) {
    this.socket.write(Buffer.concat(frames));
  }

  /** Resolves to the server's answer, which is its tuning if all is well. */
  async logIn(mechanism = 'PLAIN', response = '\0guest\0guest') {
    this.send(PROTOCOL_HEADER);
    await this.expect('ConnectionStart');
    this.send(method(0, 'ConnectionStartOk', { clientProperties: {}, mechanism, response: Buffer.from(response) }));
    return this.next();
  }

  tune(tuning) {
    this.send(method(0, 'ConnectionTuneOk', tuning), method(0, 'ConnectionOpen'));
  }

  /** A method on channel 1, whose answer must be the next frame. */
  call(name, fields) {
    this.send(method(1, name, fields));
    return this.expect(`${name}Ok`);
  }

  /** The next frame, as its `name` and fields. After the last, the name is `end`. */
  async next() {
    for (;;) {
      const bytes = this.#unread;
      const length = bytes.length < 7 ? Infinity : bytes.readUInt32BE(3) + 8;
      if (length <= bytes.length) {
        this.#unread = bytes.subarray(length);
        return decode(bytes[0], bytes.subarray(7, length - 1));
      }
      if (this.#hasEnded) return { name: 'end' };
      await this.#change();
    }
  }

  async expect(name) {
    const frame = await this.next();
    if (frame.name !== name) throw new Error(`Expected ${name}; got ${frame.name} ${frame.replyText ?? ''}`);
    return frame;
  }

  /** Skips other frames. */
  async skipTo(name) {
    for (;;) {
      const frame = await this.next();
      if (frame.name === name) return frame;
      if (frame.name === 'end') throw new Error(`The connection ended without ${name}`);
    }
  }

  /** Everything that is left, once the server has closed its side. */
  async rest() {
    while (!this.#hasEnded) await this.#change();
    return this.#unread;
  }

  #change() {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }
}
