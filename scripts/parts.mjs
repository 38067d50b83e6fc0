/** Runs the parts that the command line names, or all of them, and stops at the first that fails. */
export async function runParts(parts) {
  const names = Object.keys(parts);
  const asked = process.argv.length > 2 ? process.argv.slice(2) : names;
  const unknown = asked.find((name) => !names.includes(name));
  if (unknown !== undefined) fail(`There is no part '${unknown}'. The parts are ${names.join(', ')}.`);
  for (const name of asked) {
    try {
      await parts[name]();
    } catch (error) {
      if (error.code === 'ENOENT' && error.syscall?.startsWith('spawn')) {
        fail(`Cannot find '${error.path}'. Building Leveret needs Node 20 or later, and Rust from https://rustup.rs.`);
      }
      // A program that failed has said why, and our own stack would only bury that.
      if (error.status) fail(error.message);
      throw error;
    }
  }
}

function fail(message) {
  console.error(message);
  process.exit(1);
}
