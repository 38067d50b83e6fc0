import { Broker } from 'leveret';
import { ManualClock } from 'leveret/testing';
import { runCase } from './interpreter.mjs';

/** Plays a case on a broker of its own, whose clock only `wait` steps move. Resolves as `runCase` does. */
export async function runOnLeveret(testCase, { location = 'memory:', engine, record } = {}) {
  const clock = new ManualClock();
  const broker = await Broker.open(location, { engine, clock });
  // Some cases lose dead letters on purpose, which would be a warning.
  broker.on('hint', () => {});
  try {
    return await runCase(testCase, {
      connect: () => broker.connect(),
      advance: (ms) => clock.advance(ms),
      idle: () => broker.idle(),
      record,
    });
  } finally {
    await broker.close();
  }
}
