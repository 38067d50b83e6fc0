// The stages in Node: Leveret in this process, Leveret in another, and RabbitMQ. play.mjs says what a stage is.
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { Broker, connect } from 'leveret';
import { ManualClock } from 'leveret/testing';
import { folderSize } from '../disk.mjs';
import { localStage, measureOn } from './play.mjs';

const RABBITMQ = fileURLToPath(new URL('../../tests/support/rabbitmq', import.meta.url));

const byAmqplib = async (url) => (await import('amqplib')).connect(url, { noDelay: true });

export const openLocal = (location, job) => localStage({ Broker, ManualClock }, location, job);

/** Gives `open` a new location, which is a folder if the job needs one. */
async function withStorage({ needs, folder }, open) {
  if (needs !== 'disk') return open('memory:');
  const own = mkdtempSync(join(folder, 'run-'));
  const stage = await open(pathToFileURL(own).href);
  const close = () => stage.close().then(() => rmSync(own, { recursive: true }));
  return { ...stage, close, stored: () => folderSize(own) };
}

export function inProcess(job, engine) {
  return withStorage(job, async (location) => {
    const stage = await openLocal(location, { engine, needs: job.needs });
    if (job.needs === 'amqplib') stage.connect = async () => byAmqplib((await stage.broker.listen({ port: 0 })).url);
    return stage;
  });
}

/** The process of server.mjs. It serves one run after another, so that it warms up as the client does. */
let server;

async function ask(call, ...args) {
  const execArgv = process.execArgv.map((flag) => flag.replace(/\.cpuprofile$/, '-server$&'));
  server ??= fork(new URL('server.mjs', import.meta.url), { execArgv }).on('exit', (code, signal) => {
    if (code !== 0) throw new Error(`The server ended with ${signal ?? code}`);
  });
  server.send({ call, args });
  return (await once(server, 'message'))[0].result;
}

async function endServer() {
  if (!server) return;
  server.disconnect();
  await once(server, 'exit');
  server = undefined;
}

function overTcp(job, client) {
  return withStorage(job, async (location) => {
    let url;
    const boot = async () => {
      url = await ask('open', location, { engine: 'native', needs: job.needs });
    };
    await boot();
    return {
      boot,
      shutDown: () => ask('close').then(endServer),
      close: () => ask('close'),
      connect: () => client(url),
      advance: (milliseconds) => ask('advance', milliseconds),
    };
  });
}

function onRabbitMq({ url }) {
  const control = (verb) => promisify(execFile)(RABBITMQ, [verb, new URL(url).port]);
  return { boot: () => control('start'), shutDown: () => control('stop'), close() {}, connect: () => byAmqplib(url) };
}

const STAGES = {
  native: (job) => inProcess(job, 'native'),
  wasm: (job) => inProcess(job, 'wasm'),
  tcp: (job) => overTcp(job, job.needs === 'amqplib' ? byAmqplib : connect),
  'tcp-amqplib': (job) => overTcp(job, byAmqplib),
  RabbitMQ: onRabbitMq,
};

export function measure(job) {
  return measureOn(() => STAGES[job.side](job), job).finally(endServer);
}
