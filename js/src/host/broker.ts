import { loadBinding } from '#platform';
import { credentials } from '../client/credentials';
import { openConnection } from '../client/handshake';
import { systemClock } from './clock';
import type { EngineName } from './engine';
import { Host } from './host';
import { LocalTransport } from './local-transport';

export class Broker {
  private constructor(private readonly host: Host) {}

  static async open(_location: string, options: { engine?: EngineName } = {}): Promise<Broker> {
    const binding = await loadBinding(options.engine);
    return new Broker(new Host(binding.create({}), systemClock, { drops() {}, failed() {} }));
  }

  connect() {
    const login = { vhost: '/', credentials: credentials.plain('guest', 'guest') };
    return openConnection(new LocalTransport(this.host, async () => {}), login);
  }

  async close(): Promise<void> {
    this.host.stop();
  }
}
