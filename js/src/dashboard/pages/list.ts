import type { Summary, Views } from '../../node/http/dashboard/views';
import { load } from '../api';
import { type Child, h, patch } from '../dom';
import type { Screen } from '../parts';
import { here } from '../place';
import { Snapshot } from '../snapshot';

interface List<View> {
  title: string;
  /** Made once, so that typing is never disturbed. */
  controls: Child;
  /** The list is loaded only when the reader asks for it. */
  isCostly?: boolean;
  above?(summary: Summary, history: Summary[]): Child;
  below(view: View, summary: Summary): Child;
}

/** A page of a title, some totals, a search box and a list. */
export function listScreen<Name extends keyof Views>(name: Name, list: List<Views[Name]>): Screen {
  const above = h('div', { class: 'stack' });
  const below = h('div', { class: 'stack' }, h('p', { class: 'quiet' }, 'Loading…'));
  const snapshot = list.isCostly ? new Snapshot() : undefined;
  const bar = h('div', { class: 'bar' }, h('h1', { tabindex: -1 }, list.title), snapshot?.controls, list.controls);
  return {
    title: list.title,
    element: h('div', { class: 'stack' }, above, bar, below),
    async refresh() {
      const fresh = snapshot?.isCurrent ? undefined : await load(name, here().query);
      const { summary } = fresh ?? (await load('nothing', new URLSearchParams()));
      const draw = (history: Summary[]) => {
        patch(above, list.above?.(summary, history));
        if (!fresh) return;
        patch(below, list.below(fresh.view, summary));
        snapshot?.markTaken();
      };
      return { summary, draw };
    },
  };
}
