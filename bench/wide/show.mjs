// Every feature by every route, beside RabbitMQ, with the weakest first.
import { grouped, printTable, verdict } from '../table.mjs';
import { TIMES } from './play.mjs';
import { ROUTES } from './routes.mjs';

const PEER = 'RabbitMQ';
const TARGET = 3;
/** They run at the usual size only, with RabbitMQ's count. */
const REFERENCES = ['tcp-amqplib', PEER];

function jobOf({ name, workload = name, peer, counts, ...row }, side, asked) {
  const isReference = REFERENCES.includes(side);
  const own = counts[isReference ? PEER : side] ?? counts.usual;
  // A count that suits small messages would be gigabytes of large ones.
  const count = asked === undefined ? own : Math.ceil(asked / Math.max(1, (row.options?.size ?? 0) / 10_000));
  return { ...row, name, side, count, isReference, workload: (side === PEER && peer) || workload };
}

/** A page cannot run amqplib, and a RabbitMQ that is not ours cannot be restarted. */
function isPossible(row, side, isOwnPeer) {
  if (side === 'chromium') return row.needs !== 'amqplib';
  return side !== PEER || row.name !== 'recovery' || isOwnPeer;
}

/** A cell that fails is shown as that, and the run goes on. */
async function measureCell(measure, job) {
  const start = performance.now();
  try {
    const { usual, large } = await measure(job);
    const took = `${((performance.now() - start) / 1000).toFixed(1)} s`;
    const rates = `${grouped(usual)}${large ? `, and ${grouped(large)} at ${TIMES} ×` : ''}`;
    console.error(`${job.name} on ${job.side}: ${rates} (${took})`);
    return { usual, large, count: job.count };
  } catch (error) {
    console.error(`${job.name} on ${job.side} failed: ${error.message}`);
    process.exitCode = 1;
    return { hasFailed: true };
  }
}

/** `withPeer` lends a RabbitMQ's `{ url, isOwn }`, if there is one. It runs only while it is measured. */
export async function showWide(rows, { sides, count, withPeer }) {
  const routes = Object.keys(ROUTES).filter((side) => sides.includes(side));
  const results = rows.map(({ name }) => ({ name, cells: {} }));
  const measureAll = (side, { url, isOwn } = {}) =>
    ROUTES[side](async (measure) => {
      for (const [index, row] of rows.entries()) {
        if (!isPossible(row, side, isOwn)) continue;
        results[index].cells[side] = await measureCell(measure, { ...jobOf(row, side, count), url });
      }
    });
  for (const side of routes)
    await (side === PEER ? withPeer((peer) => peer && measureAll(side, peer)) : measureAll(side));
  printResults(results, routes);
}

function printResults(results, routes) {
  const judged = routes.filter((side) => !REFERENCES.includes(side));
  const ratio = (cells, side) => (cells[side]?.usual ?? Number.NaN) / cells[PEER]?.usual;
  const weakest = ({ cells }) =>
    Math.min(...judged.filter((side) => cells[side]).map((side) => ratio(cells, side) || 0));
  const ranked = results.toSorted((a, b) => weakest(a) - weakest(b));
  const table = (title, sides, show) => {
    const text = (cells, side) =>
      !cells[side] ? '-' : cells[side].hasFailed ? 'failed' : show(cells[side], cells, side);
    const lines = ranked.map(({ name, cells }) => [name, ...sides.map((side) => text(cells, side))]);
    if (sides.length > 0) printTable(title, ['Workload', ...sides], lines);
  };

  if (routes.includes(PEER)) {
    table(
      `Times RabbitMQ's rate, the weakest first. The target is ${TARGET}`,
      routes.filter((side) => side !== PEER),
      (_, cells, side) => verdict(ratio(cells, side), TARGET).replace(' met', ''),
    );
  }
  table(
    'Operations a second at the usual size, and in brackets how many a run has',
    routes,
    ({ usual, count }) => `${grouped(usual)} (${count % 1000 === 0 ? `${count / 1000}k` : count})`,
  );
  table(
    `Growth: an operation's time at ${TIMES} times the size, over its time at the usual size`,
    judged,
    ({ usual, large }) => (usual / large).toFixed(2),
  );
}
