// One connection to PostgreSQL, set up so that no default of the database's can weaken a commit.
import { hostname } from 'node:os';
import type { Client } from 'pg';
import type { PostgresAddress } from './postgres-url';

/** A server is given those that its version has. */
const SETTINGS = {
  // A commit waits for the local disk, and for the disks of the synchronous standbys.
  synchronous_commit: 'on',
  // A warning is the only sign that this wait was cut short.
  client_min_messages: 'warning',
  default_transaction_isolation: 'read committed',
  statement_timeout: '0',
  lock_timeout: '0',
  transaction_timeout: '0',
  idle_session_timeout: '0',
  idle_in_transaction_session_timeout: '0',
  // The server frees the lock of a machine that has vanished after about 15 seconds.
  tcp_keepalives_idle: '5',
  tcp_keepalives_interval: '2',
  tcp_keepalives_count: '5',
  tcp_user_timeout: '15000',
  // Statements are planned once, perhaps while the journal is empty, and must use its index later.
  plan_cache_mode: 'force_generic_plan',
  enable_seqscan: 'off',
  jit: 'off',
};

const CONFIGURE = `SELECT set_config(name, value, false) FROM json_each_text($1) AS wanted (name, value)
  WHERE current_setting(name, true) IS NOT NULL`;

/** Text, or a statement that is prepared on first use. */
export type Statement = string | { name: string; text: string };

/** Values come as PostgreSQL's text, whatever parsers the program has given to `pg`. */
export type Row = Record<string, string>;

function loadPg(): typeof import('pg') {
  try {
    return require('pg');
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw cause;
    throw new Error("A postgres:// location needs the package 'pg'. Install it with 'npm install pg'.", { cause });
  }
}

export class Session {
  /** How many commits have returned without waiting for the standbys. */
  cancelledWaits = 0;
  private last: Promise<unknown> = Promise.resolve();
  private failure: Error | undefined;

  private constructor(private readonly client: Client) {}

  /** `onLost` hears of a connection that breaks, even while no statement runs. */
  static async open(address: PostgresAddress, onLost: (error: Error) => void): Promise<Session> {
    const client = new (loadPg().Client)({
      connectionString: address.connectionString,
      connectionTimeoutMillis: address.connectTimeout,
      application_name: `leveret process ${process.pid} on ${hostname()}`,
      keepAlive: true,
      keepAliveInitialDelayMillis: 5000,
      types: { getTypeParser: () => String },
    });
    const session = new Session(client);
    client.on('error', onLost);
    client.on('notice', ({ routine, message = '' }) => {
      if (routine === 'SyncRepWaitForLSN' || message.includes('synchronous replication')) session.cancelledWaits++;
    });
    try {
      await client.connect();
      await session.query(CONFIGURE, [JSON.stringify(SETTINGS)]);
      return session;
    } catch (thrown) {
      const { message, code } = thrown as NodeJS.ErrnoException;
      const error = new Error(`Could not connect to ${address.name}: ${message || code}`, { cause: thrown });
      session.cut(error);
      throw error;
    }
  }

  /** Runs `work` after all that was given before it. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result> {
    const result = this.last.then(work);
    this.last = result.catch(() => {});
    return result;
  }

  /** One at a time: see `inTurn`. */
  async query(statement: Statement, values?: unknown[]): Promise<Row[]> {
    try {
      const config = typeof statement === 'string' ? { text: statement } : statement;
      return (await this.client.query({ ...config, values })).rows;
    } catch (error) {
      throw this.failure ?? error;
    }
  }

  /** Drops the connection without a word. Statements that run or follow reject with `error`. */
  cut(error: Error): void {
    this.failure ??= error;
    this.client.connection.stream.destroy();
  }

  /** Resolves when the server has ended the session, and so has freed its locks. */
  end(): Promise<void> {
    return this.client.end();
  }
}
