import type { Summary, Views } from '../../node/http/dashboard/views';
import { type Child, h } from '../dom';
import { grouped } from '../format';
import {
  amount,
  type Column,
  entries,
  inVhost,
  listing,
  named,
  queueLink,
  quiet,
  searchBox,
  table,
  tag,
} from '../parts';
import { listScreen } from './list';

type Exchange = Views['exchanges']['rows'][number];

export function bindingLine({ routingKey, arguments: args }: Exchange['bindings'][number]): Child {
  return quiet(
    routingKey && [' by ', named(routingKey)],
    args.map(([name, value]) => [' ', named(`${name}=${value}`)]),
  );
}

function destinations({ vhost, bindings, bindingCount, name }: Exchange): Child {
  if (bindingCount === 0) return name.startsWith('amq.') ? quiet('Nothing') : tag('nothing is bound', 'warning');
  const lines = bindings.map((binding) => {
    const { destination, isToQueue } = binding;
    return h(
      'li',
      {},
      isToQueue ? queueLink(vhost, destination) : ['exchange ', named(destination)],
      bindingLine(binding),
    );
  });
  return h(
    'ul',
    {},
    lines,
    bindingCount > lines.length && h('li', {}, quiet(`${grouped(bindingCount - lines.length)} more`)),
  );
}

const columns = (summary: Summary): Column<Exchange>[] => [
  {
    title: 'Name',
    sort: 'name',
    cell: (row) => [named(row.name), inVhost(summary, row.vhost), ' ', tag(row.type), entries(row.arguments)],
  },
  { title: 'Routes to', cell: destinations },
  {
    title: 'Delayed',
    sort: 'delayed',
    style: 'number',
    cell: ({ delayed }) => delayed !== undefined && amount(delayed),
  },
];

export const exchangesScreen = () =>
  listScreen('exchanges', {
    title: 'Exchanges',
    controls: searchBox('Find an exchange'),
    below(page, summary) {
      const rows = table(columns(summary), page.rows, ({ vhost, name }) => `${vhost} ${name}`);
      return listing(page, 'exchange', rows, 'There is no exchange that you may see.');
    },
  });
