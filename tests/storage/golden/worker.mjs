// The worker of tests/edge/migration.test.mjs. It loads the segments that it is sent, and answers with a tour of them.
import { DurableObjectStorage } from 'leveret/durable-object';
import { load, tour } from './tour.mjs';

export class Subject {
  constructor(ctx) {
    this.storage = new DurableObjectStorage(ctx.storage);
  }

  async fetch(request) {
    try {
      await load(this.storage, (await request.json()).input);
      return Response.json({ result: await tour(this.storage) });
    } catch (error) {
      return Response.json({ error: error.stack });
    }
  }
}

export default {
  fetch: (request, env) => env.SUBJECT.getByName(new URL(request.url).pathname.split('/')[1]).fetch(request),
};
