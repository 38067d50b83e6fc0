// Throw-away PostgreSQL servers on loopback, from the programs that are installed.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';

/** Where Debian keeps each version's programs, off the PATH. */
const DEBIAN = '/usr/lib/postgresql';

function folderOf(name) {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  const folders = [...process.env.PATH.split(delimiter), ...versions.map((version) => join(DEBIAN, version, 'bin'))];
  return folders.find((folder) => ['initdb', name].every((file) => existsSync(join(folder, file))));
}

export const hasPostgres = () => folderOf('postgres') !== undefined;

function program(name) {
  const folder = folderOf(name);
  if (!folder) throw new Error(`PostgreSQL's '${name}' was not found. Install PostgreSQL, or put it on the PATH.`);
  return join(folder, name);
}

/** PostgreSQL refuses to run as root. */
function account() {
  if (process.getuid?.() !== 0) return {};
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  return { uid: id('-u'), gid: id('-g') };
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return port;
}

class Postgres {
  folder = mkdtempSync(join(tmpdir(), 'leveret-postgres-'));
  #options = { ...account(), cwd: this.folder };
  #process;
  #databases = 0;
  #stopAtExit = () => {
    this.#process?.kill('SIGQUIT');
    this.#removeData();
  };
  #removeData = () => rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });

  constructor() {
    if (this.#options.uid !== undefined) chownSync(this.folder, this.#options.uid, this.#options.gid);
    process.on('exit', this.#stopAtExit);
  }

  /** Any password is accepted. */
  get url() {
    return this.urlOf('postgres');
  }

  urlOf(database) {
    return `postgres://postgres@127.0.0.1:${this.port}/${database}`;
  }

  /** Runs `maker` to fill the data folder, and starts the server. */
  async create([maker, ...args], settings) {
    try {
      await promisify(execFile)(program(maker), ['-D', this.folder, '--no-sync', ...args], this.#options);
      const all = { listen_addresses: '127.0.0.1', unix_socket_directories: '', lc_messages: 'C', ...settings };
      const lines = Object.entries(all).map(([name, value]) => `${name} = '${value}'\n`);
      appendFileSync(join(this.folder, 'postgresql.conf'), lines.join(''));
      this.port = await freePort();
      await this.start();
      return this;
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Starts it again after `halt`, on the same port. */
  async start() {
    const args = ['-D', this.folder, '-p', String(this.port)];
    this.#process = spawn(program('postgres'), args, { ...this.#options, stdio: ['ignore', 'ignore', 'pipe'] });
    await new Promise((resolve, reject) => {
      let log = '';
      const hear = (text) => {
        log += text;
        if (!/ready to accept (read.only )?connections/.test(log)) return;
        this.#process.stderr.off('data', hear).resume();
        resolve();
      };
      this.#process.stderr.on('data', hear);
      this.#process.on('error', reject).on('close', () => reject(new Error(`PostgreSQL did not start:\n${log}`)));
    });
  }

  /** Ends it as a crash would, with no checkpoint and no wait for standbys. The data stays. */
  async halt() {
    const running = this.#process;
    this.#process = undefined;
    if (running?.kill('SIGQUIT')) await once(running, 'exit');
  }

  /** Ends it and deletes its data. It can be passed on alone. */
  stop = async () => {
    await this.halt();
    process.off('exit', this.#stopAtExit);
    this.#removeData();
  };

  /** Runs one statement on a connection of its own, and resolves to the rows. */
  async query(text, values) {
    const client = new pg.Client(this.url);
    client.on('error', () => {});
    await client.connect();
    try {
      return (await client.query(text, values)).rows;
    } finally {
      await client.end();
    }
  }

  /** Resolves to the URL of a new, empty database. */
  async createDatabase() {
    const name = `test_${++this.#databases}`;
    await this.query(`CREATE DATABASE ${name}`);
    return this.urlOf(name);
  }

  /** Starts a streaming standby of this server. `name` is what `synchronous_standby_names` calls it. */
  startStandby(name) {
    const source = `host=127.0.0.1 port=${this.port} user=postgres application_name=${name}`;
    const copy = ['pg_basebackup', '-d', source, '--write-recovery-conf', '--checkpoint=fast', '--no-manifest'];
    return new Postgres().create(copy, { wal_retrieve_retry_interval: '100ms' });
  }
}

/** Starts a server on a free port, with `settings` for postgresql.conf. Resolves to `{ url, stop }` and the rest above. */
export function startPostgres(settings = {}) {
  return new Postgres().create(['initdb', '-U', 'postgres', '--auth=trust', '--no-locale', '-E', 'UTF8'], settings);
}
