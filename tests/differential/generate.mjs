// Makes the sequence of a seed while playing it, so that each step can use the delivery tags seen so far.
import { recordStep } from '../conformance/interpreter.mjs';
import { bind, connect, declareExchange, declareQueue, MOVES, openChannel, prefetch, publish } from './moves.mjs';
import { raceOf } from './races.mjs';
import { Random } from './random.mjs';
import { publishedTo } from './reach.mjs';
import { World } from './world.mjs';

class Sequence {
  steps = [];
  world = new World();

  constructor(seed, replay) {
    this.random = new Random(seed);
    this.replay = replay;
  }

  /** Plays what the move proposes, unless that is nothing or a race. Resolves to the recorded step, if any. */
  async attempt(move) {
    const { random, world } = this;
    const proposal = move({ random, world, channel: random.pick(world.channels.values()) });
    if (!proposal || raceOf(world, proposal)) return undefined;
    if (proposal.step.op === 'publish' && proposal.step.args[3].expiration === '0') {
      for (const queue of publishedTo(world, proposal.step)) queue.mayExpire = true;
    }
    const step = await recordStep(this.replay, proposal.step);
    this.steps.push(step);
    world.learn(step);
    return step;
  }

  async repeat(move, low, high) {
    for (let left = this.random.between(low, high); left > 0; left--) await this.attempt(move);
  }

  async setUp() {
    await this.repeat(connect, 1, 2);
    await this.repeat(openChannel, 2, 3);
    await this.repeat(declareExchange, 0, 2);
    await this.repeat(declareQueue, 2, 3);
    await this.repeat(bind, 2, 4);
    await this.repeat(prefetch, 0, 2);
    await this.repeat(publish, 0, 2);
  }

  async wander(count) {
    // Each seed stresses some moves and neglects others, which reaches states that an even mix seldom does.
    const moves = MOVES.map(([weight, move]) => [weight * this.random.pick([0.4, 1, 1, 2]), move]);
    for (const end = this.steps.length + count; this.steps.length < end; ) {
      if (!this.world.connections.size) await this.attempt(connect);
      await this.attempt(this.world.channels.size ? this.random.weighted(moves) : openChannel);
    }
  }

  // Whatever still waits in a queue would otherwise never be compared.
  async revealBacklogs() {
    for (const { name, owner } of [...this.world.queues.values()]) {
      const opened = await this.attempt((context) => openChannel(context, owner));
      if (!opened) return;
      const options = { consumerTag: this.world.freshName('rest'), noAck: true };
      const onFreshChannel = (op, ...args) => this.attempt(() => ({ step: { on: opened.as, op, args } }));
      const { result } = await onFreshChannel('checkQueue', name);
      if (result?.messageCount) await onFreshChannel('consume', name, options);
    }
  }
}

/** Plays the sequence of a seed through a `Replay`, and resolves to it as a recorded case. */
export async function generate(seed, replay) {
  const sequence = new Sequence(seed, replay);
  try {
    await sequence.setUp();
    await sequence.wander(sequence.random.between(18, 30));
    await sequence.revealBacklogs();
  } finally {
    await replay.end();
  }
  return { name: `differential/seed-${seed}`, about: `The random sequence of seed ${seed}.`, steps: sequence.steps };
}
