// What the workloads use of Node, for a page.
const POOL_SIZE = 8192;
let pool = new ArrayBuffer(0);
let poolUsed = 0;

/**
 * What the workloads use of Node's Buffer, pooled as that is. Every side gets it. The `buffer` package fills byte by
 * byte, which would take longer than the brokers do.
 */
class Bytes extends Uint8Array {
  static allocUnsafe(size) {
    if (poolUsed + size > pool.byteLength) [pool, poolUsed] = [new ArrayBuffer(Math.max(size, POOL_SIZE)), 0];
    poolUsed += size;
    return new Bytes(pool, poolUsed - size, size);
  }

  writeUInt32LE(value, at) {
    for (let byte = 0; byte < 4; byte++) this[at + byte] = value >>> (8 * byte);
  }

  readUInt32LE(at) {
    return (this[at] | (this[at + 1] << 8) | (this[at + 2] << 16) | (this[at + 3] << 24)) >>> 0;
  }
}

function setImmediate(run) {
  scheduler.postTask(run);
}

Object.assign(globalThis, { Buffer: Bytes, process: { pid: 0 }, setImmediate });
