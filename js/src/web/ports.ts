import type { Listener } from '../server/listener';

export async function listen(): Promise<Listener> {
  throw new Error('This runtime cannot open a port');
}
