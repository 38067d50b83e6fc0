// The brokers that are measured. Each opens as `{ connect, close }`, and loads nothing of the others.
import { pathToFileURL } from 'node:url';

export const ENGINES = ['native', 'wasm'];
export const PEERS = ['smqp', 'RabbitMQ'];

async function leveret(engine, folder) {
  const { Broker } = await import('leveret');
  return Broker.open(folder ? pathToFileURL(folder).href : 'memory:', { engine });
}

export const SIDES = {
  native: ({ folder }) => leveret('native', folder),
  wasm: ({ folder }) => leveret('wasm', folder),
  smqp: async () => (await import('./smqp.mjs')).default(),
  async RabbitMQ({ url }) {
    const amqp = await import('amqplib');
    return { connect: () => amqp.connect(url, { noDelay: true }), close: async () => {} };
  },
};
