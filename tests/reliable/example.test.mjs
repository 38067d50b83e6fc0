import assert from 'node:assert/strict';
import { it } from 'node:test';
import { needs } from '../support/outside.mjs';
import { runNode } from '../support/program.mjs';
import { BETTER_SQLITE, hasBetterSqlite } from './databases.mjs';

it('js-examples/zero-loss ships each committed order once', needs(BETTER_SQLITE, hasBetterSqlite()), () => {
  assert.deepEqual(runNode(['js-examples/zero-loss/run.mjs']).trimEnd().split('\n'), [
    'shop: committed lamp',
    'shop: rolled back unicorn, out of stock',
    'shop: committed kettle',
    'shop: dies before it has published anything',
    'shop: is back, and the broker has confirmed 2 messages',
    'broker: dies before it has delivered anything',
    'warehouse: shipped lamp',
    'warehouse: dies before its ack',
    'warehouse: had already shipped lamp',
    'warehouse: shipped kettle',
    'shipments: lamp, kettle',
  ]);
});
