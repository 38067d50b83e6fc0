import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter } from 'node:path';
import { it } from 'node:test';
import { isOnPath, needs } from '../support/outside.mjs';
import { depthOf, reportOf, serve } from './serve.mjs';

const JARS = ['amqp-client', 'slf4j-api', 'slf4j-nop'].map((name) => `/usr/share/java/${name}.jar`);
const options = needs('librabbitmq-client-java or a JDK', isOnPath('javac') && JARS.every((jar) => existsSync(jar)));

it("RabbitMQ's Java client hears confirms and blocking, and runs a transaction", options, async (t) => {
  const { broker, url } = await serve(t, { memoryLimit: 100_000 });
  assert.deepEqual(await reportOf('java', ['--class-path', JARS.join(delimiter), 'WithJava.java', url]), {
    confirms: ['ack', 'ack', 'ack', 'nack', 'nack'],
    blocking: ['blocked: low on memory', '300000 bytes', 'unblocked'],
    transaction: ['0 before the commit', '1 after it', 'kept'],
  });
  assert.deepEqual(await depthOf(broker, 'ledger'), { ready: 0, unacked: 0 });
});
