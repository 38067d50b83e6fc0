// Follows one order through two queues. Needs @opentelemetry/api and @opentelemetry/sdk-trace-node.
import { AsyncLocalStorage } from 'node:async_hooks';
import { SpanKind, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { Broker } from 'leveret';
import { contextManagerOn, instrument } from './instrument.mjs';

const exporter = new InMemorySpanExporter();
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
const storage = new AsyncLocalStorage();
provider.register({ contextManager: contextManagerOn(storage) });
instrument(storage);

const broker = await Broker.open('memory:');
const channel = await (await broker.connect()).createChannel();
await channel.assertQueue('orders');
await channel.assertQueue('parcels');
await channel.consume('orders', async (order) => {
  await channel.checkQueue('parcels');
  channel.sendToQueue('parcels', order.content);
  channel.ack(order);
});
await channel.consume('parcels', (parcel) => channel.ack(parcel));

trace.getTracer('shop').startActiveSpan('checkout', (span) => {
  channel.sendToQueue('orders', Buffer.from('tea'));
  span.end();
});
await broker.idle();
await broker.close();
await provider.forceFlush();

function printChildren(parentId, indent) {
  for (const span of exporter.getFinishedSpans()) {
    if (span.parentSpanContext?.spanId !== parentId) continue;
    console.log(`${indent}${span.name} (${SpanKind[span.kind]})`);
    printChildren(span.spanContext().spanId, `${indent}  `);
  }
}
printChildren(undefined, '');
