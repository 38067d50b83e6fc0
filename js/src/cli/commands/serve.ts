import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { TlsOptions } from 'node:tls';
import { Broker } from '../../broker/broker';
import type { Listener, ListenOptions } from '../../broker/listener';
import { requireLocation } from '../../broker/locations';
import { type BrokerOptions, checkOptions } from '../../broker/options';
import type { Hint } from '../../host/reports';
import { parseObject, readDefinitions } from '../../server/definitions-file';
import { asUsage, type Call, type Command, EXIT, type Option, UsageError } from '../command';
import { describeSkipped } from '../findings';
import { toLocation } from '../location';
import { openOrTakeOver } from '../takeover';
import { fileOf, integerOf, loginOf, PASSWORD_FILE, tlsFilesOf } from '../values';

/** Each is the option of `Broker.open` with the same words. */
const LIMITS: Record<string, Option> = {
  'memory-limit': { value: 'BYTES', summary: 'Block publishers while messages take more memory' },
  'max-message-size': { value: 'BYTES', summary: 'The largest body (16 MiB)' },
  'max-table-nesting': { value: 'N', summary: 'How deep headers and arguments may nest (64)' },
  'frame-max': { value: 'BYTES', summary: 'The largest frame (131072)' },
  'channel-max': { value: 'N', summary: 'The most channels on a connection (2047)' },
  'max-connections': { value: 'N', summary: 'The most connections (10000)' },
  'handshake-timeout': { value: 'MS', summary: 'How long a client may take to log in (10000)' },
  'consumer-timeout': { value: 'MS', summary: 'How long a consumer may hold a message (no limit)' },
  heartbeat: { value: 'SECONDS', summary: 'The heartbeat that clients are offered (60)' },
};
const SIGNALS = ['SIGTERM', 'SIGINT'];

export const serve: Command = {
  name: 'serve',
  operands: [],
  summary: 'Run a broker for any AMQP 0-9-1 client',
  details: [
    'It prints its URLs when it is ready, and closes cleanly on SIGTERM or SIGINT.',
    'If the storage fails, it exits with 3 and the cause. Port 0 picks a free one.',
    'If another broker has its postgres:// location, it waits and takes over.',
  ],
  options: {
    data: { value: 'LOCATION', summary: 'Where messages are kept (file:./leveret-data)' },
    host: { value: 'ADDRESS', summary: 'Where to listen (127.0.0.1). Any but loopback needs a user of your own' },
    port: { value: 'PORT', summary: 'For AMQP (5672, or 5671 with TLS)' },
    'http-port': { value: 'PORT', summary: 'For the dashboard, the HTTP API and WebSocket (15672, or 15671 with TLS)' },
    'no-http': { summary: 'Open no HTTP port' },
    origin: { value: 'ORIGIN', multiple: true, summary: 'Let pages of this origin use the HTTP port. Repeatable' },
    'tls-cert': { value: 'FILE', summary: 'A PEM certificate chain, for both ports' },
    'tls-key': { value: 'FILE', summary: 'Its PEM private key' },
    'tls-ca': { value: 'FILE', summary: 'Require client certificates that this authority signed' },
    user: { value: 'NAME', summary: 'Create this administrator, or set their password' },
    ...PASSWORD_FILE,
    definitions: { value: 'FILE', summary: "Import RabbitMQ's definitions.json before listening" },
    guest: { summary: 'Keep the built-in guest, which otherwise ends once there is a user of your own' },
    'no-guest': { summary: 'Refuse guest, even from this machine' },
    trace: { summary: "Keep the latest steps of messages' lives, for the dashboard" },
    engine: { value: 'NAME', summary: 'native or wasm' },
    ...LIMITS,
  },

  async run({ options, terminal }) {
    const location = toLocation((options.data as string | undefined) ?? 'file:./leveret-data');
    asUsage(() => requireLocation(location));
    const [port, httpPort] = ['port', 'http-port'].map((name) => integerOf(options, name, 65535));
    const shared = { host: options.host as string | undefined, tls: tlsOf(options) };
    const origins = options.origin as string[] | undefined;
    const login = loginOf(options);
    const file = fileOf(options, 'definitions');
    const definitions = file && (await checkSyntax(readDefinitions(file)));

    const brokerOptions = { ...brokerOptionsOf(options), onProgress: terminal.progress('Opening') };
    const opening = openOrTakeOver(location, brokerOptions, { terminal, signals: SIGNALS });
    const broker = await terminal.during('Opening', opening).catch((error) => {
      throw error.code === 'LEVERET_BAD_OPTION' ? new UsageError(error.message) : error;
    });
    broker.on('hint', (hint) => terminal.note(describeHint(hint)));
    let stop = (): void => {};
    const ended = new Promise<Error | undefined>((resolve) => {
      stop = () => resolve(undefined);
      broker.on('error', resolve);
    });
    for (const signal of SIGNALS) process.on(signal, stop);
    try {
      if (login) await broker.setUser(login.user, login.password, { tags: ['administrator'] });
      const imported = definitions
        ? await terminal.during('Importing', broker.importDefinitions(definitions))
        : undefined;
      for (const line of describeSkipped(imported?.skipped ?? [])) terminal.note(line);
      const { copies } = await broker.stats();
      const amqp = await listen(broker, { ...shared, port }, '--port');
      const http = options['no-http']
        ? undefined
        : await listen(broker, { ...shared, port: httpPort, protocol: 'http', origins }, '--http-port');
      const urls = { amqp: amqp.url, http: http?.url.replace(/^ws/, 'http'), ws: http?.url };
      const ports = { port: amqp.port, httpPort: http?.port };
      terminal.result({ ...urls, ...ports, engine: broker.engine, pid: process.pid, copies }, [
        `Leveret is ready at ${urls.amqp}`,
        ...(http
          ? [
              `The dashboard is at ${urls.http}/`,
              `The HTTP API is at ${urls.http}/api, and AMQP over WebSocket at ${urls.ws}`,
            ]
          : []),
        ...(copies ? [`A confirm waits for ${copies} ${copies === 1 ? 'copy' : 'copies'} of its message`] : []),
      ]);
      const failure = await ended;
      if (failure) throw failure;
      return EXIT.ok;
    } finally {
      // A second signal ends the process at once.
      for (const signal of SIGNALS) process.off(signal, stop);
      await broker.close();
    }
  },
};

function describeHint({ text, vhost, connection }: Hint): string {
  return `Hint: ${text} (vhost '${vhost}'${connection === undefined ? '' : `, connection '${connection}'`})`;
}

function brokerOptionsOf(options: Call['options']): BrokerOptions {
  if (options.guest && options['no-guest']) throw new UsageError('--guest cannot go with --no-guest');
  const guest = options['no-guest'] ? false : options.guest;
  const camelCase = (name: string) => name.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
  const limits = Object.fromEntries(Object.keys(LIMITS).map((name) => [camelCase(name), integerOf(options, name)]));
  const chosen = { ...limits, engine: options.engine, guest, trace: options.trace } as BrokerOptions;
  asUsage(() => checkOptions(chosen));
  return chosen;
}

function tlsOf(options: Call['options']): TlsOptions | undefined {
  const { cert, key, ca } = tlsFilesOf(options);
  if (!cert && !key && !ca) return undefined;
  if (!cert || !key) throw new UsageError('TLS needs both --tls-cert and --tls-key');
  // Node takes these without a word, and then fails each handshake.
  if (ca && !/-BEGIN (TRUSTED )?CERTIFICATE-/.test(ca.toString())) {
    throw new UsageError('The file of --tls-ca holds no PEM certificate');
  }
  if (isMismatch(cert, key)) throw new UsageError('The key of --tls-key is not that of the certificate of --tls-cert');
  return { cert, key, ...(ca && { ca, requestCert: true, rejectUnauthorized: true }) };
}

/** What cannot be read at all is left to `listen`, which says why. */
function isMismatch(cert: Buffer, key: Buffer): boolean {
  try {
    return !new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

async function listen(broker: Broker, options: ListenOptions, flag: string): Promise<Listener> {
  try {
    return await broker.listen(options);
  } catch (thrown) {
    const { code, address, port, message } = thrown as Error & { code?: string; address?: string; port?: number };
    const explain = (text: string) => Object.assign(new Error(text), { code });
    if (code === 'EADDRINUSE') {
      throw explain(`Port ${port} on ${address} is in use. Stop what listens there, or choose another with ${flag}.`);
    }
    if (code?.startsWith('ERR_OSSL')) throw explain(`The TLS certificate or key cannot be used: ${message}`);
    throw thrown instanceof TypeError ? new UsageError(message) : thrown;
  }
}

/** Refuses a file that is no JSON object before the store is opened, since a spare server may wait long for that. */
async function checkSyntax(json: string): Promise<string> {
  if (parseObject(json)) return json;
  // The engine words the error, with the line of the fault.
  const scratch = await Broker.open('memory:');
  await scratch.importDefinitions(json).finally(() => scratch.close());
  return json;
}
