// Leveret in a process of its own, listening on loopback. stages.mjs sends the calls.
import { openLocal } from './stages.mjs';

let stage;

const CALLS = {
  async open(location, options) {
    stage = await openLocal(location, options);
    return (await stage.broker.listen({ port: 0 })).url;
  },
  advance: (milliseconds) => stage.advance(milliseconds),
  close: () => stage.close(),
};

process.on('message', async ({ call, args }) => process.send({ result: await CALLS[call](...args) }));
process.on('disconnect', () => process.exit(0));
