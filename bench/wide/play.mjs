// Plays a workload on a stage, in Node or in a page. A stage is one broker, ready for one run:
//   connect(), close()   a connection, and the end of the run
//   shutDown(), boot()   the two halves of a restart
//   advance(ms)          moves its clock, if that is manual
//   stored()             the bytes in its folder, if it has one
//   onTiming(isOn)       is told when a timed part starts and ends, if it cares
import * as workloads from './workloads.mjs';

const BY_NAME = new Map(Object.entries(workloads));
export const TIMES = 10;

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** What a workload is given. It deletes the queues and exchanges that it hands out. */
class Rig {
  seconds = 0;
  #stage;
  #deletions = [];
  #prefix = `bench.${Math.random().toString(36).slice(2)}`;

  constructor(stage) {
    this.#stage = stage;
    this.advance = stage.advance;
    this.stored = stage.stored;
  }

  async connect() {
    this.connection = await this.#stage.connect();
    this.channel = await this.connection.createChannel();
  }

  async queue(options) {
    const name = this.#newName(() => this.channel.deleteQueue(name));
    await this.channel.assertQueue(name, options);
    return name;
  }

  async exchange(type, options) {
    const name = this.#newName(() => this.channel.deleteExchange(name));
    await this.channel.assertExchange(name, type, { durable: false, ...options });
    return name;
  }

  #newName(deletion) {
    return `${this.#prefix}.${this.#deletions.push(deletion)}`;
  }

  async timed(act) {
    await this.#stage.onTiming?.(true);
    const start = performance.now();
    const result = await act();
    this.seconds += (performance.now() - start) / 1000;
    await this.#stage.onTiming?.(false);
    return result;
  }

  async shutDown() {
    await this.connection.close();
    await this.#stage.shutDown();
  }

  async boot() {
    await this.#stage.boot();
    await this.connect();
  }

  async close() {
    for (const deletion of this.#deletions) await deletion();
    await this.connection.close();
    await this.#stage.close();
  }
}

/** Resolves to `{ count, seconds }`. `workload` is a function, or the name of one in workloads.mjs. */
export async function play(stage, { workload, options, count, width = 0 }, scale = 1) {
  const rig = new Rig(stage);
  const sizes = { ...options, count: count * scale, width: width * scale };
  await rig.connect();
  const result = await (BY_NAME.get(workload) ?? workload)(rig, sizes);
  await rig.close();
  return { count: typeof result === 'number' ? result : sizes.count, seconds: rig.seconds };
}

/** Operations a second: the median of three runs after two to warm up, and one run at ten times the size. */
export async function measureOn(openStage, job) {
  const rate = async (scale) => {
    const { count, seconds } = await play(await openStage(), job, scale);
    return count / seconds;
  };
  // A restart of RabbitMQ takes seconds, and leaves nothing warm.
  if (job.side === 'RabbitMQ' && job.workload === 'recovery') return { usual: await rate(1) };
  await rate(1);
  await rate(1);
  const usual = median([await rate(1), await rate(1), await rate(1)]);
  return { usual, large: job.isReference ? undefined : await rate(TIMES) };
}

/** The stage of a broker in this process or page. */
export async function localStage({ Broker, ManualClock }, location, { engine, needs }) {
  const clock = needs === 'clock' ? new ManualClock() : undefined;
  const stage = {
    async boot() {
      stage.broker = await Broker.open(location, { engine, clock, memoryLimit: 2 ** 30, maxMessageSize: 16 << 20 });
    },
    shutDown: () => stage.broker.close(),
    close: () => stage.broker.close(),
    connect: () => stage.broker.connect(),
    advance: (milliseconds) => clock.advance(milliseconds),
  };
  await stage.boot();
  return stage;
}
