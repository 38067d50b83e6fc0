// A confirm means that the message is on disk. A publisher is killed right after one, and the message is still there.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect } from 'leveret';

async function publishAndDie(folder) {
  const connection = await connect(`file:${folder}`);
  const chnl = await connection.createConfirmChannel();
  await chnl.assertQueue('orders', { durable: true });
  chnl.sendToQueue('orders', Buffer.from('order 42'), { persistent: true });
  await chnl.waitForConfirms();
  process.stdout.write('publisher: "order 42" is confirmed\n', () => process.kill(process.pid, 'SIGKILL'));
}

async function survive() {
  const folder = mkdtempSync(join(tmpdir(), 'leveret-example-'));
  const [code, signal] = await once(fork(fileURLToPath(import.meta.url), [folder]), 'exit');
  console.log(`publisher: ended by ${signal ?? `exit code ${code}`}`);

  const connection = await connect(`file:${folder}`);
  const chnl = await connection.createChannel();
  const msg = await chnl.get('orders');
  console.log(`survivor:  "${msg.content}" is still in the queue`);
  chnl.ack(msg);
  await connection.close();
  rmSync(folder, { recursive: true });
}

await (process.argv[2] ? publishAndDie(process.argv[2]) : survive());
