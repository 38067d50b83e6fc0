// The page of tests/browser/migration.test.mjs.
import { IndexedDbStorage } from '../../../js/src/web/indexeddb-storage.ts';
import { load, tour } from './tour.mjs';

export async function loadAndTour(name, segments) {
  await load(new IndexedDbStorage(name), segments);
  return tour(`indexeddb:${name}`);
}
