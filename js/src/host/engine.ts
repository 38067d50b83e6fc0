import type { Buffer } from 'node:buffer';
import type { HostOptions, Request, Response } from './generated';

/** Which build of the Rust engine runs a broker. */
export type EngineName = 'native' | 'wasm';

/** The calls that both bindings offer. `engine/src/engine/mod.rs` documents them. */
export interface Engine {
  write(link: number, bytes: Uint8Array, length: number): void;
  /** Returns the first event. */
  turn(monotonic: number, wall: number): number;
  poll(): number;
  /** Returns the length of the link's output, and moves it into `into` if it fits. */
  read(link: number, into: Buffer, offset: number): number;
  /** Fills in the fields of the `Status` of `engine/src/event.rs`. */
  status(into: Float64Array): void;
  nextOperation(into: Uint32Array): boolean;
  /** Returns the number of the last durable batch. */
  finishOperation(operation: Uint32Array): number;
  request(monotonic: number, wall: number, request: Request): Response;
  free(): void;
}

/** A loaded binding. */
export interface Binding {
  readonly name: EngineName;
  create(options: HostOptions): Engine;
}

// An event has its kind in the low four bits, and its link above them. 0 says that the engine is idle.
export const BUSY = 1;
export const OUTPUT = 2;
export const BACKLOGGED = 3;
export const ENDED = 4;
export const STATUS = 5;
export const DROPS = 6;
export const STORAGE = 7;
export const LOGIN = 8;
export const HINTS = 9;
export const STALLED = 10;
export const RESUMED = 11;
export const DAMAGE = 12;

/** Milliseconds between the ticks that heartbeats are counted in. */
export const TICK = 250;

/** The link through which the journal's bytes pass. */
export const STORAGE_LINK = 2 ** 24 - 1;
