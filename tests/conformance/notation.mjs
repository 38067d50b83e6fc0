// Converts between the JSON notation of a case and what a client sends and receives.
import { isObject, pick } from './objects.mjs';

const isBytes = (v) => ArrayBuffer.isView(v);
const hex = (bytes) => Array.from(bytes, (b) => b.toString(16).padStart(2, '0')).join('');

export function bytesOf(spec) {
  if (typeof spec === 'string') return new TextEncoder().encode(spec);
  if ('$fill' in spec) return Uint8Array.from({ length: spec.$fill }, (_, i) => i % 251);
  return Uint8Array.from(spec.$bytes.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

export function describeBody(bytes) {
  if (!isBytes(bytes)) return { $notBytes: typeof bytes };
  if (bytes.length > 256) {
    const wrong = bytes.findIndex((b, i) => b !== i % 251);
    return wrong < 0 ? { $fill: bytes.length } : { $length: bytes.length, $firstWrongByte: wrong };
  }
  const printable = !bytes.some((b) => b < 32);
  const text = new TextDecoder('utf-8', { ignoreBOM: true }).decode(bytes);
  return printable && !text.includes('\ufffd') ? text : { $bytes: hex(bytes) };
}

function describeValue(v) {
  if (isBytes(v)) return { $bytes: hex(v) };
  if (Array.isArray(v)) return v.map(describeValue);
  if (typeof v === 'bigint' || (typeof v === 'number' && !Number.isFinite(v))) return { $number: String(v) };
  if (!isObject(v)) return v;
  const keys = [];
  for (const key in v) if (v[key] !== undefined) keys.push(key);
  return Object.fromEntries(keys.sort().map((key) => [key, describeValue(v[key])]));
}

export function describeMessage(message, withShape) {
  const { fields = {}, properties: all = {} } = message;
  const { headers, ...properties } = describeValue(all ?? {});
  for (const death of Array.isArray(headers?.['x-death']) ? headers['x-death'] : []) {
    if (typeof death?.time?.value === 'number') death.time.value = '<time>';
  }
  const out = { tag: fields.deliveryTag, ...pick(fields, ['redelivered', 'exchange', 'routingKey']) };
  out.body = describeBody(message.content);
  if (Object.keys(properties).length) out.properties = properties;
  if (Object.keys(headers ?? {}).length) out.headers = headers;
  if (withShape) {
    out.shape = { fields: Object.keys(fields).sort(), properties: Object.keys(all).sort(), headers: typeof headers };
  }
  return out;
}

export function describeError(error) {
  const message = String(error?.message ?? error);
  if (typeof error?.code !== 'number') return { client: message };
  const text = /with message "(.*)"$/s.exec(message)?.[1] ?? message;
  return { code: error.code, text, ...pick(error, ['classId', 'methodId']) };
}
