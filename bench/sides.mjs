// The brokers that are measured. Each opens as `{ connect, close }`, and loads nothing of the others.
export const ENGINES = ['native', 'wasm'];
export const PEERS = ['smqp', 'RabbitMQ'];

async function leveret(engine) {
  const { Broker } = await import('leveret');
  return Broker.open('memory:', { engine });
}

export const SIDES = {
  native: () => leveret('native'),
  wasm: () => leveret('wasm'),
  smqp: async () => (await import('./smqp.mjs')).default(),
  async RabbitMQ({ url }) {
    const amqp = await import('amqplib');
    return { connect: () => amqp.connect(url, { noDelay: true }), close: async () => {} };
  },
};
