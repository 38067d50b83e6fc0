// What must hold beside the fake timers of Jest and of Vitest. `load` gives a newly loaded copy of the package.
const assert = require('node:assert/strict');

async function openQueue(broker, options) {
  const channel = await (await broker.connect()).createChannel();
  await channel.assertQueue('out');
  await channel.assertQueue('in', { deadLetterExchange: '', deadLetterRoutingKey: 'out', ...options });
  return channel;
}

module.exports = function register(test, timers, load) {
  const faking = (name, run) => test(name, () => run().finally(() => timers.useRealTimers()));

  for (const order of ['before', 'after']) {
    for (const engine of ['native', 'wasm']) {
      faking(`the ${engine} broker keeps real time with timers faked ${order} it loads`, async () => {
        if (order === 'before') timers.useFakeTimers();
        const { TestBroker } = await load('leveret/testing');
        if (order === 'after') timers.useFakeTimers();
        const broker = await TestBroker.open({ engine, clock: 'system' });
        const channel = await openQueue(broker, { messageTtl: 5 });
        channel.sendToQueue('in', Buffer.from('late'), { headers: { bytes: Buffer.from('b'), list: [{ a: 1 }] } });
        const { properties } = await new Promise((resolve) => channel.consume('out', resolve));
        assert.equal(`${properties.headers.bytes}${properties.headers.list[0].a}`, 'b1');
        await broker.restart();
        assert.equal((await broker.queues()).length, 2);
        await broker.close();
      });
    }
  }

  faking('fractions of a millisecond add up', async () => {
    const { ManualClock } = await load('leveret/testing');
    timers.useFakeTimers({ now: 0 });
    const clock = new ManualClock(0);
    clock.drive(timers);
    for (let frame = 0; frame < 30; frame++) await clock.advance(1000 / 30);
    assert.equal(Date.now(), 1000);
  });

  faking("the program's timers and the broker's take turns in exact order", async () => {
    const { TestBroker } = await load('leveret/testing');
    timers.useFakeTimers({ now: 0 });
    const broker = await TestBroker.open();
    broker.clock.drive(timers);
    const channel = await openQueue(broker, { messageTtl: 1000 });
    const times = [];
    await channel.consume('out', async () => {
      times.push(`${Date.now()}=${broker.clock.now()}`);
      await new Promise((resolve) => process.nextTick(resolve));
      await new Promise((resolve) => setTimeout(resolve, 7));
      channel.sendToQueue('in', Buffer.from('again'));
    });
    channel.sendToQueue('in', Buffer.from('first'));
    await broker.clock.advance(3500);
    assert.equal(times.join(), '1000=1000,2007=2007,3014=3014');
    await broker.clock.advance(0.5);
    assert.equal(broker.clock.now(), 3500.5);
    await broker.close();
  });

  faking('a clock says when the timers are not fake, and outlives a timer that throws', async () => {
    const clock = new (await load('leveret/testing')).ManualClock(0);
    clock.drive(timers);
    await assert.rejects(clock.advance(1), /useFakeTimers/);
    timers.useFakeTimers({ now: 0 });
    setTimeout(() => assert.fail('from a timer'), 10);
    await assert.rejects(clock.advance(20), /from a timer/);
    assert.equal(clock.now(), Date.now());
    await clock.advance(40 * 86_400_000);
    assert.equal(clock.now(), Date.now());
  });
};
