import { tmpdir } from 'node:os';
import { hasRabbitMq } from '../tests/support/outside.mjs';
import { startRabbitMq } from '../tests/support/rabbitmq.mjs';

/** Returns a function that lends `use` a RabbitMQ as `{ url, isOwn }`: the one at `url`, or a new one, or none. */
export function peerLender(url, port) {
  return async (use) => {
    if (url) return use({ url, isOwn: false });
    if (!hasRabbitMq()) {
      console.error('RabbitMQ is left out: give one with --url, or install micromamba so that one can be started.');
      return use();
    }
    console.error(`Starting RabbitMQ on port ${port}`);
    const starting = startRabbitMq(port, tmpdir());
    // The server has a session of its own, so Ctrl-C does not reach it.
    const interrupt = () => starting.then((server) => server.stop()).finally(() => process.exit(130));
    process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
    const server = await starting;
    try {
      return await use({ url: server.url, isOwn: true });
    } finally {
      await server.stop();
      process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    }
  };
}
