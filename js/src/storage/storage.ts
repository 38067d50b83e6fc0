/** A part of a journal. Segments are numbered from 1, with gaps. The numbers 0 and 2³² − 1 are used for temporary segments. */
export interface Segment {
  /** Its number. */
  id: number;
  /** Its length in bytes. */
  size: number;
}

/** How the journal is divided into segments on this storage. Sizes are in bytes. */
export interface Layout {
  /** A write starts a new segment once the last has this size. */
  segmentSize: number;
  /** The unit that a crash can tear, a power of two. 0 if a write is all or nothing. */
  sectorSize: number;
  /** Publishers are blocked when `free` is below this, and refused at half of it. */
  reserve: number;
}

/**
 * Where a broker keeps its journal: numbered segments of bytes. A change must be durable when its promise resolves. A
 * rejection stops the broker, except as `read` says. One `write` or `truncate` runs at a time, beside reads and one `remove`.
 */
export interface Storage {
  /** The storage's name in errors and warnings. It must not contain a password. */
  readonly name: string;
  /** How many servers have a change when its promise resolves, if the storage can have mirrors. */
  readonly copies?: number;
  /**
   * Takes sole ownership, creating the store if `create` is set. Rejects, saying who, if another has it. With `create`,
   * a removal that a killed owner left unfinished must be durable before the first change, unless its segment is listed.
   * Without `create`, only `read`, `free` and `close` follow, and nothing may be written.
   */
  open(options: { create: boolean }): Promise<{ segments: Segment[]; layout: Layout }>;
  /**
   * Appends to a segment, creating it if `offset` is 0. If `sectorSize` is not 0, it may instead repeat a segment's
   * last write, or start at the first sector boundary past its end. `bytes` is reused once the promise settles.
   */
  write(segment: number, offset: number, bytes: Uint8Array): Promise<void>;
  /**
   * Fills `into` from any range that has been written. To a check or a salvage, the `code` `EIO` means damage there. If
   * a part is lost for good, it may fill in the rest and reject with the `code` `LEVERET_DAMAGED`. A running broker then
   * reports the damage and goes on.
   */
  read(segment: number, offset: number, into: Uint8Array): Promise<void>;
  /** Cuts a segment to this size. */
  truncate(segment: number, size: number): Promise<void>;
  /** Deletes a segment. */
  remove(segment: number): Promise<void>;
  /** Gives up ownership. No other call is running, and none follows. */
  close(): Promise<void>;
  /** Called once it is open. `onLost` stops the broker, for a failure that comes between calls. */
  watch?(onLost: (error: Error) => void): void;
  /** How many more bytes it could take. */
  free?(): number | Promise<number>;
  /** `write`, for a process that is exiting. It may repeat a write that is still running. */
  writeSync?(segment: number, offset: number, bytes: Uint8Array): void;
  /** `read`, for a process that is exiting while a client's command waits for a stored message. */
  readSync?(segment: number, offset: number, into: Uint8Array): void;
}

export function isStorage(value: unknown): value is Storage {
  const calls = ['open', 'write', 'read', 'truncate', 'remove', 'close'] as const;
  return calls.every((name) => typeof (value as Storage | undefined)?.[name] === 'function');
}
