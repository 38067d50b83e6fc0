// For suites that need a program which the build does not install.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';

/** Where a program is on PATH, or `undefined`. */
export function locate(program) {
  const paths = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, program));
  return paths.find((path) => existsSync(path));
}

export const isOnPath = (program) => locate(program) !== undefined;

/** Whether `tests/support/rabbitmq` has a RabbitMQ, or can install one. */
export function hasRabbitMq() {
  const prefix = process.env.RABBITMQ_PREFIX || join(homedir(), '.cache', 'rabbitmq-4.2.5');
  return existsSync(join(prefix, 'bin', 'rabbitmq-server')) || isOnPath('micromamba');
}

/**
 * Options for `describe` or `it`, as in `describe('…', needs('RabbitMQ', hasRabbitMq()), …)`. Without the program
 * the suite is skipped with the reason. With CI=true this throws instead, so that CI cannot pass by skipping.
 */
export function needs(program, isInstalled = isOnPath(program)) {
  if (isInstalled) return {};
  if (process.env.CI === 'true') throw new Error(`${program} is not installed, and no suite is skipped when CI=true`);
  return { skip: `${program} is not installed` };
}
