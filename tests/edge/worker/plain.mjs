// A worker with no Durable Object, whose requests share one broker in memory.
import { connect } from 'leveret';

export class Subject {}

export default {
  async fetch() {
    const connection = await connect('memory:shared');
    const channel = await connection.createChannel();
    await channel.assertQueue('jobs');
    channel.sendToQueue('jobs', new Uint8Array(1));
    const { messageCount } = await channel.checkQueue('jobs');
    await connection.close();
    return Response.json(messageCount);
  },
};
