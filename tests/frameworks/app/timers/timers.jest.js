const { once } = require('node:events');
const { createServer } = require('node:net');
const { promisify } = require('node:util');

function load(name) {
  jest.resetModules();
  return require(name);
}

require('./cases.cjs')(test, jest, load);

test('a route outlives a reset of the modules', async () => {
  const trap = createServer((socket) => socket.destroy()).unref();
  await once(trap.listen(0, '127.0.0.1'), 'listening');
  const url = `amqp://127.0.0.1:${trap.address().port}`;
  const broker = await load('leveret/testing').TestBroker.open({ url });
  await (await (await load('amqplib').connect(url)).createChannel()).assertQueue('promises');
  const model = await promisify(load('amqplib/callback_api').connect)(url);
  const channel = await promisify(model.createChannel).call(model);
  await promisify(channel.assertQueue).call(channel, 'callbacks', {});
  expect((await broker.queues()).map(({ name }) => name)).toStrictEqual(['callbacks', 'promises']);
  await broker.close();
  trap.close();
});
