import amqplib from 'amqplib';
import { runCase } from '../conformance/interpreter.mjs';
import { Replay } from '../conformance/replay.mjs';
import { startRabbitMq } from '../support/rabbitmq.mjs';
import { generate } from './generate.mjs';

const QUIET_MS = 25;
const TIMEOUT_MS = 120_000;

/** The real RabbitMQ. Without a URL it starts a node, but only once one is needed. */
export class Reference {
  #url;
  #port;
  #node;

  constructor({ url, port }) {
    this.#url = url;
    this.#port = port;
  }

  async generate(seed) {
    return generate(seed, new Replay(await this.#settings()));
  }

  /** Checks RabbitMQ against a recorded sequence. Resolves as `runCase` does. */
  async replay(sequence) {
    return runCase(sequence, await this.#settings());
  }

  /** The same actions with fresh observations, or undefined if they cannot be played. */
  async record(sequence) {
    const { ok, steps } = await runCase(sequence, { ...(await this.#settings()), record: true });
    return ok ? { ...sequence, steps } : undefined;
  }

  async close() {
    await (await this.#node)?.stop();
  }

  async #settings() {
    if (!this.#url) this.#node ??= startRabbitMq(this.#port);
    const url = this.#url ?? (await this.#node).url;
    return { connect: () => amqplib.connect(url, { noDelay: true }), quiet: QUIET_MS, timeout: TIMEOUT_MS };
  }
}
