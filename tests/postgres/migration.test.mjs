import { test } from 'node:test';
import { assertWhole } from '../storage/golden/expected.mjs';
import { segmentsOf, UNTORN_V1_STORES } from '../storage/golden/stores.mjs';
import { load, tour } from '../storage/golden/tour.mjs';
import { onEachEngine } from '../support/broker.mjs';
import { processWarnings } from '../support/observe.mjs';
import { describeOnPostgres } from './server.mjs';
import { storageAt } from './storage.mjs';

describeOnPostgres('A store of format 1 in PostgreSQL', (site) => {
  onEachEngine((engine) => {
    for (const golden of UNTORN_V1_STORES) {
      test(`${golden.name} opens whole, and again after new traffic`, async (t) => {
        processWarnings(t);
        const location = site.location();
        await load(storageAt(location), segmentsOf(golden));
        assertWhole(await tour(location, { engine }), golden);
      });
    }
  });
});
