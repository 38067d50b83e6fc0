// The journal's SQL. In the prepared statements $1 is the broker's id, and $2 its epoch where that is checked.
import { DURABILITY } from './postgres-durability';

/** The most bytes in a row. It fills a page, and so is neither compressed nor moved to a TOAST table. */
const ROW = 8064;

export const FIND_TABLES = "SELECT to_regclass('leveret_brokers') AS tables, pg_is_in_recovery() AS standby";

/** One transaction. The lock is for brokers that start together. */
export const CREATE_TABLES = `SELECT pg_advisory_xact_lock(hashtext('leveret_brokers'));
  CREATE TABLE IF NOT EXISTS leveret_brokers (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    epoch bigint NOT NULL DEFAULT 0);
  CREATE TABLE IF NOT EXISTS leveret_journal (
    broker integer NOT NULL,
    segment bigint NOT NULL,
    start bigint NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (broker, segment, start));
  ALTER TABLE leveret_journal ALTER bytes SET STORAGE PLAIN`;

export const FIND_BROKER = 'SELECT id, epoch FROM leveret_brokers WHERE name = $1';
export const ADD_BROKER = 'INSERT INTO leveret_brokers (name) VALUES ($1) ON CONFLICT DO NOTHING';
export const NEXT_EPOCH = 'UPDATE leveret_brokers SET epoch = epoch + 1 WHERE id = $1 RETURNING epoch';

/** The table is a part of the lock's key, which keeps schemas apart. */
const TABLE = "'leveret_brokers'::regclass::oid";
/** It takes no lock on a backend other than $2, where nobody could free it. */
export const LOCK = `SELECT pg_backend_pid() AS backend,
  CASE WHEN pg_backend_pid() = $2 THEN pg_try_advisory_lock(${TABLE}::integer, $1) END AS locked`;
export const UNLOCK = `SELECT pg_advisory_unlock(${TABLE}::integer, $1)`;

const HOLDER = `SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND classid = ${TABLE} AND objid = $1::integer::oid AND objsubid = 2`;

export const FIND_OWNER = `SELECT pid, application_name FROM pg_stat_activity WHERE pid IN (${HOLDER})`;

export const STILL_OWNER = {
  name: 'leveret_still_owner',
  text: `SELECT ${DURABILITY} FROM leveret_brokers WHERE id = $1::integer AND epoch = $2 AND $3 IN (${HOLDER})`,
};

export const SETTINGS = { name: 'leveret_settings', text: `SELECT ${DURABILITY}` };

const lastRow = (condition: string): string => `SELECT segment, start + length(bytes) AS size FROM leveret_journal
  WHERE broker = $1 AND ${condition} ORDER BY segment DESC, start DESC LIMIT 1`;

/** It steps from one segment's last row to that of the one before, and reads no other row. */
export const SEGMENTS = `WITH RECURSIVE ends AS (
    (${lastRow('true')})
    UNION ALL
    SELECT earlier.* FROM ends, LATERAL (${lastRow('segment < ends.segment')}) AS earlier)
  SELECT segment, size FROM ends ORDER BY segment`;

/** A change that happens, and returns a row, only in the broker's epoch. The row lock makes the next epoch wait for it. */
function fenced(name: string, changes: string): { name: string; text: string } {
  const owner = 'SELECT id FROM leveret_brokers WHERE id = $1 AND epoch = $2 FOR SHARE';
  return { name: `leveret_${name}`, text: `WITH owner AS (${owner}), ${changes} SELECT ${DURABILITY} FROM owner` };
}

const IN_SEGMENT = 'broker = (SELECT id FROM owner) AND segment = $3';

export const WRITE = fenced(
  'write',
  `added AS (INSERT INTO leveret_journal
    SELECT id, $3, $4::bigint + skip, substring($5::bytea FROM skip + 1 FOR ${ROW})
    FROM owner, generate_series(0, length($5::bytea) - 1, ${ROW}) AS skip)`,
);

export const TRUNCATE = fenced(
  'truncate',
  `dropped AS (DELETE FROM leveret_journal WHERE ${IN_SEGMENT} AND start >= $4),
  cut AS (UPDATE leveret_journal SET bytes = substring(bytes FOR ($4 - start)::integer)
    WHERE ${IN_SEGMENT} AND start < $4 AND start + length(bytes) > $4)`,
);

/** It changes nothing, but its commit waits for the standbys to have all that came before. */
export const BARRIER = {
  name: 'leveret_barrier',
  text: `UPDATE leveret_brokers SET epoch = epoch WHERE id = $1 AND epoch = $2 RETURNING ${DURABILITY}`,
};

/** From $3 up to $4. In hex, since `pg` takes every result for text. */
export const READ = {
  name: 'leveret_read',
  text: `SELECT encode(substring(bytes FROM greatest($3::bigint - start, 0)::integer + 1
      FOR ($4::bigint - greatest(start, $3))::integer), 'hex') AS hex
    FROM leveret_journal WHERE broker = $1 AND segment = $2 AND start > $3::bigint - ${ROW} AND start < $4::bigint
    ORDER BY start`,
};

export const VACUUM = 'VACUUM (SKIP_LOCKED) leveret_journal';
