// How long a broker holds the event loop of its host.
import assert from 'node:assert/strict';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { inOwnProcess } from '../cell.mjs';
import { withFolder } from '../disk.mjs';
import { grouped, printTable, underOrNot } from '../table.mjs';
import { play } from '../wide/play.mjs';
import { inProcess } from '../wide/stages.mjs';
import { pour } from '../wide/workloads.mjs';
import { startWire } from '../wire-process.mjs';

const TARGET_MS = 10;
const TTL = 1000;
const BODY = Buffer.alloc(256);

function flood(rig, { count, port }) {
  return rig.timed(() => startWire(port, { count }));
}

async function fill(rig, count, options) {
  const queue = await rig.queue(options);
  await pour(rig.channel, count, () => rig.channel.sendToQueue(queue, BODY));
  await expectHeld(rig, queue, count);
  return queue;
}

async function expectHeld({ channel }, queue, count) {
  assert.equal((await channel.checkQueue(queue)).messageCount, count);
}

/** The clock stands still during the fill, so every message falls due in the same instant. */
async function expire(rig, { count, isDeadLettered }) {
  const dead = await rig.queue();
  const route = isDeadLettered ? { deadLetterExchange: '', deadLetterRoutingKey: dead } : {};
  const queue = await fill(rig, count, { messageTtl: TTL, ...route });
  await rig.timed(() => rig.advance(TTL + 1));
  await expectHeld(rig, queue, 0);
  await expectHeld(rig, dead, isDeadLettered ? count : 0);
}

/** A publisher in the process reuses one body, and sends at most about 2,000 messages at a go. */
export const STALLS = {
  load: { count: 5_000_000, workload: 'bodies', options: { size: BODY.length } },
  flood: { count: 4_000_000, workload: flood, listens: true },
  filling: { count: 1_000_000, workload: (rig, { count }) => rig.timed(() => fill(rig, count)) },
  compacting: { count: 200_000, workload: 'compaction', needs: 'disk' },
  expiry: { count: 1_000_000, workload: expire, needs: 'clock' },
  'expiry-dead-lettered': { count: 1_000_000, workload: expire, needs: 'clock', options: { isDeadLettered: true } },
};

export async function measure({ name, side, count, folder }) {
  const row = STALLS[name];
  const gaps = monitorEventLoopDelay({ resolution: 1 });
  const stage = await inProcess({ needs: row.needs, folder }, side);
  const port = row.listens && (await stage.broker.listen({ port: 0 })).port;
  // A gap is counted only between two firings of the monitor's timer.
  stage.onTiming = async (isOn) => {
    if (isOn) gaps.enable();
    await sleep(3);
    if (!isOn) gaps.disable();
  };
  const { seconds } = await play(stage, { ...row, count, options: { ...row.options, port } });
  const [median, high, worst] = [gaps.percentile(50), gaps.percentile(99.9), gaps.max].map((time) => time / 1e6);
  return { seconds, samples: gaps.count, median, high, worst };
}

export async function showStalls(names, engines, count) {
  const lines = [];
  for (const name of names) {
    for (const side of engines) {
      console.error(`${name} on ${side}`);
      const job = { name, side, count: count ?? STALLS[name].count };
      const found = await withFolder((folder) => inOwnProcess(import.meta.url, { ...job, folder }));
      const sizes = [grouped(job.count), found.seconds.toFixed(2), grouped(found.samples)];
      lines.push([
        name,
        side,
        ...sizes,
        found.median.toFixed(2),
        underOrNot(found.high, TARGET_MS),
        found.worst.toFixed(2),
      ]);
    }
  }
  const header = ['During', 'Engine', 'Messages', 'Seconds', 'Gaps', 'Median', `99.9%, under ${TARGET_MS}`, 'Worst'];
  printTable('Milliseconds between the firings of a 1 ms timer', header, lines);
}
