// The broker that a command works on: a running one through its HTTP port, or a store that the command opens itself.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { Broker } from '../broker/broker';
import type { BrokerOptions } from '../broker/options';
import { GUEST } from '../client/credentials';
import { toError } from '../common/thrown';
import { Caller } from '../node/http/caller';
import { HttpError, Reply } from '../node/http/route';
import { findRoute, runRoute } from '../node/http/router';
import { ROUTES } from '../node/http/routes/api';
import { ReadOnlyStorage } from '../storage/read-only';
import { type Call, type Option, UsageError } from './command';
import { toLocation, toStorage } from './location';
import { loginOf, PASSWORD_FILE, tlsFilesOf } from './values';

const DEFAULT_URL = 'http://127.0.0.1:15672';
/** Milliseconds that a server may be silent. */
const PATIENCE = 300_000;

const SERVER_OPTIONS: Record<string, Option> = {
  url: { value: 'URL', summary: `The HTTP port of a running broker (${DEFAULT_URL})` },
  user: { value: 'NAME', summary: 'Who to log in as (guest, which ends once the broker has a user)' },
  ...PASSWORD_FILE,
  'tls-ca': { value: 'FILE', summary: "Trust this authority for the broker's certificate" },
  'tls-cert': { value: 'FILE', summary: 'A PEM client certificate, for a broker that requires one' },
  'tls-key': { value: 'FILE', summary: 'Its PEM private key' },
};

export const TARGET_OPTIONS: Record<string, Option> = {
  data: { value: 'LOCATION', summary: 'Open this store, in place of asking a running broker' },
  ...SERVER_OPTIONS,
};

export const VHOST: Record<string, Option> = { vhost: { value: 'NAME', summary: 'The virtual host (/)' } };
export const vhostOf = ({ options }: Call): string => (options.vhost as string | undefined) ?? '/';

/** A request to the management API. */
interface Request {
  method?: string;
  /** What follows `/api`, in parts that are not escaped yet. */
  path: string[];
  query?: string;
  body?: Buffer | object;
  /** Whether `--data` may name a store that does not exist yet. */
  creates?: boolean;
  /** Whether it changes nothing. A `GET` never does. */
  isReadOnly?: boolean;
}

interface Encoded {
  method: string;
  path: string;
  body: Buffer;
}

/** Throws the broker's reason if it refuses. */
export async function ask<Value>(call: Call, request: Request): Promise<{ value: Value; headers: Reply['headers'] }> {
  const {
    method = 'GET',
    path,
    query,
    body = Buffer.alloc(0),
    creates = false,
    isReadOnly = method === 'GET',
  } = request;
  const encoded = {
    method,
    path: `/api/${path.map(encodeURIComponent).join('/')}${query ? `?${query}` : ''}`,
    body: Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body)),
  };
  const asking =
    call.options.data === undefined ? askServer(call, encoded) : askStore(call, encoded, { creates, isReadOnly });
  const { status, headers, body: text } = await call.terminal.during('Working', asking);
  const value =
    headers['content-type']?.startsWith('application/json') && text.length > 0 ? JSON.parse(String(text)) : undefined;
  if (status === 204 || (status < 300 && value !== undefined)) return { value, headers };
  const reason = value?.reason ?? `The answer, with status ${status}, is not a broker's. Is --url its HTTP port?`;
  const advice = status === 401 ? `. ${loginAdvice(call)}` : '';
  throw Object.assign(new Error(`${reason}${advice}`), { code: `LEVERET_HTTP_${status}` });
}

function loginAdvice({ options }: Call): string {
  if (options.user !== undefined) return 'Check --user, and the password in LEVERET_PASSWORD or --password-file.';
  return (
    "The built-in guest works only on the broker's machine, and only until that has a user of its own. " +
    'Give --user, with the password in LEVERET_PASSWORD or --password-file.'
  );
}

type Access = Pick<Request, 'creates' | 'isReadOnly'>;

async function openStore(operand: string, { creates, isReadOnly }: Access, opening: BrokerOptions): Promise<Broker> {
  const readOnly = new ReadOnlyStorage(toStorage(operand));
  if (isReadOnly) return Broker.openInternally(readOnly, opening, { isFrozen: true });
  // A mistyped path must not become an empty store.
  if (!creates) await readOnly.open().then(() => readOnly.close());
  return Broker.open(toLocation(operand), opening);
}

async function askStore({ options, terminal }: Call, { method, path, body }: Encoded, access: Access): Promise<Reply> {
  const stray = Object.keys(SERVER_OPTIONS).find((name) => options[name] !== undefined);
  if (stray) throw new UsageError(`--${stray} is for a running broker, so it cannot go with --data`);
  const broker = await openStore(options.data as string, access, { onProgress: terminal.progress('Opening') });
  try {
    const caller = new Caller(broker, { name: GUEST, tags: ['administrator'] }, true);
    return await runRoute(findRoute(method, path, ROUTES), { broker, caller, body });
  } catch (thrown) {
    if (thrown instanceof HttpError) return thrown.toReply();
    throw thrown;
  } finally {
    await broker.close();
  }
}

async function askServer({ options }: Call, { method, path, body }: Encoded): Promise<Reply> {
  const url = serverUrl((options.url as string | undefined) ?? DEFAULT_URL);
  const { user, password } = loginOf(options) ?? { user: GUEST, password: GUEST };
  const request = (url.protocol === 'https:' ? https : http).request(url, {
    method,
    path: url.pathname.replace(/(\/api)?\/?$/, '') + path,
    auth: `${user}:${password}`,
    headers: { 'content-type': 'application/json' },
    agent: false,
    timeout: PATIENCE,
    ...tlsFilesOf(options),
  });
  request.on('timeout', () => request.destroy(new Error('it has stopped answering'))).on('error', () => {});
  try {
    const [response]: http.IncomingMessage[] = await once(request.end(body), 'response');
    return new Reply(response.statusCode as number, await buffer(response), response.headers as Reply['headers']);
  } catch (thrown) {
    const { code, message } = toError(thrown) as NodeJS.ErrnoException;
    const advice = "Start one with 'leveret serve', give its HTTP port as --url, or open a store with --data.";
    throw Object.assign(new Error(`No broker answers at ${url.origin}: ${message || code}. ${advice}`), { code });
  } finally {
    request.destroy();
  }
}

function serverUrl(text: string): URL {
  if (!/^https?:/i.test(text) || !URL.canParse(text))
    throw new UsageError(`--url takes an HTTP port, as in ${DEFAULT_URL}`);
  const url = new URL(text);
  if (url.username || url.password) throw new UsageError('--url takes no login. Use --user and LEVERET_PASSWORD.');
  return url;
}
