import type { Table } from '../../../protocol/tables';
import { type Call, found, HttpError, type Route } from '../route';
import { listRoutes, visible } from './lists';
import { NODE } from './queues';

export type Connection = Table & { link: number; name: string; channels: Table[] };

const CONNECTION = '/api/connections/:name';

/** Clients choose their names, so each gets the broker's number for it, and a path names only one. */
export function connectionsOf(call: Call, rows = call.broker.admin.list('connections')): Connection[] {
  const { caller } = call;
  const all = visible(call, rows) as Connection[];
  return all
    .filter(({ user }) => caller.has('monitoring') || user === caller.user.name)
    .map((one) => ({ ...one, name: `${one.name} [${one.link}]`, user_provided_name: one.name }));
}

const requireConnection = (call: Call): Connection =>
  found(
    connectionsOf(call).find(({ name }) => name === call.params.name),
    `connection '${call.params.name}'`,
  );

function toRow({ link: _link, channels, ...connection }: Connection): Table {
  return { ...connection, channels: channels.length, protocol: 'AMQP 0-9-1', node: NODE };
}

function channelsOf({ name, user, vhost, state, channels }: Connection): Table[] {
  const shared = { user, vhost, state, node: NODE, connection_details: { name } };
  return channels.map((channel) => ({ name: `${name} (${channel.number})`, ...channel, ...shared }));
}

export const connectionRoutes: Route[] = [
  ...listRoutes(['/api/connections', '/api/vhosts/:vhost/connections'], (call) => connectionsOf(call).map(toRow)),
  ...listRoutes(['/api/channels', '/api/vhosts/:vhost/channels'], (call) => connectionsOf(call).flatMap(channelsOf)),
  ...listRoutes([`${CONNECTION}/channels`], (call) => channelsOf(requireConnection(call))),
  { method: 'GET', path: CONNECTION, role: 'management', handle: (call) => toRow(requireConnection(call)) },
  {
    method: 'DELETE',
    path: CONNECTION,
    role: 'management',
    handle(call) {
      const { link, user } = requireConnection(call);
      if (user !== call.caller.user.name && !call.caller.has('administrator')) {
        throw new HttpError(403, "Only an administrator may close another user's connection");
      }
      call.broker.admin.closeConnection(link, 'Closed via management plugin');
    },
  },
];
