// What it costs to load the package and open brokers.
import { fileURLToPath } from 'node:url';
import { runNode } from '../../tests/support/program.mjs';
import { profilerFlags } from '../cell.mjs';
import { printTable, underOrNot } from '../table.mjs';
import { median } from '../wide/play.mjs';

const PROGRAM = fileURLToPath(new URL('first-broker.cjs', import.meta.url));
const PROCESSES = 9;
const TARGET_MS = { first: 30, further: 1 };

export function showStart(engines) {
  const lines = engines.flatMap((side) =>
    ['import', 'require'].map((name) => {
      const args = [...profilerFlags({ name, side }), PROGRAM, name, side];
      const runs = Array.from({ length: PROCESSES }, () => JSON.parse(runNode(args)));
      const typical = (part) => median(runs.map((run) => run[part]));
      const verdicts = Object.entries(TARGET_MS).map(([part, target]) => underOrNot(typical(part), target));
      return [name, side, typical('loaded').toFixed(2), ...verdicts];
    }),
  );
  const targets = [`With a first broker, under ${TARGET_MS.first}`, `Each further one, under ${TARGET_MS.further}`];
  printTable(
    `Milliseconds to start, the median of ${PROCESSES} processes`,
    ['By', 'Engine', 'Loading', ...targets],
    lines,
  );
}
