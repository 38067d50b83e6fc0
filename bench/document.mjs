// Puts results into docs/benchmarks.md, and draws the chart from what that page then says.
import { readFileSync, writeFileSync } from 'node:fs';
import { drawChart } from './chart.mjs';

const PAGE = new URL('../docs/benchmarks.md', import.meta.url);
const CHART = new URL('../docs/ratios.svg', import.meta.url);

/** Rows of the `throughput` block. */
const HEADLINES = {
  work: 'Publish, deliver, ack',
  topic: '1,000 topic bindings',
  durable: 'Synced, with confirms',
  serial: 'Synced, one at a time',
  '64kB': '64 kB bodies',
  wire: 'TCP server, raw frames',
};

/** The page before a block's content, the content, and the rest. */
function around(page, name) {
  const [opening, closing] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [start, end] = [page.indexOf(opening), page.indexOf(closing)];
  if (start < 0 || end < start) throw new Error(`docs/benchmarks.md has no block between ${opening} and ${closing}`);
  return [page.slice(0, start + opening.length), page.slice(start + opening.length, end), page.slice(end)];
}

/** The rows of a block's first table, each with its `name`, and its numbers by column. */
function firstTable(page, name) {
  const [table = ''] = /(^\|.*\n)+/m.exec(around(page, name)[1]) ?? [];
  const [header, , ...rows] = table
    .trim()
    .split('\n')
    .map((line) =>
      line
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );
  const numberAt = (row, column) => [header[column], Number.parseFloat(row[column].replaceAll(',', ''))];
  return rows.map((row) => ({ name: row[0], numbers: new Map(row.map((_, column) => numberAt(row, column))) }));
}

/** The lowest ratio of the `wide` block, so that the chart does not show the best alone. */
function weakestBar(page) {
  const bars = firstTable(page, 'wide').flatMap(({ name, numbers }) =>
    [...numbers]
      .filter(([route, ratio]) => route !== 'tcp-amqplib' && route !== 'Workload' && ratio >= 0)
      .map(([route, ratio]) => ({ label: `Weakest: ${name}, ${route}`, ratio, isWeakest: true })),
  );
  return bars.sort((a, b) => a.ratio - b.ratio).slice(0, 1);
}

function headlineBars(page) {
  return firstTable(page, 'throughput')
    .map(({ name, numbers }) => ({ label: HEADLINES[name], ratio: numbers.get('native') / numbers.get('RabbitMQ') }))
    .filter(({ label, ratio }) => label && ratio > 0)
    .sort((a, b) => b.ratio - a.ratio);
}

function chartOf(page) {
  return drawChart('Leveret on the native engine, in times the rate of RabbitMQ', [
    ...headlineBars(page),
    ...weakestBar(page),
  ]);
}

function withBlock(page, name, content) {
  const [before, , after] = around(page, name);
  return `${before}\n\n${content}\n\n${after}`;
}

export function writeBlock(name, content) {
  const page = withBlock(readFileSync(PAGE, 'utf8'), name, content);
  writeFileSync(PAGE, page);
  writeFileSync(CHART, chartOf(page));
  console.error(`The block '${name}' of docs/benchmarks.md is replaced.`);
}
