import assert from 'node:assert/strict';
import cluster from 'node:cluster';
import { once } from 'node:events';
import { test } from 'node:test';
import { Broker } from 'leveret';

if (cluster.isWorker) {
  const broker = await Broker.open('memory:');
  process.send((await broker.listen({ port: 0 })).port);
} else {
  test("each of a cluster's workers gets a port of its own for its broker", async (t) => {
    const workers = [cluster.fork(), cluster.fork()];
    for (const worker of workers) t.after(() => worker.kill());
    const [[first], [second]] = await Promise.all(workers.map((worker) => once(worker, 'message')));
    assert.notEqual(first, second);
  });
}
