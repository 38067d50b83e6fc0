// The brokers that are measured. Each opens as `{ connect, close }`, and loads nothing of the others.
// Those with a port have `listen` too.
import { pathToFileURL } from 'node:url';

export const ENGINES = ['native', 'wasm'];
export const PEERS = ['smqp', 'RabbitMQ'];

async function leveret(engine, { folder, location, clock }) {
  const { Broker } = await import('leveret');
  return Broker.open(location ?? (folder ? pathToFileURL(folder).href : 'memory:'), { engine, clock });
}

export const SIDES = {
  native: (place) => leveret('native', place),
  wasm: (place) => leveret('wasm', place),
  smqp: async () => (await import('./smqp.mjs')).default(),
  async RabbitMQ({ url }) {
    const amqp = await import('amqplib');
    const listen = async () => {
      const { hostname, port } = new URL(url);
      if (hostname !== '127.0.0.1') throw new Error(`The wire workloads need a --url on 127.0.0.1; got ${hostname}`);
      return { port: Number(port || 5672) };
    };
    return { connect: () => amqp.connect(url, { noDelay: true }), listen, close: async () => {} };
  },
};
