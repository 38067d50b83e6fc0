// The child process that plays the cases which run.mjs sends it.
import { AsyncLocalStorage } from 'node:async_hooks';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { runCase } from './interpreter.mjs';

async function loadTarget({ url, module }) {
  if (module) return (await import(pathToFileURL(resolve(module)))).default;
  const amqplib = await import('amqplib');
  return async () => ({ connect: () => amqplib.connect(url, { noDelay: true }) });
}

function serve(options) {
  const current = new AsyncLocalStorage();
  const onStray = (error) => {
    if (!current.getStore()) throw error;
    current.getStore().push(error);
  };
  process
    .on('uncaughtException', onStray)
    .on('unhandledRejection', onStray)
    .on('disconnect', () => process.exit());
  process.on('message', async (testCase) => {
    const strays = [];
    const play = async () => {
      const broker = await (await loadTarget(options))();
      const outcome = await runCase(testCase, {
        connect: () => broker.connect(),
        advance: broker.advance && ((ms) => broker.advance(ms)),
        idle: broker.idle && (() => broker.idle()),
        quiet: options.record ? 25 : undefined,
        record: options.record,
        timeout: options.timeout,
      });
      await broker.close?.();
      return outcome;
    };
    let outcome = await current
      .run(strays, play)
      .catch((error) => ({ ok: false, report: String(error?.stack ?? error) }));
    if (outcome.ok && strays.length) outcome = { ok: false, report: `uncaught: ${strays[0]?.stack ?? strays[0]}` };
    process.send({ name: testCase.name, outcome });
  });
}

serve(JSON.parse(process.argv[2]));
