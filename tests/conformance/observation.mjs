// What a step observes: which parts are stored, and how two observations are compared.
import { isObject, mapValues, pick } from './objects.mjs';

const OBSERVED = ['result', 'error', 'events', 'confirms'];
// Where a reply text stops being prose and becomes a printed Erlang term, atom, string or module name.
const ERLANG_DUMP = /[{["]|<<|: [a-z]+(_[a-z]+)+$|\brabbit_/;

export function countEvents({ events = {}, confirms = {} }) {
  return Object.values(events).flat().length + Object.values(confirms).flatMap(Object.values).flat().length;
}

export function mask(seen, skip = {}) {
  const blank = (v, [key, ...rest]) => {
    if (v === null || typeof v !== 'object') return;
    for (const k of key === '*' ? Object.keys(v) : [key]) {
      if (rest.length) blank(v[k], rest);
      else v[k] = '<skipped>';
    }
  };
  for (const path of Object.keys(skip)) blank(seen, path.split('.'));
  return seen;
}

export function keepStableText(seen) {
  const cut = (o) => {
    const at = typeof o.text === 'string' ? o.text.search(ERLANG_DUMP) : -1;
    if (at < 0) return o;
    const rename = ([k, v]) => (k === 'text' ? ['textStarts', v.slice(0, at).replace(/[\s:]+$/, '')] : [k, v]);
    return Object.fromEntries(Object.entries(o).map(rename));
  };
  if (seen.error) seen.error = cut(seen.error);
  if (seen.events) seen.events = mapValues(seen.events, (events) => events.map(cut));
  return seen;
}

/** The first place where `actual` departs from `expected`, or undefined. The order of object keys is ignored. */
export function firstDiff(expected, actual, path = '') {
  const at = (key) => (path ? `${path}.${key}` : String(key));
  if (isObject(expected) && isObject(actual)) {
    if ('textStarts' in expected && typeof actual.text === 'string') {
      const { text, ...rest } = actual;
      actual = { ...rest, textStarts: text.startsWith(expected.textStarts) ? expected.textStarts : text };
    }
  } else if (!(Array.isArray(expected) && Array.isArray(actual))) {
    return expected === actual ? undefined : { path, expected, actual };
  }
  for (const key of new Set([...Object.keys(expected), ...Object.keys(actual)])) {
    const diff = firstDiff(expected[key], actual[key], at(key));
    if (diff) return diff;
  }
  return undefined;
}

/** A step without its recorded observation. */
export const action = (step) =>
  pick(
    step,
    Object.keys(step).filter((key) => !OBSERVED.includes(key)),
  );

/** The recorded observation of a step. */
export const observation = (step) => pick(step, OBSERVED);
