import type * as amqplib from 'amqplib';
import leveret, { Broker, type Channel, type ChannelModel, type ConfirmChannel, connect } from 'leveret';
import { ManualClock } from 'leveret/testing';

export const asModel = (model: ChannelModel): amqplib.ChannelModel => model;
export const asChannel = (channel: Channel): amqplib.Channel => channel;
export const asConfirmChannel = (channel: ConfirmChannel): amqplib.ConfirmChannel => channel;

// @ts-expect-error This would pass if the types had collapsed to `any`.
export const notConfirming = (channel: Channel): amqplib.ConfirmChannel => channel;

export async function work(message: amqplib.ConsumeMessage, options: amqplib.Options.Publish): Promise<number> {
  const model: amqplib.ChannelModel = await leveret.connect('memory:');
  await model.close();
  const channel = await (await connect('memory:')).createChannel();
  channel.sendToQueue('jobs', message.content, options);
  channel.ack(message);
  // @ts-expect-error A body is bytes.
  channel.sendToQueue('jobs', 'text');

  const broker = await Broker.open('memory:', { clock: new ManualClock(), engine: 'wasm' });
  broker.on('drop', (drop) => drop.reason satisfies string);
  return (await broker.queues())[0].ready;
}
