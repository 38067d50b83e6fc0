// The brokers that are measured. Each opens as `{ connect, close }`, and loads nothing of the others.
import { pathToFileURL } from 'node:url';

export const ENGINES = ['native', 'wasm'];
export const PEERS = ['smqp', 'RabbitMQ'];

async function leveret(engine, { folder, location }) {
  const { Broker } = await import('leveret');
  return Broker.open(location ?? (folder ? pathToFileURL(folder).href : 'memory:'), { engine });
}

export const SIDES = {
  native: (place) => leveret('native', place),
  wasm: (place) => leveret('wasm', place),
  smqp: async () => (await import('./smqp.mjs')).default(),
  async RabbitMQ({ url }) {
    const amqp = await import('amqplib');
    return { connect: () => amqp.connect(url, { noDelay: true }), close: async () => {} };
  },
};
