// Leveret's rates beside its peers'.
import { join } from 'node:path';
import { hasPostgres, startPostgres } from '../tests/support/postgres.mjs';
import { inOwnProcess } from './cell.mjs';
import { withFolder } from './disk.mjs';
import { ENGINES, PEERS, SIDES } from './sides.mjs';
import { grouped, printTable, verdict } from './table.mjs';
import { startWire } from './wire-process.mjs';

/** Messages a second: the median of three runs after a warm-up, each on a new connection. */
export async function measure({ side, workload, options, url, folder, database }) {
  const rates = [];
  for (const count of [Math.ceil(options.count / 4), options.count, options.count, options.count]) {
    const location = database && `${database}?broker=run-${rates.length}`;
    const broker = await SIDES[side]({ url, location, folder: folder && join(folder, `run-${rates.length}`) });
    rates.push(await (workload === 'wire' ? overWire : throughApi)(broker, { ...options, count }, workload));
    await broker.close();
  }
  return rates.slice(1).sort((a, b) => a - b)[1];
}

async function throughApi(broker, options, workload) {
  const { [workload]: play } = await import('./workloads.mjs');
  const connection = await broker.connect();
  const { seconds } = await play(connection, options);
  await connection.close();
  return options.count / seconds;
}

async function overWire(broker, options) {
  const { port } = await broker.listen({ port: 0 });
  return Number((await startWire(port, options)).stdout);
}

/** The sides that a row is measured on, each with its count. */
export function countsOf(row) {
  return { ...Object.fromEntries([...ENGINES, row.peer].map((side) => [side, row.count])), ...row.also };
}

export async function compare(rows, { sides, url, count }) {
  const lines = [];
  for (const row of rows) {
    const { name, workload = name } = row;
    if (row.onPostgres && !hasPostgres()) {
      console.error(`${name} is left out: PostgreSQL is not installed.`);
      continue;
    }
    const rates = {};
    for (const [side, ownCount] of Object.entries(countsOf(row)).filter(([side]) => sides.includes(side))) {
      const options = { ...row.options, count: count ?? ownCount };
      const postgres = row.onPostgres && ENGINES.includes(side) ? await startPostgres() : undefined;
      const job = { name, side, workload, options, url, database: postgres?.url };
      const play = (folder) => inOwnProcess(import.meta.url, { ...job, folder });
      rates[side] = await (row.onDisk ? withFolder(play) : play()).finally(postgres?.stop);
      console.error(`${name} on ${side}: ${grouped(rates[side])}`);
    }
    const figures = [...ENGINES, ...PEERS].map((side) => (rates[side] ? grouped(rates[side]) : '-'));
    const verdicts = ENGINES.map((engine) => verdict(rates[engine] / rates[row.peer], row.times));
    lines.push([name, ...figures, `${row.times} × ${row.peer}`, ...verdicts]);
  }
  const header = ['Workload', ...ENGINES, ...PEERS, 'Target', ...ENGINES.map((engine) => `${engine} ratio`)];
  printTable('Messages a second', header, lines);
}
