import { availableParallelism, cpus } from 'node:os';

export const grouped = (number) => Math.round(number).toLocaleString('en-US');
export const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

export function verdict(ratio, target) {
  if (Number.isNaN(ratio)) return '-';
  // Rounded down, so that a near miss never reads as the target.
  return `${(Math.floor(ratio * 100) / 100).toFixed(2)} ${ratio >= target ? 'met' : 'missed'}`;
}

export const underOrNot = (time, limit) => `${time.toFixed(2)} ${time < limit ? 'met' : 'missed'}`;

let printed = [];

/** Prints a paragraph. */
export function print(text) {
  console.log(`${text}\n`);
  printed.push(text);
}

/** Resolves to what `show` prints. */
export async function printedBy(show) {
  printed = [];
  await show();
  return printed.join('\n\n');
}

/** Prints the machine, and a Markdown table that lines up in a terminal too. */
export function printTable(title, header, rows) {
  const widths = header.map((_, column) => Math.max(4, ...[header, ...rows].map((row) => row[column].length)));
  const pad = (text, column) => (column === 0 ? text.padEnd(widths[column]) : text.padStart(widths[column]));
  const rule = widths.map((width, column) => '-'.repeat(width - 1) + (column === 0 ? '-' : ':'));
  print(`${title}. ${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, Node ${process.version}.`);
  print([header, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n'));
}
