import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { it } from 'node:test';
import { connect } from 'leveret';
import { openBroker } from '../support/broker.mjs';
import { hasRabbitMq, needs } from '../support/outside.mjs';
import { startRabbitMq } from '../support/rabbitmq.mjs';
import { scratchFolder } from '../support/scratch.mjs';

const PORT = 5842;
const sorted = (list) => list.map((row) => JSON.stringify(Object.entries(row).sort())).sort();

it('RabbitMQ imports our definitions, and gives the same back', needs('RabbitMQ', hasRabbitMq()), async (t) => {
  const { ctl, stop } = await startRabbitMq(PORT);
  t.after(stop);
  const [{ broker }, { broker: other }] = [await openBroker(t), await openBroker(t)];
  await broker.importDefinitions(readFileSync(new URL('rabbitmq-4.2.5.json', import.meta.url)));
  await broker.setUser('ann', 'hunter2');
  const ours = await broker.exportDefinitions();
  const file = join(scratchFolder(t), 'definitions.json');
  writeFileSync(file, JSON.stringify(ours));
  await ctl('import_definitions', file);

  const logIn = (username, password, vhost) =>
    connect({ hostname: '127.0.0.1', port: PORT, username, password, vhost });
  await (await logIn('worker', 'wörker-secret', 'shop')).close();
  // RabbitMQ keeps a scrypt hash, but cannot check it.
  await assert.rejects(logIn('ann', 'hunter2', '/'));

  await ctl('export_definitions', file);
  await other.importDefinitions(readFileSync(file));
  const back = await other.exportDefinitions();
  for (const kind of ['vhosts', 'users', 'permissions', 'exchanges', 'queues', 'policies', 'bindings']) {
    assert.deepEqual(sorted(back[kind]), sorted(ours[kind]), kind);
  }
});
