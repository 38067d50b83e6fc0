import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { sqliteOutbox } from 'leveret/reliable';
import { next } from '../support/observe.mjs';
import { scratchFolder } from '../support/scratch.mjs';
import { inboxSuite, openInbox } from './inbox-suite.mjs';
import { outboxSuite } from './outbox-suite.mjs';
import { leveretBroker, openScene } from './scene.mjs';

export const sqliteFile = (t) => join(scratchFolder(t), 'app.db');

export function sqliteSuite(open) {
  const broker = leveretBroker();
  describe('outbox', () => outboxSuite(broker, open, sqliteFile));
  describe('inbox', () => inboxSuite(open, sqliteFile));

  it('refuses asynchronous work in an inbox, and keeps nothing of it', async (t) => {
    const { inbox, effect, effects } = await openInbox(t, open, sqliteFile(t));
    await assert.rejects(
      inbox.once('1', async () => assert.fail('ran')),
      /must be synchronous/,
    );
    await assert.rejects(
      inbox.once('1', (db) => Promise.resolve(effect('half')(db))),
      /must be synchronous/,
    );
    assert.deepEqual(await effects(), []);
  });

  it('scans no table', async (t) => {
    const { connection, queue } = await openScene(t, broker);
    const { handle, close } = open(sqliteFile(t));
    t.after(close);
    const statements = [];
    const watched = { exec: (sql) => handle.exec(sql), prepare: (sql) => statements.push(sql) && handle.prepare(sql) };
    const outbox = sqliteOutbox(watched);
    for (const routingKey of [queue, 'nowhere']) outbox.add(handle, { routingKey, content: '' });
    const relay = outbox.relay(connection, { maxAttempts: 1 });
    await next(relay, 'failed');
    await relay.stop();
    await Promise.all([outbox.failed(), outbox.retry([1]), outbox.retry()]);
    assert.equal(statements.length, 8);
    for (const sql of statements) {
      const plan = handle.prepare(`EXPLAIN QUERY PLAN ${sql.replaceAll('?', '1')}`).all();
      assert.doesNotMatch(plan.map((step) => step.detail).join('\n'), /SCAN (?!json_each)|TEMP B-TREE/, sql);
    }
  });
}
