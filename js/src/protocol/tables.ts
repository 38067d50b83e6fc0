// Field tables, with amqplib's mapping between JavaScript values and wire types.
import type { Buffer } from 'node:buffer';
import type { Reader } from './reader';
import type { Writer } from './writer';

export type Table = Record<string, unknown>;

const MAX_TABLE_SIZE = 65536;

type PutNumber = (bytes: Buffer, value: number, at: number) => number;
const tagOf = (letter: string): number => letter.charCodeAt(0);
const numberType = (letter: string, put: PutNumber, ...names: string[]) =>
  names.map((name) => [name, { tag: tagOf(letter), put }] as const);

/** The types that `{ '!': type, value }` can name. Buffer's methods check the range. */
const NUMBER_TYPES = new Map([
  ...numberType('b', (bytes, n, at) => bytes.writeInt8(n, at), 'byte', 'int8'),
  ...numberType('B', (bytes, n, at) => bytes.writeUInt8(n, at), 'unsignedbyte', 'uint8'),
  ...numberType('s', (bytes, n, at) => bytes.writeInt16BE(n, at), 'short', 'int16'),
  ...numberType('u', (bytes, n, at) => bytes.writeUInt16BE(n, at), 'unsignedshort', 'uint16'),
  ...numberType('I', (bytes, n, at) => bytes.writeInt32BE(n, at), 'int', 'int32'),
  ...numberType('i', (bytes, n, at) => bytes.writeUInt32BE(n, at), 'unsignedint', 'uint32'),
  ...numberType('f', (bytes, n, at) => bytes.writeFloatBE(n, at), 'float'),
  ...numberType('d', (bytes, n, at) => bytes.writeDoubleBE(n, at), 'double', 'float64'),
  // The largest int64 rounds up to 2 ** 63 as a number.
  ...numberType(
    'l',
    (bytes, n, at) => bytes.writeBigInt64BE(n === 2 ** 63 ? 2n ** 63n - 1n : BigInt(n), at),
    'long',
    'int64',
  ),
]);

/** Writes a table behind its length. Inherited keys count, and `undefined` values are skipped. */
export function writeTable(writer: Writer, table: object): void {
  writeNested(writer, table, writer.position + MAX_TABLE_SIZE);
}

function writeNested(writer: Writer, table: object, limit: number): void {
  const start = startContainer(writer, limit);
  writeEntries(writer, table, limit);
  writer.patchLength(start);
}

/** Writes a table without its length. Past the position `limit` it throws. */
export function writeEntries(writer: Writer, table: object, limit: number): void {
  for (const key in table) {
    const value = (table as Table)[key];
    if (value === undefined) continue;
    if (!writer.tryShortString(key)) throw new RangeError(`The key '${key.slice(0, 32)}…' is longer than 255 bytes`);
    writeValue(writer, value, limit);
  }
}

function startContainer(writer: Writer, limit: number): number {
  checkSize(writer.position + 4, limit);
  writer.reserve(4);
  writer.at += 4;
  return writer.position;
}

function checkSize(position: number, limit: number): void {
  if (position > limit) {
    throw new RangeError(
      `Encoded field table (headers or arguments) exceeds the ${MAX_TABLE_SIZE} byte encoding buffer`,
    );
  }
}

function writeValue(writer: Writer, value: unknown, limit: number): void {
  if (typeof value === 'object' && value !== null && Object.hasOwn(value, '!')) {
    writeAs(writer, (value as Table)['!'], (value as Table).value, limit);
  } else {
    writeAs(writer, typeof value, value, limit);
  }
  checkSize(writer.position, limit);
}

function writeAs(writer: Writer, type: unknown, value: unknown, limit: number): void {
  writer.reserve(9);
  const { bytes } = writer;
  switch (type) {
    case 'string':
      if (typeof value !== 'string')
        throw new TypeError(`A value of type 'string' must be a string; got ${typeof value}`);
      bytes[writer.at++] = tagOf('S');
      writer.longString(value as string);
      break;
    case 'number':
      writeNumber(writer, value as number);
      break;
    case 'boolean':
      bytes[writer.at++] = tagOf('t');
      bytes[writer.at++] = value ? 1 : 0;
      break;
    case 'table':
      if (typeof value !== 'object' || value === null || Array.isArray(value) || value instanceof Uint8Array) {
        throw new TypeError('The value of an explicit table must be a table');
      }
      writeObject(writer, value, limit);
      break;
    case 'object':
      writeObject(writer, value as object | null, limit);
      break;
    case 'timestamp':
      bytes[writer.at++] = tagOf('T');
      writer.uint64(value as number | bigint);
      break;
    case 'decimal':
      writeDecimal(writer, value as { places: number; digits: number });
      break;
    default:
      writeNumberAs(writer, type as string, value as number);
  }
}

function writeNumber(writer: Writer, value: number): void {
  const { bytes, view, at } = writer;
  if ((value << 24) >> 24 === value) {
    bytes[at] = tagOf('b');
    view.setInt8(at + 1, value);
    writer.at = at + 2;
  } else if ((value << 16) >> 16 === value) {
    writeNumberAs(writer, 'int16', value);
  } else if ((value | 0) === value) {
    writeNumberAs(writer, 'int32', value);
  } else {
    const isInt64 = Number.isInteger(value) && value >= -(2 ** 63) && value < 2 ** 63;
    writeNumberAs(writer, isInt64 ? 'int64' : 'double', value);
  }
}

function writeNumberAs(writer: Writer, name: string, value: number): void {
  const type = NUMBER_TYPES.get(name);
  if (!type) throw new TypeError(`Unknown type to encode: ${name}`);
  writer.bytes[writer.at] = type.tag;
  writer.at = type.put(writer.bytes, value, writer.at + 1);
}

function writeDecimal(writer: Writer, value: { places: number; digits: number }): void {
  if (!(value?.digits !== undefined && value.places >= 0 && value.places < 256)) {
    throw new TypeError(`Decimal value must be {'places': 0..255, 'digits': uint32}, got ${JSON.stringify(value)}`);
  }
  writer.bytes[writer.at] = tagOf('D');
  writer.bytes[writer.at + 1] = value.places;
  writer.at = writer.bytes.writeUInt32BE(value.digits, writer.at + 2);
}

function writeObject(writer: Writer, value: object | null, limit: number): void {
  if (value === null) {
    writer.bytes[writer.at++] = tagOf('V');
  } else if (value instanceof Uint8Array) {
    writer.bytes[writer.at++] = tagOf('x');
    writer.longBytes(value);
  } else if (Array.isArray(value)) {
    writer.bytes[writer.at++] = tagOf('A');
    const start = startContainer(writer, limit);
    for (const item of value) writeValue(writer, item, limit);
    writer.patchLength(start);
  } else {
    writer.bytes[writer.at++] = tagOf('F');
    writeNested(writer, value, limit);
  }
}

/** A copy of `base` with the defined values of `overrides` in it. */
export function mergeTables(base: Table | null | undefined, overrides: Table): Table {
  const merged: Table = Object.create(null);
  for (const key in checkTable(base, 'arguments')) merged[key] = base?.[key];
  for (const key in overrides) if (overrides[key] !== undefined) merged[key] = overrides[key];
  return merged;
}

export function checkTable(value: unknown, field: string): Table | undefined {
  if (value && typeof value !== 'object') throw new TypeError(`Field '${field}' is the wrong type; must be an object`);
  return (value || undefined) as Table | undefined;
}

export function readTable(reader: Reader): Table {
  return readEntries(reader, reader.uint32() + reader.at);
}

export function readEntries(reader: Reader, end: number): Table {
  const table: Table = {};
  while (reader.at < end) {
    const key = reader.name();
    const value = readValue(reader);
    if (key !== '__proto__') table[key] = value;
    else Object.defineProperty(table, key, { value, enumerable: true, writable: true, configurable: true });
  }
  return table;
}

function readValue(reader: Reader): unknown {
  const tag = reader.uint8();
  return reader.namesTypes ? readNamed(reader, tag) : readAs(reader, String.fromCharCode(tag));
}

/** A number comes as `{ '!': type, value }`, so that writing it gives the same bytes. */
function readNamed(reader: Reader, tag: number): unknown {
  if (tag === tagOf('l') || tag === tagOf('L')) return { '!': 'long', value: reader.view.getBigInt64(reader.skip(8)) };
  if (tag === tagOf('T')) return { '!': 'timestamp', value: reader.view.getBigUint64(reader.skip(8)) };
  const value = readAs(reader, String.fromCharCode(tag));
  const [name] = [...NUMBER_TYPES].find(([, type]) => type.tag === tag) ?? [];
  return name ? { '!': name, value } : value;
}

function readAs(reader: Reader, tag: string): unknown {
  const { view } = reader;
  switch (tag) {
    case 'S':
      return reader.longString();
    case 'b':
      return view.getInt8(reader.skip(1));
    case 's':
      return view.getInt16(reader.skip(2));
    case 'I':
      return view.getInt32(reader.skip(4));
    case 't':
      return reader.uint8() !== 0;
    case 'l':
    case 'L':
      return view.getInt32(reader.skip(4)) * 2 ** 32 + reader.uint32();
    case 'd':
      return view.getFloat64(reader.skip(8));
    case 'F': {
      // Wrapped, so that publishing it again does not take its '!' key for a type.
      const table = readTable(reader);
      return Object.hasOwn(table, '!') ? { '!': 'table', value: table } : table;
    }
    case 'A': {
      const end = reader.uint32() + reader.at;
      const items: unknown[] = [];
      while (reader.at < end) items.push(readValue(reader));
      return items;
    }
    case 'T':
      return { '!': 'timestamp', value: reader.uint64() };
    case 'V':
      return null;
    case 'x':
      return reader.longBytes();
    case 'B':
      return reader.uint8();
    case 'u':
      return reader.uint16();
    case 'i':
      return reader.uint32();
    case 'f':
      return view.getFloat32(reader.skip(4));
    case 'D':
      return { '!': 'decimal', value: { places: reader.uint8(), digits: reader.uint32() } };
    default:
      throw new TypeError(`Unexpected type tag "${tag}"`);
  }
}
