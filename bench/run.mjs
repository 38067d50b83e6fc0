// npm run bench -- [WORKLOAD…] [scaling] [crowd] [backlog-on-disk] [soak] [relay] [browser] [OPTION…]
// docs/benchmarks.md describes the method and the options.
import { parseArgs } from 'node:util';
import { hasRabbitMq } from '../tests/support/outside.mjs';
import { startRabbitMq } from '../tests/support/rabbitmq.mjs';
import { showBacklogOnDisk } from './backlog-on-disk.mjs';
import { showCrowd } from './crowd.mjs';
import { chooseDisk } from './disk.mjs';
import { ROWS } from './rows.mjs';
import { showScaling } from './scaling.mjs';
import { ENGINES, SIDES } from './sides.mjs';
import { showSoak } from './soak.mjs';
import { compare, countsOf } from './throughput.mjs';

const ON_DISK = ['backlog-on-disk', 'soak', 'relay', 'browser'];

function checked(kind, asked, known) {
  const unknown = asked.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`There is no ${kind} '${unknown}'. Choose from ${known.join(', ')}.`);
  return asked;
}

function positive(option, text) {
  if (text === undefined) return undefined;
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes a whole number above 0; got '${text}'`);
  return Number(text);
}

function minutesOf(text) {
  if (text === undefined) return undefined;
  if (!/^\d*\.?\d+$/.test(text) || Number(text) === 0)
    throw new Error(`--minutes takes a number above 0; got '${text}'`);
  return Number(text);
}

async function compareWithPeers(rows, { sides, url, port, count }) {
  const needsServer = !url && sides.includes('RabbitMQ') && rows.some((row) => countsOf(row).RabbitMQ);
  if (!needsServer) return compare(rows, { sides, url, count });
  if (!hasRabbitMq()) {
    console.error('RabbitMQ is left out: give one with --url, or install micromamba so that one can be started.');
    return compare(rows, { sides: sides.filter((side) => side !== 'RabbitMQ'), count });
  }
  console.error(`Starting RabbitMQ on port ${port}`);
  const starting = startRabbitMq(port);
  // The server has a session of its own, so Ctrl-C does not reach it.
  const interrupt = () => starting.then((server) => server.stop()).finally(() => process.exit(130));
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  const server = await starting;
  await compare(rows, { sides, url: server.url, count }).finally(server.stop);
}

async function main() {
  const text = { type: 'string' };
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      only: text,
      url: text,
      port: { ...text, default: '5792' },
      count: text,
      dir: text,
      minutes: text,
      rate: text,
    },
  });
  const names = checked('workload', positionals, [...ROWS.map((row) => row.name), 'scaling', 'crowd', ...ON_DISK]);
  const sides = checked('side', values.only?.split(',') ?? Object.keys(SIDES), Object.keys(SIDES));
  const count = positive('count', values.count);
  const flow = { minutes: minutesOf(values.minutes), rate: positive('rate', values.rate) };
  const rows = ROWS.filter((row) => names.length === 0 || names.includes(row.name));
  const engines = ENGINES.filter((engine) => sides.includes(engine));

  if (rows.some((row) => row.onDisk) || names.some((name) => ON_DISK.includes(name))) chooseDisk(values.dir);
  if (rows.length > 0)
    await compareWithPeers(rows, { sides, url: values.url, port: positive('port', values.port), count });
  if (names.includes('scaling')) await showScaling(engines, count);
  if (names.includes('crowd')) await showCrowd(engines, count);
  if (names.includes('backlog-on-disk')) await showBacklogOnDisk(engines, count);
  if (names.includes('relay')) await (await import('./relay.mjs')).showRelay(engines, count);
  if (names.includes('soak')) await showSoak(engines, flow);
  if (names.includes('browser')) await (await import('./browser.mjs')).showBrowser(count);
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
