import { availableParallelism, cpus } from 'node:os';

export const grouped = (number) => Math.round(number).toLocaleString('en-US');
export const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

/** Prints the machine, and a Markdown table that lines up in a terminal too. */
export function printTable(title, header, rows) {
  const widths = header.map((_, column) => Math.max(4, ...[header, ...rows].map((row) => row[column].length)));
  const pad = (text, column) => (column === 0 ? text.padEnd(widths[column]) : text.padStart(widths[column]));
  const rule = widths.map((width, column) => '-'.repeat(width - 1) + (column === 0 ? '-' : ':'));
  console.log(`${title}. ${availableParallelism()} cores of ${cpus()[0]?.model.trim()}, Node ${process.version}.\n`);
  for (const row of [header, rule, ...rows]) console.log(`| ${row.map(pad).join(' | ')} |`);
}
