// What a test of this folder starts with: a broker, a channel on it, and things that end with the test.
import { after, before } from 'node:test';
import * as leveret from 'leveret';
import { takeAll } from '../support/observe.mjs';
import { QUICK_RECOVERY, startProxy, urlAt } from './network.mjs';

/** A broker for the enclosing suite, as `{ library, port }`. */
export function leveretBroker() {
  const target = { library: leveret };
  let broker;
  before(async () => {
    broker = await leveret.Broker.open('memory:');
    target.port = (await broker.listen({ port: 0 })).port;
  });
  after(() => broker.close());
  return target;
}

export const unique = () => `q-${crypto.randomUUID()}`;

/** An array that gets the arguments of each such event. */
export function collect(emitter, event) {
  const seen = [];
  emitter.on(event, (...args) => seen.push(args));
  return seen;
}

export async function openScene(t, { library, port }, queueOptions) {
  const endings = [];
  const atEnd = (end) => endings.unshift(end);
  t.after(async () => {
    for (const end of endings) await end();
  });
  const connect = async (url, options) => {
    const connection = await library.connect(url, options);
    atEnd(() => connection.close().catch(() => {}));
    return connection.on('error', () => {});
  };
  const connection = await connect(urlAt(port), { noDelay: true });
  const channel = await connection.createConfirmChannel();
  const { queue } = await channel.assertQueue(unique(), queueOptions);
  return {
    connection,
    channel,
    queue,
    atEnd,
    /** Stops a relay, worker or forwarder with the test, and keeps its `warnings`. */
    keep(service) {
      atEnd(() => service.stop());
      return Object.assign(service, { warnings: collect(service, 'warning') });
    },
    /** A recovering connection, through a proxy that the test controls. */
    async unreliable() {
      const proxy = await startProxy(undefined, port);
      atEnd(proxy.close);
      return { proxy, connection: await connect(proxy.url, QUICK_RECOVERY) };
    },
    send(bodies, options) {
      for (const body of bodies) channel.sendToQueue(queue, Buffer.from(body), options);
      return channel.waitForConfirms();
    },
    ready: async (name = queue) => (await channel.checkQueue(name)).messageCount,
    take: (name = queue) => takeAll(channel, name),
  };
}

export const numbers = (count) => Array.from({ length: count }, (_, index) => String(index));
