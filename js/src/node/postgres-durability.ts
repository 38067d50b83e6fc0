// Whether a server's settings let a commit stand for a confirm.
import type { Session } from './postgres-session';

const STANDBYS = "current_setting('synchronous_standby_names')";

/** Columns for a statement to return, which `requireDurable` takes. */
export const DURABILITY = `${STANDBYS} AS standbys, current_setting('fsync') AS fsync,
  current_setting('max_wal_senders') AS senders`;

const NAME = /"(?:[^"]|"")*"|[^\s,]+/g;

/** Standbys are matched without regard to case, even in quotes. */
const plain = (name: string): string => name.replace(/^"(.*)"$/s, (_, it) => it.replaceAll('""', '"')).toLowerCase();

/** A list with no number before it waits for one standby. */
function parseStandbys(setting: string): { count: number; names: string[] } {
  const [, count = '1', list = setting] = /^\s*(?:(?:first|any)\s+)?(\d+)\s*\((.*)\)\s*$/is.exec(setting) ?? [];
  return { count: Number(count), names: list.match(NAME) ?? [] };
}

function unsafe(problem: string): Error {
  return Object.assign(new Error(`PostgreSQL could lose a confirmed message: ${problem}`), { code: 'LEVERET_UNSAFE' });
}

/** Throws unless a commit waits for the local disk and for every standby that is named. */
export function requireDurable({ standbys, fsync, senders }: Record<string, string>): void {
  if (fsync !== 'on') throw unsafe('its fsync is off. Turn it on.');
  const { count, names } = parseStandbys(standbys);
  if (names.length === 0) return;
  const setting = `synchronous_standby_names is '${standbys}'`;
  if (senders === '0') throw unsafe(`${setting}, but with max_wal_senders at 0 it waits for none.`);
  if (names.map(plain).includes('*')) {
    throw unsafe(`${setting}, which does not say which standbys have a commit. Name each, as in 'FIRST 2 (a, b)'.`);
  }
  if (count < names.length) {
    const all = `FIRST ${names.length} (${names.join(', ')})`;
    throw unsafe(`${setting}, which waits for only ${count} of the ${names.length}. Set it to '${all}'.`);
  }
}

/** As `requireDurable`. Besides, PostgreSQL counts connections, so two with one name could stand in for another. */
export async function requireDurableServer(session: Session): Promise<void> {
  const [settings] = await session.query(`SELECT ${DURABILITY}`);
  requireDurable(settings);
  const names = parseStandbys(settings.standbys).names.map(plain);
  if (names.length === 0) return;
  const repeated = await session.query(
    'SELECT lower(application_name) AS name FROM pg_stat_replication GROUP BY 1 HAVING count(*) > 1',
  );
  const twin = repeated.find(({ name }) => names.includes(name));
  if (twin) throw unsafe(`several standbys are called '${twin.name}'. Give each its own application_name.`);
}
