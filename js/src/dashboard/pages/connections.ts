import type { Summary, Views } from '../../node/http/dashboard/views';
import { type Child, h } from '../dom';
import { counted, grouped, rate } from '../format';
import { amount, type Column, inVhost, listing, named, quiet, searchBox, table, tag, tile, tiles } from '../parts';
import { listScreen } from './list';

type Connection = Views['connections']['rows'][number];

/** Milliseconds over which churn is measured. */
const CHURN_SPAN = 60_000;
/** A connection that has closed this many channels probably opens one for each message. */
const MANY_CLOSED = 100;

function churn({ stats, at, blocked }: Summary, history: Summary[]): Child {
  const start = history.find((sample) => at - sample.at <= CHURN_SPAN);
  if (!stats) return undefined;
  const opened = (label: string, key: 'connectionsOpened' | 'channelsOpened') => {
    const perSecond =
      start?.stats && at > start.at && Math.max(0, stats[key] - start.stats[key]) / ((at - start.at) / 1000);
    return tile(label, grouped(stats[key]), {
      note: `${typeof perSecond === 'number' ? rate(perSecond) : '…'} a second lately`,
    });
  };
  return tiles(
    opened('Connections opened', 'connectionsOpened'),
    opened('Channels opened', 'channelsOpened'),
    tile('Blocked now', grouped(blocked), { tone: blocked ? 'bad' : '' }),
  );
}

function channelLine({
  number,
  prefetch,
  sharedPrefetch,
  consumers,
  unacked,
  confirms,
}: Connection['channels'][number]) {
  const room = Math.min(prefetch * consumers || Infinity, sharedPrefetch || Infinity);
  const facts = [
    consumers > 0 && counted(consumers, 'consumer'),
    prefetch > 0 && `prefetch ${prefetch}`,
    sharedPrefetch > 0 && `shared prefetch ${sharedPrefetch}`,
    unacked > 0 && `${grouped(unacked)} unacked`,
    confirms && 'confirms',
  ];
  const warning =
    consumers > 0 && (room === Infinity ? tag('no prefetch') : unacked >= room && tag('prefetch full', 'warning'));
  return h('li', {}, `Channel ${number}: `, quiet(facts.filter(Boolean).join(' · ') || 'no consumer'), ' ', warning);
}

function describe(row: Connection, summary: Summary): Child {
  const more = row.open > row.channels.length && h('li', {}, quiet(`${grouped(row.open - row.channels.length)} more`));
  return [
    h('b', {}, named(row.name)),
    quiet(' as ', named(row.user)),
    inVhost(summary, row.vhost),
    ' ',
    row.isBlocked && tag('blocked', 'bad'),
    row.opened - row.open >= MANY_CLOSED && tag('channel churn', 'warning'),
    h('ul', {}, row.channels.map(channelLine), more),
  ];
}

const columns = (summary: Summary): Column<Connection>[] => [
  { title: 'Name', sort: 'name', cell: (row) => describe(row, summary) },
  { title: 'Unacked', sort: 'unacked', style: 'number', cell: ({ unacked }) => amount(unacked) },
  { title: 'Channels', sort: 'open', style: 'number wide', cell: ({ open }) => amount(open) },
  { title: 'Ever opened', sort: 'opened', style: 'number wide', cell: ({ opened }) => amount(opened) },
];

export const connectionsScreen = () =>
  listScreen('connections', {
    title: 'Connections',
    controls: searchBox('Find a name or a user'),
    above: churn,
    below(page, summary) {
      const rows = table(columns(summary), page.rows, ({ name }) => name);
      return listing(
        page,
        'connection',
        rows,
        summary.stats ? 'No client is connected.' : 'You have no connection open.',
      );
    },
  });
