// In wasm a panic is a trap, and its message is never seen. This removes the code and the data that would word it.

/** The standard library's functions that never return. */
const PANICS =
  /^(core|alloc|std)\b.*(::panicking::|_fail(ed|_rt)?($|::)|::capacity_overflow|::handle(_alloc)?_error|::panic_)/;

/** Zeroes the names of source files, and the locations in them: an address, a length, a line and a column. */
function eraseLocations(data, address) {
  const paths = new Map();
  for (let at = 0; at + 16 <= data.length; at += 4) {
    const [start, length] = [data.readUInt32LE(at) - address, data.readUInt32LE(at + 4)];
    if (start < 0 || length > 512 || !/^[ -~]+\.rs\0$/.test(data.toString('latin1', start, start + length + 1)))
      continue;
    paths.set(start, length);
    data.fill(0, at, at + 16);
  }
  for (const [start, length] of paths) data.fill(0, start, start + length);
}

/** Takes a module that still has its names. */
export async function withBareTraps(bytes) {
  const { default: binaryen } = await import('binaryen');
  const module = binaryen.readBinary(bytes);
  for (let index = 0; index < module.getNumFunctions(); index++) {
    const one = module.getFunctionByIndex(index);
    if (PANICS.test(binaryen.getFunctionInfo(one).name)) binaryen.Function.setBody(one, module.unreachable());
  }
  binaryen.setDebugInfo(true);
  const result = Buffer.from(module.emitBinary());
  const { offset, data } = module.getDataSegmentInfo(module.getDataSegment('.rodata'));
  const start = result.indexOf(Buffer.from(data));
  eraseLocations(result.subarray(start, start + data.byteLength), offset);
  return result;
}
