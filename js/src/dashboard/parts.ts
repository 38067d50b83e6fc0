// What several pages are made of.
import type { RecordedHint } from '../node/http/dashboard/recorder';
import type { Entries, ShownMessage } from '../node/http/dashboard/shown';
import type { Page, Summary } from '../node/http/dashboard/views';
import { type Child, h } from './dom';
import { bytes, clockTime, counted, grouped, hexDump } from './format';
import { here, linkTo, linkWith } from './place';

/** A page while it is open. */
export interface Screen {
  title: string;
  element: HTMLElement;
  /** Asks the broker. What it gives back draws the answer, and is not called if the reader has moved on. */
  refresh(): Promise<{ summary: Summary; draw(history: Summary[]): void }>;
}

export interface Column<Row> {
  title: string;
  cell(row: Row): Child;
  sort?: keyof Row & string;
  /** `number` is set to the right, and sorts from the largest. `wide` is left out on a narrow screen. */
  style?: string;
}

export const named = (text: string) => h('bdi', { class: 'name' }, text);
export const tag = (text: string, tone = '') => h('span', { class: `tag ${tone}` }, text);
export const quiet = (...text: Child[]) => h('span', { class: 'quiet' }, text);
export const empty = (...text: Child[]) => h('p', { class: 'empty card' }, text);
export const amount = (value: number, format = grouped) => (value === 0 ? quiet('0') : format(value));
export const queueLink = (vhost: string, name: string) =>
  h('a', { href: linkTo('queue', { vhost, name }) }, named(name));
export const exchangeName = (name: string) => (name === '' ? 'the default exchange' : named(name));
export const inVhost = (summary: Summary, vhost: string) => summary.hasVhosts && quiet(' in ', named(vhost));

export function tile(label: string, value: string, { href, note, tone = '' }: Partial<Record<string, string>> = {}) {
  return h(
    href ? 'a' : 'div',
    { class: `tile card ${tone}`, href, 'data-key': label },
    h('span', { class: 'quiet' }, label),
    h('b', {}, value),
    note && h('small', { class: 'quiet' }, note),
  );
}

export const tiles = (...all: Child[]) => h('div', { class: 'tiles' }, all);

/** It replaces the address rather than adding to the history, and waits for a pause in the typing. */
export function searchBox(label: string, key = 'find') {
  const input = h('input', { type: 'search', name: key, placeholder: label, 'aria-label': label, spellcheck: 'false' });
  input.value = here().query.get(key) ?? '';
  let timer: number;
  input.addEventListener('input', () => {
    clearTimeout(timer);
    timer = window.setTimeout(() => input.isConnected && location.replace(linkWith({ [key]: input.value })), 150);
  });
  return input;
}

function heading<Row>({ title, sort, style = '' }: Column<Row>) {
  if (!sort) return h('th', { class: style, scope: 'col' }, title);
  const { query } = here();
  const [isSorted, isReversed] = [query.get('sort') === sort, query.get('sort_reverse') === 'true'];
  const reverses = isSorted ? !isReversed : style.includes('number');
  const order = isSorted && (isReversed ? 'descending' : 'ascending');
  const link = h('a', { href: linkWith({ sort, sort_reverse: reverses ? 'true' : undefined }) }, title);
  return h('th', { class: style, scope: 'col', 'aria-sort': order }, link);
}

export function table<Row>(columns: Column<Row>[], rows: Row[], keyOf?: (row: Row) => string) {
  const cells = (row: Row) => columns.map(({ cell, style }) => h('td', { class: style }, cell(row)));
  const body = rows.map((row) => h('tr', { 'data-key': keyOf?.(row) }, cells(row)));
  const head = h('thead', {}, h('tr', {}, columns.map(heading)));
  return h('div', { class: 'card scroll' }, h('table', {}, head, h('tbody', {}, body)));
}

/** A page of a list with its links, or why it is empty. */
export function listing({ page, pages, matching }: Page<unknown>, noun: string, rows: Child, whenEmpty: Child): Child {
  if (matching === 0) return empty(here().query.has('find') ? `No ${noun} matches.` : whenEmpty);
  const step = (label: string, to: number) => {
    const href = linkWith({ page: Math.max(1, Math.min(pages, to)) });
    return h('a', { class: 'button', href, 'aria-disabled': (to < 1 || to > pages) && 'true' }, label);
  };
  const steps = pages > 1 && [step('Previous', page - 1), h('span', {}, `${page} of ${pages}`), step('Next', page + 1)];
  return [rows, h('nav', { class: 'pager', 'aria-label': 'Pages' }, quiet(counted(matching, noun)), steps)];
}

export const entries = (all: Entries) =>
  all.length > 0 &&
  h(
    'dl',
    {},
    all.map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)]),
  );

export function routeOf({ exchange, routingKey }: Pick<ShownMessage, 'exchange' | 'routingKey'>): Child {
  return ['to ', exchangeName(exchange), routingKey === '' ? ' with no key' : [' with key ', named(routingKey)]];
}

/** One line that opens to the whole message. */
export function messageCard(key: string, lead: Child, message: ShownMessage) {
  const { body, size, isBinary, isCut, properties } = message;
  const id = properties.find(([name]) => name === 'messageId')?.[1];
  const preview = size === 0 ? 'No body' : isBinary ? `Binary, ${bytes(size)}` : body.slice(0, 200);
  return h(
    'details',
    { class: 'message card', 'data-key': key },
    h(
      'summary',
      {},
      h('span', { class: `preview ${isBinary || size === 0 ? 'quiet' : ''}` }, preview),
      h('span', { class: 'lead' }, lead),
    ),
    h(
      'p',
      {},
      `${bytes(size)}, sent `,
      routeOf(message),
      '. ',
      id && h('a', { href: linkTo('trace', { id }) }, 'Trace it'),
    ),
    size > 0 && h('pre', { class: isBinary && 'hex', tabindex: 0 }, isBinary ? hexDump(body) : body),
    isCut && h('p', { class: 'quiet' }, 'Only the start of the body is shown.'),
    entries(properties),
    message.headers.length > 0 && [h('h3', {}, 'Headers'), entries(message.headers)],
  );
}

export function hintCard({ id, at, code, text, vhost, queue, connection, channel }: RecordedHint) {
  const where = [
    queue !== undefined && [' · ', queueLink(vhost, queue)],
    connection !== undefined && [
      ' · ',
      h('a', { href: linkTo('connections', { find: connection }) }, named(connection)),
    ],
    channel !== undefined && `, channel ${channel}`,
  ];
  const head = h('p', {}, tag(code.replaceAll('_', ' '), 'warning'), ' ', quiet(clockTime(at), where));
  return h('article', { class: 'card hint', 'data-key': id }, head, h('p', {}, text));
}
