import type { Summary, Views } from '../../node/http/dashboard/views';
import { charts } from '../chart';
import { bytes, grouped, rate } from '../format';
import { amount, type Column, inVhost, listing, queueLink, searchBox, table, tag, tile, tiles } from '../parts';
import { linkTo } from '../place';
import { listScreen } from './list';

type Queue = Views['queues']['rows'][number];

/** Every place where a message can be, in the order in which it gets there. */
function flow({ stats, delayed, ready, unacked, acked }: Summary) {
  const dropped = Object.values(stats?.dropped ?? {}).reduce((sum, count) => sum + count, 0);
  const most = (sort: string) => linkTo('queues', { sort, sort_reverse: 'true' });
  return tiles(
    stats && tile('Published', grouped(stats.published), { note: 'since the start' }),
    delayed > 0 &&
      tile('Delayed', grouped(delayed), {
        note: 'in an exchange',
        href: linkTo('exchanges', { sort: 'delayed', sort_reverse: 'true' }),
      }),
    tile('Ready', grouped(ready), { note: stats && `${bytes(stats.memoryUsed)} in memory`, href: most('ready') }),
    tile('Unacked', grouped(unacked), { note: 'held by consumers', href: most('unacked') }),
    tile('Acked', grouped(acked), { note: 'once in each queue' }),
    stats && tile('Dead-lettered', grouped(stats.deadLettered), { note: 'since the start' }),
    stats && tile('Dropped', grouped(dropped), { note: 'see why', href: linkTo('drops'), tone: dropped ? 'bad' : '' }),
  );
}

export function queueTags({ type, exclusive, durable, ready, consumers, parked }: Queue) {
  return [
    type === 'quorum' && tag('quorum'),
    exclusive ? tag('exclusive') : !durable && tag('transient'),
    ready > 0 && consumers === 0 && tag('no consumer', 'warning'),
    parked > 0 && tag(`${grouped(parked)} parked`, 'warning'),
  ];
}

function columns(summary: Summary): Column<Queue>[] {
  const number = (title: string, sort: 'ready' | 'unacked' | 'consumers' | 'inRate' | 'ackRate', style = '') => ({
    title,
    sort,
    style: `number ${style}`,
    cell: (queue: Queue) => amount(queue[sort], sort.endsWith('Rate') ? rate : grouped),
  });
  const cell = (queue: Queue) => [
    queueLink(queue.vhost, queue.name),
    inVhost(summary, queue.vhost),
    ' ',
    queueTags(queue),
  ];
  return [
    { title: 'Name', sort: 'name', cell },
    number('Ready', 'ready'),
    number('Unacked', 'unacked'),
    number('Consumers', 'consumers', 'wide'),
    number('In/s', 'inRate', 'wide'),
    number('Acked/s', 'ackRate', 'wide'),
  ];
}

export const queuesScreen = () =>
  listScreen('queues', {
    title: 'Queues',
    controls: searchBox('Find a queue'),
    above: (summary, history) => [flow(summary), charts(history)],
    below(page, summary) {
      const rows = table(columns(summary), page.rows, ({ vhost, name }) => `${vhost} ${name}`);
      return listing(page, 'queue', rows, 'There are no queues yet. One appears here as soon as a client declares it.');
    },
  });
