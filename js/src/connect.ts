import { Broker } from './broker/broker';
import { requireLocation } from './broker/locations';
import type { ChannelModel, Options, SocketOptions } from './client/types';

/** Opens a connection to the broker at a location. Calls with one location share one broker. */
export async function connect(url: string | Options.Connect, options?: SocketOptions): Promise<ChannelModel> {
  const location = requireLocation(typeof url === 'string' ? url : undefined);
  return Broker.connectAt(location, { clientProperties: options?.clientProperties });
}
