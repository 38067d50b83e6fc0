// npm run bench -- [all] [PART…] [ROW…] [OPTION…]
// docs/benchmarks.md describes the parts, the method and the options.
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { profiling } from './cell.mjs';
import { chooseDisk } from './disk.mjs';
import { writeBlock } from './document.mjs';
import { PARTS } from './parts.mjs';
import { peerLender } from './rabbitmq.mjs';
import { ENGINES, SIDES } from './sides.mjs';
import { printedBy } from './table.mjs';
import { ROUTES } from './wide/routes.mjs';

const ALL_SIDES = [...new Set([...Object.keys(SIDES), ...Object.keys(ROUTES)])];
/** These change what is measured, so their tables do not belong in the docs. */
const NOT_FOR_DOCS = ['only', 'count', 'profile'];

function checked(kind, asked, known) {
  const unknown = asked.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`There is no ${kind} '${unknown}'. Choose from ${known.join(', ')}.`);
  return asked;
}

function positive(option, text) {
  if (text === undefined) return undefined;
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes a whole number above 0; got '${text}'`);
  return Number(text);
}

function minutesOf(text) {
  if (text === undefined) return undefined;
  if (!/^\d*\.?\d+$/.test(text) || Number(text) === 0)
    throw new Error(`--minutes takes a number above 0; got '${text}'`);
  return Number(text);
}

/** The parts that were named, each with its rows that were. Naming a row is enough, and naming none means all. */
function choose(names) {
  const named = (rows = []) => rows.filter((row) => names.includes(row.name));
  const isAsked = (name) => names.includes(name) || (names.includes('all') && name !== 'soak');
  return Object.entries(PARTS).flatMap(([name, part]) => {
    const rows = named(part.rows);
    if (rows.length > 0) return { ...part, name, rows, isPartial: rows.length < part.rows.length };
    return isAsked(name) ? { ...part, name } : [];
  });
}

async function main() {
  const text = { type: 'string' };
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      only: text,
      url: text,
      port: { ...text, default: '5792' },
      count: text,
      dir: text,
      minutes: text,
      rate: text,
      profile: text,
      write: { type: 'boolean' },
    },
  });
  const rowNames = Object.values(PARTS).flatMap(({ rows = [] }) => rows.map((row) => row.name));
  checked('workload', positionals, ['all', ...Object.keys(PARTS), ...rowNames]);
  const parts = choose(positionals.length > 0 ? positionals : ['throughput']);
  const sides = checked('side', values.only?.split(',') ?? ALL_SIDES, ALL_SIDES);
  const settings = {
    sides,
    engines: ENGINES.filter((engine) => sides.includes(engine)),
    count: positive('count', values.count),
    flow: { minutes: minutesOf(values.minutes), rate: positive('rate', values.rate) },
    withPeer: peerLender(values.url, positive('port', values.port)),
  };
  if (values.write && (parts.some((part) => part.isPartial) || NOT_FOR_DOCS.some((option) => option in values))) {
    throw new Error(`--write replaces whole tables, so it takes no row names and no --${NOT_FOR_DOCS.join(', --')}`);
  }

  profiling.folder = values.profile && resolve(values.profile);
  if (parts.some(({ usesDisk, rows }) => usesDisk?.(rows))) chooseDisk(values.dir);
  for (const { name, rows, show } of parts) {
    const printed = await printedBy(() => show({ ...settings, rows }));
    if (values.write) writeBlock(name, printed);
  }
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
