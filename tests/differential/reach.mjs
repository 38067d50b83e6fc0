// The queues that a message may reach. Topic and headers bindings all count as matching, which errs on the safe side.

function routedTo(world, exchange, keys) {
  if (exchange === '') return [...world.queues.values()].filter(({ name }) => !keys || keys.includes(name));
  const exchanges = new Set([exchange]);
  const queues = new Set();
  for (const name of exchanges) {
    const { type, options } = world.exchanges.get(name) ?? {};
    if (options?.alternateExchange) exchanges.add(options.alternateExchange);
    for (const { op, source, destination, key } of world.bindings) {
      if (source !== name || (type === 'direct' && keys && !keys.includes(key))) continue;
      if (op === 'bindExchange') exchanges.add(destination);
      else queues.add(world.queues.get(destination));
    }
  }
  return [...queues].filter(Boolean);
}

export function publishedTo(world, { args: [exchange, key, , { CC = [], BCC = [] }] }) {
  return routedTo(world, exchange, [key, ...CC, ...BCC]);
}

export function deadLetteredTo(world, { settings }) {
  const { 'x-dead-letter-exchange': exchange, 'x-dead-letter-routing-key': key } = settings;
  return exchange === undefined ? [] : routedTo(world, exchange, key === undefined ? undefined : [key]);
}
