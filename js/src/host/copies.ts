// Work on stores that no broker has open.

import type { Layout, Segment, Storage } from '../storage/storage';
import type { Host } from './host';
import { type OnProgress, pieces, type StoreReport, scanJournal, UNFINISHED, type Writer } from './recovery';

async function whileOpen<Result>(
  storage: Storage,
  create: boolean,
  use: (contents: { segments: Segment[]; layout: Layout }) => Promise<Result>,
): Promise<Result> {
  const contents = await storage.open({ create });
  try {
    return await use(contents);
  } finally {
    await storage.close();
  }
}

/** Fills a new store. A partial copy would look like a valid journal, so it is marked unfinished until the end. */
function fillNew<Result>(target: Storage, fill: (writer: Writer, layout: Layout) => Promise<Result>): Promise<Result> {
  return whileOpen(target, true, async ({ segments, layout }) => {
    if (segments.length > 0) throw new Error(`${target.name} holds a broker's data already. Name a new, empty place.`);
    const written = new Set<number>();
    const write: Writer['write'] = (segment, offset, bytes) => {
      written.add(segment);
      return target.write(segment, offset, bytes);
    };
    try {
      await write(UNFINISHED, 0, new Uint8Array(8));
      const result = await fill({ write }, layout);
      await target.remove(UNFINISHED);
      return result;
    } catch (error) {
      for (const segment of [...written].sort((a, b) => b - a)) await target.remove(segment).catch(() => {});
      throw error;
    }
  });
}

export function check(host: Host, storage: Storage, onProgress?: OnProgress): Promise<StoreReport> {
  return whileOpen(storage, false, (contents) => scanJournal(host, { storage, ...contents, onProgress }));
}

export function salvage(host: Host, storage: Storage, target: Storage, onProgress?: OnProgress): Promise<StoreReport> {
  return whileOpen(storage, false, ({ segments }) =>
    fillNew(target, (salvageTo, layout) => scanJournal(host, { storage, segments, layout, salvageTo, onProgress })),
  );
}

export function copy(source: Storage, segments: Segment[], target: Storage, onProgress?: OnProgress): Promise<void> {
  const extents = segments.map(({ id, size }) => ({ segment: id, offset: 0, length: size }));
  return fillNew(target, async (writer) => {
    for await (const { segment, offset, bytes } of pieces(source, extents, onProgress)) {
      await writer.write(segment, offset, bytes);
    }
  });
}
