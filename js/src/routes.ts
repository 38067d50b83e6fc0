// The URLs that `leveret/testing` has pointed at brokers in this process.
import type { Transport } from './client/transport';
import type { Address } from './client/urls';
import { urlHost } from './net/url-host';

/** Opens a transport to the broker, or throws if that is down. */
export type Route = () => Transport;

/** On the global object, because a test runner that resets its modules loads this package more than once. */
const TABLE = Symbol.for('leveret.routes');
const holder = globalThis as { [TABLE]?: Map<string, Route> };

/** Equal for all spellings of one place. It holds no credentials, so errors can show it. */
export function routeName({ protocol, host, port }: Address, vhost: string): string {
  return `${protocol}//${urlHost(host).toLowerCase()}:${port}/${encodeURIComponent(vhost)}`;
}

export function findRoute(name: string): Route | undefined {
  return holder[TABLE]?.get(name);
}

/** Returns a function that removes the route. */
export function addRoute(name: string, route: Route): () => void {
  holder[TABLE] ??= new Map();
  const table = holder[TABLE];
  if (table.has(name)) {
    throw new Error(`${name} is routed to a test broker already. Close that one first, or give each test its own URL.`);
  }
  table.set(name, route);
  return () => void table.delete(name);
}

/** What a socket would get from a broker that is not running. */
export function refusal(reason: string): Error {
  return Object.assign(new Error(`connect ECONNREFUSED: ${reason}`), { code: 'ECONNREFUSED' });
}
