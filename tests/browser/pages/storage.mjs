import { IndexedDbStorage } from '../../../js/src/web/indexeddb-storage.ts';

/** Has a storage that never looks at its stolen lock try each change, and resolves to what came of them. */
export async function changeAfterTakeover(store) {
  const [old, next] = [new IndexedDbStorage(store), new IndexedDbStorage(store)];
  await old.open({ create: true });
  await old.write(1, 0, new Uint8Array(8));
  await navigator.locks.request(`leveret:${store}`, { steal: true }, () => {});
  await next.open({ create: true });
  const changes = [old.write(1, 8, new Uint8Array(8)), old.write(2, 0, new Uint8Array(1 << 20))];
  const outcomes = await Promise.allSettled([...changes, old.truncate(1, 4), old.remove(1)]);
  await Promise.all([old.close(), next.close()]);
  const { segments } = await new IndexedDbStorage(store).open({ create: false });
  return { refusals: outcomes.map(({ reason }) => reason?.message), segments };
}
