import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { openBroker } from '../support/broker.mjs';

/** Permissions in `/`, for `setUser`. */
export const may = (read, write = read) => ({ '/': { configure: '', write, read } });

/** Publishes each body to `queue` through the topic exchange `events`, and rejects it there into the queue `dead`. */
export async function kill(channel, queue, bodies, { key = `${queue}.made`, deadArguments, ...options } = {}) {
  await channel.assertExchange('events', 'topic');
  await channel.assertExchange('graves', 'topic');
  await channel.assertQueue('dead', { arguments: deadArguments });
  await channel.assertQueue(queue, { deadLetterExchange: 'graves' });
  await channel.bindQueue(queue, 'events', key);
  await channel.bindQueue('dead', 'graves', key);
  for (const body of bodies) {
    channel.publish('events', key, Buffer.from(body), options);
    channel.reject(await channel.get(queue), false);
  }
  await channel.checkQueue('dead');
}

export const declareMany = async (channel, count) => {
  for (let at = 0; at < count; at++) await channel.assertQueue(`queue-${String(at).padStart(5, '0')}`);
};

/** A broker with the queue `jobs` and an HTTP port. `api('GET /api/…', { as, body, headers })` asks as guest by default. */
export async function openApi(t, options, listenOptions) {
  const opened = await openBroker(t, options);
  const { port, url } = await opened.broker.listen({ protocol: 'http', port: 0, ...listenOptions });
  async function api(line, { as = 'guest:guest', body, headers } = {}) {
    const [method, path] = line.split(' ');
    const all = { 'content-type': 'application/json', ...headers };
    const sent = request({ host: '127.0.0.1', port, method, path, auth: as, headers: all, agent: false });
    const [response] = await once(sent.end(typeof body === 'object' ? JSON.stringify(body) : body), 'response');
    const answer = await text(response);
    const value = response.headers['content-type'] === 'application/json' ? JSON.parse(answer) : answer || undefined;
    return { status: response.statusCode, headers: response.headers, value };
  }
  const statusOf = async (...args) => (await api(...args)).status;
  const get = async (path, more) => (await api(`GET ${path}`, more)).value;
  return { ...opened, port, url, api, statusOf, get };
}
