import 'reflect-metadata';
import assert from 'node:assert/strict';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { decorate } from './decorate.mjs';
import { until, untilQueue } from './stage.mjs';

// It requires Nest's ES modules, which must have finished loading by then.
const { AmqpConnection, Nack, RabbitMQModule, RabbitRPC, RabbitSubscribe } = await import('@golevelup/nestjs-rabbitmq');

async function withShop(uri, use) {
  const orders = [];
  class Shop {
    price({ count }) {
      return { total: count * 3 };
    }
    order({ item }) {
      if (!item) return new Nack(false);
      orders.push(item);
    }
  }
  const queueOptions = { deadLetterExchange: '', deadLetterRoutingKey: 'failed' };
  decorate(Shop, 'price', RabbitRPC({ exchange: 'shop', routingKey: 'price', queue: 'prices' }));
  decorate(Shop, 'order', RabbitSubscribe({ exchange: 'shop', routingKey: 'order.*', queue: 'orders', queueOptions }));
  Injectable()(Shop);
  const rabbit = RabbitMQModule.forRoot({
    uri,
    exchanges: [{ name: 'shop', type: 'topic' }],
    queues: [{ name: 'failed' }],
    connectionManagerOptions: { reconnectTimeInSeconds: 0.01 },
  });
  class App {}
  Module({ imports: [rabbit], providers: [Shop] })(App);

  const app = await NestFactory.createApplicationContext(App, { logger: false, abortOnError: false });
  await use({ amqp: app.get(AmqpConnection), orders }).finally(() => app.close());
}

export default {
  'answers a call through direct reply-to': ({ url }) =>
    withShop(url, async ({ amqp }) => {
      assert.equal((await amqp.request({ exchange: 'shop', routingKey: 'price', payload: { count: 4 } })).total, 12);
    }),

  'dead-letters what a subscriber refuses': ({ broker, url }) =>
    withShop(url, async ({ amqp, orders }) => {
      await amqp.publish('shop', 'order.new', { item: 'tea' });
      await amqp.publish('shop', 'order.new', {});
      await untilQueue(broker, 'failed', { ready: 1 });
      assert.deepEqual(orders, ['tea']);
    }),

  'subscribes again after a drop': ({ broker, url }) =>
    withShop(url, async ({ amqp, orders }) => {
      await broker.dropConnections();
      await untilQueue(broker, 'orders', { consumers: 1 });
      await amqp.publish('shop', 'order.new', { item: 'jam' });
      await until(() => orders.join() === 'jam');
    }),
};
