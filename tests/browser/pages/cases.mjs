import { IndexedDbStorage } from '../../../js/src/web/indexeddb-storage.ts';
import { runOnLeveret } from '../../conformance/on-leveret.mjs';
import { storageContract } from '../../storage/contract.mjs';

export async function playCase(text, location) {
  const { ok, report } = await runOnLeveret(JSON.parse(text), { location });
  return { ok, report };
}

export function checkRule(name) {
  return storageContract.find((rule) => rule.name === name).run(() => new IndexedDbStorage(name));
}
