import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { root, runNode } from '../support/program.mjs';

const OUTPUTS = {
  'confirms-and-returns.mjs': [
    'first order: acked',
    'one too many: message nacked',
    'misspelt queue: returned, NO_ROUTE',
    'misspelt queue: acked',
  ],
  'dead-letters.mjs': [
    '"malformed" left jobs: rejected',
    '"pushed out" left jobs: maxlen',
    '"never picked up" left jobs: expired',
  ],
  'dying-consumer.mjs': [
    'first got "resize photo", redelivered: false',
    'first dies without an ack',
    'second got "resize photo", redelivered: true',
    'ready 0, unacked 0, acked 1',
  ],
  'forgotten-ack.mjs': [
    'sent to a@example.com',
    'mailer/sender has held "nobody" for 90 s',
    '"b@example.com" waits behind it',
  ],
  'killed-process.mjs': [
    'publisher: "order 42" is confirmed',
    'publisher: ended by SIGKILL',
    'survivor:  "order 42" is still in the queue',
  ],
  'qos.mjs': [
    '10 per consumer: a holds 10, b holds 10',
    '10 per channel: a holds 5, b holds 5',
    '10 per consumer, 15 per channel: a holds 8, b holds 7',
  ],
  'worker.mjs': [
    'ack  Hello World1!',
    'ack  Hello World2!',
    'nack Hello World3!',
    'ack  Hello World3! (redelivered)',
    'ack  Hello World4!',
    'ack  Hello World5!',
  ],
};

describe('js-examples', () => {
  it('has no example without an expected output', () => {
    const examples = readdirSync(join(root, 'js-examples')).filter((name) => name.endsWith('.mjs'));
    assert.deepEqual(examples.sort(), Object.keys(OUTPUTS).sort());
  });

  for (const [name, lines] of Object.entries(OUTPUTS)) {
    it(name, () => assert.equal(runNode([join('js-examples', name)]), `${lines.join('\n')}\n`));
  }
});
