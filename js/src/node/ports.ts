// `#ports`. It is apart from `#platform` because the HTTP port is built on the layers that import that.
import type { Listener, ListenOptions, Service } from '../server/listener';

/** Loads the servers on first use, since most programs open no port. */
export function listen(service: Service, options: ListenOptions): Promise<Listener> {
  const loaded: typeof import('./listen') = require('./listen');
  return loaded.listen(service, options);
}
