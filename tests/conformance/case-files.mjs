// Reads and writes the files that hold the cases.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const CASES_FOLDER = fileURLToPath(new URL('cases', import.meta.url));

export function readCaseFiles(folder = CASES_FOLDER) {
  return readdirSync(folder)
    .filter((name) => name.endsWith('.json'))
    .sort()
    .map((name) => join(folder, name))
    .map((path) => ({ path, data: JSON.parse(readFileSync(path, 'utf8')) }));
}

export const readCases = (folder) => readCaseFiles(folder).flatMap((file) => file.data.cases);

/** The text of a case file, one step per line. */
export function formatFile({ cases, ...head }) {
  const fields = (o, pad) =>
    Object.entries(o)
      .map(([k, v]) => `${pad}${JSON.stringify(k)}: ${JSON.stringify(v)},\n`)
      .join('');
  const formatCase = ({ steps, ...rest }) =>
    `    {\n${fields(rest, '      ')}      "steps": [\n${steps.map((s) => `        ${JSON.stringify(s)}`).join(',\n')}\n      ]\n    }`;
  return `{\n${fields(head, '  ')}  "cases": [\n${cases.map(formatCase).join(',\n')}\n  ]\n}\n`;
}
