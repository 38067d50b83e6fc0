// Work on stores that no broker has open.
import type { Host } from '../host/host';
import { pieces, type Survey, survey } from './recovery';
import type { Layout, Segment, Storage } from './storage';

/** Told how many of the journal's bytes have been read. */
export type OnProgress = (done: number, total: number) => void;

async function whileOpen<Result>(
  storage: Storage,
  create: boolean,
  use: (contents: { segments: Segment[]; layout: Layout }) => Promise<Result>,
): Promise<Result> {
  const contents = await storage.open({ create });
  try {
    if (create && contents.segments.length > 0) {
      throw new Error(`${storage.name} holds a broker's data already. Name a new, empty place.`);
    }
    return await use(contents);
  } finally {
    await storage.close();
  }
}

export function check(host: Host, storage: Storage, onProgress?: OnProgress): Promise<Survey> {
  return whileOpen(storage, false, (contents) => survey(host, { storage, ...contents, onProgress }));
}

export function salvage(host: Host, storage: Storage, salvageTo: Storage, onProgress?: OnProgress): Promise<Survey> {
  return whileOpen(storage, false, ({ segments }) =>
    whileOpen(salvageTo, true, ({ layout }) => survey(host, { storage, segments, layout, salvageTo, onProgress })),
  );
}

/** The newest segment goes first. It names the oldest, so a copy that is cut short is refused rather than taken for whole. */
export function copy(source: Storage, segments: Segment[], target: Storage): Promise<void> {
  return whileOpen(target, true, async () => {
    for await (const { segment, offset, bytes } of pieces(source, segments.toReversed())) {
      await target.write(segment, offset, bytes);
    }
  });
}
