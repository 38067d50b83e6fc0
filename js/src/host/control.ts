// Requests and replies as the field tables of `engine/src/control.rs`.
import type { Buffer } from 'node:buffer';
import { Reader } from '../protocol/reader';
import { readEntries, writeEntries } from '../protocol/tables';
import { Writer } from '../protocol/writer';
import { Blocks } from './blocks';
import { CONTROL_LINK, type Engine } from './engine';

export interface Reply {
  answer?: unknown;
  refused?: string;
}

export function encodeOptions(options: object): Buffer {
  const writer = new Writer(512);
  writeEntries(writer, options, Infinity);
  return writer.detach();
}

/** One engine's way in for everything that is not a client's frames. */
export class Control {
  private readonly writer = new Writer(256);
  private readonly reader = new Reader();
  private readonly blocks = new Blocks();

  /** It stands apart from `send`, because an argument that cannot be encoded does not mean that the engine is broken. */
  prepare(request: string, args: object | undefined, namesTypes: boolean): void {
    this.reader.namesTypes = namesTypes;
    this.writer.begin();
    writeEntries(this.writer, { request }, Infinity);
    if (args) writeEntries(this.writer, args, Infinity);
  }

  send(engine: Engine, monotonic: number, wall: number): Reply {
    const { writer, blocks } = this;
    engine.write(CONTROL_LINK, writer.bytes, writer.at);
    engine.request(monotonic, wall);
    blocks.take(engine, CONTROL_LINK);
    return readEntries(this.reader.open(blocks.bytes, blocks.start), blocks.end);
  }
}
