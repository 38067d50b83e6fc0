import 'reflect-metadata';
import assert from 'node:assert/strict';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, EventPattern, MessagePattern, RpcException, Transport } from '@nestjs/microservices';
import { firstValueFrom } from 'rxjs';
import { decorate } from './decorate.mjs';
import { until, untilQueue } from './stage.mjs';

async function withService(url, use) {
  const events = [];
  class Calculator {
    divide([a, b]) {
      if (b === 0) throw new RpcException('division by zero');
      return a / b;
    }
    note(event) {
      events.push(event);
    }
  }
  decorate(Calculator, 'divide', MessagePattern('divide'));
  decorate(Calculator, 'note', EventPattern('note'));
  Controller()(Calculator);
  class App {}
  Module({ controllers: [Calculator] })(App);

  const socketOptions = { reconnectTimeInSeconds: 0.01 };
  const settings = { transport: Transport.RMQ, options: { urls: [url], queue: 'calculator', socketOptions } };
  const service = await NestFactory.createMicroservice(App, { ...settings, logger: false, abortOnError: false });
  const client = ClientProxyFactory.create(settings);
  try {
    await service.listen();
    await use({ client, events, divide: (...pair) => firstValueFrom(client.send('divide', pair)) });
  } finally {
    await client.close();
    await service.close();
  }
}

export default {
  'answers calls and takes events': ({ url }) =>
    withService(url, async ({ client, events, divide }) => {
      assert.deepEqual(await Promise.all([divide(6, 3), divide(1, 4)]), [2, 0.25]);
      await firstValueFrom(client.emit('note', 'paid'));
      await until(() => events.join() === 'paid');
    }),

  "gives a handler's error to the caller": ({ url }) =>
    withService(url, ({ divide }) => assert.rejects(divide(1, 0), { message: 'division by zero' })),

  'serves again after a restart': ({ broker, url }) =>
    withService(url, async ({ divide }) => {
      await broker.restart();
      await untilQueue(broker, 'calculator', { consumers: 1 });
      assert.equal(await divide(9, 3), 3);
    }),
};
