// The stage in a page.
import '../page-globals.mjs';
import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';
import { localStage, measureOn } from './play.mjs';

export function measure(job) {
  const location = () => (job.needs === 'disk' ? `indexeddb:${crypto.randomUUID()}` : 'memory:');
  return measureOn(() => localStage({ Broker, ManualClock }, location(), job), job);
}
