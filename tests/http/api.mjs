import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { openBroker } from '../support/broker.mjs';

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
    return { status: response.statusCode, headers: response.headers, value: answer ? JSON.parse(answer) : undefined };
  }
  const statusOf = async (...args) => (await api(...args)).status;
  const get = async (path, more) => (await api(`GET ${path}`, more)).value;
  return { ...opened, port, url, api, statusOf, get };
}
