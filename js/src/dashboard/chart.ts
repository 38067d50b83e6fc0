import { h, svg } from './dom';
import { clockTime, compact, grouped, rate } from './format';

/** Milliseconds that a chart shows at most, and at least. */
const LONGEST = 600_000;
const SHORTEST = 30_000;

export interface Sample {
  at: number;
  hasRates: boolean;
  ready: number;
  unacked: number;
  inRate: number;
  deliverRate: number;
  ackRate: number;
}

type Lines = [label: string, key: Exclude<keyof Sample, 'hasRates'>][];

/** Adds a sample, unless it is the last one again, and forgets those that no chart shows. */
export function remember<Timed extends { at: number }>(history: Timed[], sample: Timed): void {
  if (history.at(-1)?.at !== sample.at) history.push(sample);
  while (sample.at - history[0].at > LONGEST) history.shift();
}

/** The next of 2, 4, 10, 20, 40 and so on, whose half is a round number too. */
function roundUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([2, 4, 6, 10].find((step) => step * unit >= value) ?? 10);
}

function chart(title: string, samples: Sample[], lines: Lines, format: (value: number) => string) {
  const last = samples.at(-1);
  const end = last?.at ?? Date.now();
  const span = Math.max(SHORTEST, end - (samples[0]?.at ?? end));
  const top = roundUp(Math.max(0, ...samples.flatMap((sample) => lines.map(([, key]) => sample[key]))));
  const line = ([, key]: Lines[number], index: number) => {
    const points = samples.map((one) => [100 - ((end - one.at) / span) * 100, 100 - (one[key] / top) * 100]);
    const dot = last && svg('path', { class: 'line dot', d: `M${points.at(-1)}h0` });
    return svg('g', { class: `series-${index}` }, svg('polyline', { class: 'line', points: points.join(' ') }), dot);
  };
  const key = ([label, name]: Lines[number], index: number) =>
    h('span', { class: `key series-${index}` }, `${label} `, h('b', {}, last ? format(last[name]) : '…'));
  return h(
    'figure',
    { class: 'chart card' },
    h('figcaption', {}, h('span', { class: 'title' }, title), h('span', { class: 'keys' }, lines.map(key))),
    h(
      'div',
      { class: 'y', 'aria-hidden': 'true' },
      [top, top / 2, 0].map((tick) => h('span', {}, compact(tick))),
    ),
    svg(
      'svg',
      { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `${title}, over time` },
      svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
      lines.map(line),
    ),
    h(
      'div',
      { class: 'x', 'aria-hidden': 'true' },
      [end - span, end].map((at) => h('span', {}, clockTime(at))),
    ),
  );
}

const DEPTHS: Lines = [
  ['Ready', 'ready'],
  ['Unacked', 'unacked'],
];
const RATES: Lines = [
  ['In', 'inRate'],
  ['Delivered', 'deliverRate'],
  ['Acked', 'ackRate'],
];

export function charts(history: Sample[]) {
  const measured = history.filter(({ hasRates }) => hasRates);
  return h(
    'div',
    { class: 'pair' },
    chart('Messages', history, DEPTHS, grouped),
    chart('Per second', measured, RATES, rate),
  );
}
