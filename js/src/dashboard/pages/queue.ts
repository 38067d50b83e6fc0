import type { ShownMessage } from '../../node/http/dashboard/shown';
import type { Views } from '../../node/http/dashboard/views';
import { load } from '../api';
import { charts, remember, type Sample } from '../chart';
import { type Child, h, patch } from '../dom';
import { bytes, duration, grouped } from '../format';
import { empty, entries, hintCard, inVhost, messageCard, named, quiet, type Screen, tag, tile, tiles } from '../parts';
import { here, linkTo } from '../place';
import { Snapshot } from '../snapshot';
import { bindingLine } from './exchanges';
import { queueTags } from './queues';
import { ReplayForm } from './replay';

type Contents = Views['contents'];
type Queue = Views['queue'];

const section = (title: string, ...content: Child[]) =>
  h('section', { class: 'stack tight' }, h('h2', {}, title), content);
const death = ({ died }: ShownMessage) => died && quiet(`${died.reason} in `, named(died.queue), ' ');
const partOf = (shown: unknown[], total: number) =>
  shown.length > 0 &&
  shown.length < total &&
  h('p', { class: 'quiet' }, `The first ${shown.length} of ${grouped(total)}.`);

function messages({ ready, held }: Contents, queue: Queue): Child {
  if (!ready) return empty('You have no permission to read this queue, so its messages are not shown.');
  const waiting = ready.map((one, at) => {
    const expiry = one.expiresIn !== undefined && quiet(`expires in ${duration(one.expiresIn)} `);
    return messageCard(
      `${at} ${one.body.slice(0, 50)}`,
      [death(one), expiry, one.redelivered && tag('redelivered')],
      one,
    );
  });
  const holders = held.map((one, at) => {
    const by = one.consumerTag === undefined ? ', by get' : [', consumer ', named(one.consumerTag)];
    const lead = quiet(`for ${duration(one.heldFor)} by `, named(one.connection), `, channel ${one.channel}`, by);
    return messageCard(`${at} ${one.body.slice(0, 50)}`, lead, one);
  });
  return [
    held.length > 0 && section('Unacked', holders, partOf(held, queue.unacked)),
    section('Ready', ready.length > 0 ? waiting : empty('No message is waiting.'), partOf(ready, queue.ready)),
  ];
}

function settings({ bindings }: Contents, queue: Queue): Child {
  const sources = bindings.map((binding) =>
    h(
      'li',
      {},
      h('a', { href: linkTo('exchanges', { find: binding.source }) }, named(binding.source)),
      bindingLine(binding),
    ),
  );
  const facts = entries([
    ['type', `${queue.type}, ${queue.durable ? 'durable' : 'transient'}${queue.autoDelete ? ', auto-delete' : ''}`],
    ['policy', queue.policy ?? 'none'],
    ...queue.arguments,
  ]);
  return h(
    'div',
    { class: 'pair' },
    h(
      'section',
      { class: 'card padded' },
      h('h2', {}, 'Gets messages from'),
      h('ul', {}, h('li', {}, 'The default exchange, by its name'), sources),
    ),
    h('section', { class: 'card padded' }, h('h2', {}, 'Settings'), facts),
  );
}

const numbers = (queue: Queue) =>
  tiles(
    tile('Ready', grouped(queue.ready), { note: bytes(queue.readyBytes) }),
    tile('Unacked', grouped(queue.unacked)),
    tile('Consumers', grouped(queue.consumers)),
    tile('Came in', grouped(queue.enqueued)),
    tile('Acked', grouped(queue.acked)),
    tile('Redelivered', grouped(queue.redelivered)),
  );

export function queueScreen(): Screen {
  const { query } = here();
  const [vhost, name] = [query.get('vhost') ?? '/', query.get('name') ?? ''];
  const id = new URLSearchParams({ vhost, name });
  const history: Sample[] = [];
  const tags = h('span');
  const [live, facts, lists] = [
    h('div', { class: 'stack' }),
    h('div', { class: 'stack' }),
    h('div', { class: 'stack' }),
  ];
  const snapshot = new Snapshot();
  const replay = new ReplayForm(id, () => snapshot.retake());
  const links = [
    h('a', { class: 'button', href: linkTo('drops', { vhost, find: name }) }, 'Its drops'),
    h('a', { class: 'button', href: linkTo('trace', { vhost, name }) }, 'Its trace'),
  ];
  const contentsBar = h(
    'div',
    { class: 'bar', hidden: true },
    h('h2', { class: 'large' }, 'Messages'),
    snapshot.controls,
  );
  const bar = h(
    'div',
    { class: 'bar' },
    h('h1', { tabindex: -1 }, named(name), ' ', tags),
    h('div', { class: 'bar' }, links),
  );
  return {
    title: name,
    element: h('div', { class: 'stack' }, bar, live, facts, contentsBar, replay.element, lists),
    async refresh() {
      const { summary, view: queue } = await load('queue', id);
      const contents = !snapshot.isCurrent && (await load('contents', id)).view;
      const draw = () => {
        remember(history, { ...queue, at: summary.at, hasRates: summary.hasRates });
        patch(tags, inVhost(summary, vhost), ' ', queueTags(queue));
        patch(live, queue.hints.map(hintCard), numbers(queue), charts(history));
        if (!contents) return;
        contentsBar.hidden = false;
        snapshot.markTaken();
        patch(facts, settings(contents, queue));
        patch(lists, messages(contents, queue));
        replay.offer(contents.ready?.filter(({ deadLettered }) => deadLettered) ?? []);
      };
      return { summary, draw };
    },
  };
}
