import type { Buffer } from 'node:buffer';

/** What a pipe tells its owner. */
export interface PipeEvents {
  /** The owner may keep the bytes. */
  data(bytes: Buffer): void;
  /** `buffered` has come down. */
  drain(): void;
  /** The last event. */
  close(error?: Error): void;
}

/** An open stream of bytes in both directions: a socket, a WebSocket, or a way to another tab. */
export interface Pipe {
  /** Bytes that have been written and have not left yet. */
  readonly buffered: number;
  listen(events: PipeEvents): void;
  /** Keeps the bytes until they have left. */
  write(bytes: Buffer): void;
  /** Stops or resumes `data`, as far as the pipe can. */
  setPaused(isPaused: boolean): void;
  /** Closes it once what was written has left. */
  end(): void;
  /** Closes it now. */
  destroy(): void;
}
