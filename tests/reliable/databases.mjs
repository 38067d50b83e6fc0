// SQLite and PostgreSQL behind one shape, for tests that run on both.
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { postgresInbox, postgresOutbox, sqliteInbox, sqliteOutbox } from 'leveret/reliable';
import { isOnPath } from '../support/outside.mjs';

const require = createRequire(import.meta.url);

function works(attempt) {
  try {
    return attempt() !== false;
  } catch {
    return false;
  }
}

/** It is installed without its addon, until `npm rebuild better-sqlite3`. */
export const hasBetterSqlite = () => works(() => new (require('better-sqlite3'))(':memory:').close());
export const BETTER_SQLITE = "better-sqlite3's addon (npm rebuild better-sqlite3)";
export const hasNodeSqlite = () => works(() => require('node:sqlite'));
export const hasPostgres = () => isOnPath('initdb') || works(() => readdirSync('/usr/lib/postgresql'));

/** Resolves to whether it committed. */
async function transaction(exec, handle, work) {
  await exec('BEGIN');
  const commits = (await work(handle)) !== 'rollback';
  await exec(commits ? 'COMMIT' : 'ROLLBACK');
  return commits;
}

function sqlite(db, journal = 'WAL') {
  db.exec(`PRAGMA busy_timeout = 5000; PRAGMA journal_mode = ${journal}`);
  return {
    handle: db,
    outbox: async (options) => sqliteOutbox(db, options),
    inbox: async (name, options) => sqliteInbox(db, name, options),
    rows: async (sql) => db.prepare(sql).all(),
    /** Runs a statement on a transaction, then `next`. It is synchronous if the database is. */
    exec(sql, on = db, next = () => {}) {
      on.exec(sql);
      next();
    },
    transaction: (work) => transaction((sql) => db.exec(sql.replace('BEGIN', 'BEGIN IMMEDIATE')), db, work),
    close: () => db.close(),
  };
}

function postgres(pool) {
  return {
    handle: pool,
    outbox: (options) => postgresOutbox(pool, options),
    inbox: (name, options) => postgresInbox(pool, name, options),
    rows: async (sql) => (await pool.query(sql)).rows,
    exec: (sql, on = pool, next = () => {}) => on.query(sql).then(next),
    async transaction(work) {
      const client = await pool.connect();
      return transaction((sql) => client.query(sql), client, work).finally(() => client.release());
    },
    close: () => pool.end(),
  };
}

/** Each takes a file's path or a URL. */
export const DRIVERS = {
  'better-sqlite3': (path, journal) => sqlite(new (require('better-sqlite3'))(path), journal),
  'node:sqlite': (path, journal) => sqlite(new (require('node:sqlite').DatabaseSync)(path), journal),
  pg: (connectionString) => postgres(new (require('pg').Pool)({ connectionString }).on('error', () => {})),
};
