// Prints the spans that OpenTelemetry's own instrumentation of amqplib records, through each API.
const { once } = require('node:events');
const { createServer } = require('node:net');
const { promisify } = require('node:util');
const { AmqplibInstrumentation } = require('@opentelemetry/instrumentation-amqplib');
const { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } = require('@opentelemetry/sdk-trace-node');
const { TestBroker } = require('leveret/testing');

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();
new AmqplibInstrumentation().setTracerProvider(provider);

async function main(api) {
  const trap = createServer((socket) => socket.destroy());
  await once(trap.listen(0, '127.0.0.1'), 'listening');
  const url = `amqp://127.0.0.1:${trap.address().port}`;
  const broker = await TestBroker.open({ url });
  const call = (on, name, ...args) => (api === 'amqplib' ? on[name](...args) : promisify(on[name]).apply(on, args));
  const model = await call(require(api), 'connect', url);
  for (const kind of ['createChannel', 'createConfirmChannel']) {
    const channel = await call(model, kind);
    await call(channel, 'assertQueue', kind, {});
    await call(channel, 'consume', kind, (message) => channel.ack(message), {});
    channel.sendToQueue(kind, Buffer.from('hello'));
    await broker.idle();
  }
  await provider.forceFlush();
  const spans = exporter.getFinishedSpans();
  const nameOf = (id) => spans.find((span) => span.spanContext().spanId === id)?.name;
  const describe = ({ name, attributes, parentSpanContext }) =>
    `${name} at ${attributes['server.address']}, after ${nameOf(parentSpanContext?.spanId) ?? 'nothing'}`;
  console.log(spans.map(describe).sort().join('\n'));
  await broker.close();
  trap.close();
}

main(process.argv[2]);
