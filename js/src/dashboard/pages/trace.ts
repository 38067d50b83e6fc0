import type { Summary, Views } from '../../node/http/dashboard/views';
import { type Child, h } from '../dom';
import { bytes, clockTime, counted, duration } from '../format';
import { empty, inVhost, listing, named, queueLink, quiet, routeOf, searchBox, tag } from '../parts';
import { here, linkWith } from '../place';
import { explain } from './drops';
import { listScreen } from './list';

type Life = NonNullable<Views['trace']>['rows'][number];
type Step = Life['steps'][number];

/** The words for a step, those before its queue, and the tone. */
const WORDS: Record<Step['step'], [label: string, place: string, tone?: string]> = {
  published: ['published', 'to'],
  delayed: ['delayed', 'for'],
  routed: ['routed', 'to'],
  delivered: ['delivered', 'from'],
  acked: ['acked', 'in', 'good'],
  requeued: ['requeued', 'in', 'warning'],
  dead_lettered: ['dead-lettered', 'from', 'warning'],
  dropped: ['dropped', 'in', 'bad'],
};

function stepLine(one: Step, life: Life) {
  const { step, at, due, queue, connection, channel, consumerTag, reason, deadLetterFailure } = one;
  const [label, place, tone] = WORDS[step];
  return h(
    'li',
    {},
    quiet(`+${duration(at - life.steps[0].at)}`),
    h(
      'span',
      {},
      tag(label, tone),
      queue !== undefined && [` ${place} `, queueLink(life.vhost, queue)],
      due !== undefined && [` for ${duration(due - at)}`, quiet(`, until ${new Date(due).toLocaleString('en-GB')}`)],
      reason && `: ${explain(reason, deadLetterFailure)}`,
      connection !== undefined && quiet(step === 'delivered' ? ' to ' : ' by ', named(connection)),
      channel !== undefined && quiet(`, channel ${channel}`),
      consumerTag && quiet(', consumer ', named(consumerTag)),
    ),
  );
}

function lifeCard(life: Life, summary: Summary) {
  const { messageId, correlationId, exchange, routingKey = '', size, steps, omitted } = life;
  const lines = steps.map((step) => stepLine(step, life));
  if (omitted > 0) lines.splice(life.omittedAt, 0, h('li', {}, quiet('…'), quiet(counted(omitted, 'more step'))));
  const facts = [
    clockTime(steps[0].at),
    size !== undefined && `, ${bytes(size)}`,
    exchange !== undefined && [' ', routeOf({ exchange, routingKey })],
    correlationId && [', correlation id ', named(correlationId)],
  ];
  return h(
    'article',
    { class: 'card padded', 'data-key': `${steps[0].at} ${messageId}` },
    h('p', {}, h('b', {}, messageId ? named(messageId) : 'No id'), ' ', quiet(facts), inVhost(summary, life.vhost)),
    h('ol', { class: 'steps' }, lines),
  );
}

function below(page: Views['trace'], summary: Summary): Child {
  if (!page) {
    const ways = [
      h('code', {}, 'leveret serve --trace'),
      ', or open it with the option ',
      h('code', {}, 'trace: true'),
    ];
    return empty(
      'Tracing is off. To follow each message from its publish to its end, start the broker with ',
      ways,
      '.',
    );
  }
  const { query } = here();
  const queue = query.get('name') ?? '';
  const everywhere = h('a', { href: linkWith({ vhost: undefined, name: undefined }) }, 'Show all queues');
  const cards = h(
    'div',
    { class: 'stack tight' },
    page.rows.map((life) => lifeCard(life, summary)),
  );
  const none = query.has('id')
    ? 'The trace has no message with exactly this id. It may be too old.'
    : 'No message has been traced yet.';
  return [
    queue && h('p', {}, 'Only messages that reached ', named(queue), '. ', everywhere),
    listing(page, 'message', cards, none),
  ];
}

export const traceScreen = () =>
  listScreen('trace', { title: 'Trace', isCostly: true, controls: searchBox('Message id', 'id'), below });
