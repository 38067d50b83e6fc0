// RabbitMQ nodes on loopback that form a cluster, and that can be killed and started again.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { homedir, tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { root } from '../support/program.mjs';
import { lastingPort, until } from './network.mjs';

const PROGRAMS = join(process.env.RABBITMQ_PREFIX || join(homedir(), '.cache', 'rabbitmq-4.2.5'), 'bin');

// Ctrl-C does not reach another process group, and only an exit runs the hooks that end it.
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => process.exit(1));

async function answers(port) {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(Boolean, () => setTimeout(100, false))
    .finally(() => socket.destroy());
}

/** A program in a process group of its own, since RabbitMQ's is a script with children. */
function daemon(command, args, env, port) {
  let child;
  const signal = () => child?.exitCode === null && process.kill(-child.pid, 'SIGKILL');
  return {
    port,
    async start() {
      let log = '';
      child = spawn(command, args, { env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
      process.on('exit', signal);
      for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (log += text));
      await until(() => {
        if (child.exitCode !== null) throw new Error(`${command} did not start:\n${log}`);
        return answers(port);
      }, 180_000);
    },
    async kill() {
      process.off('exit', signal);
      if (signal()) await once(child, 'exit');
      child = undefined;
    },
  };
}

/** Resolves to `{ nodes, stop }`. Each node has `port`, `kill` and `start`. */
export async function startCluster(size) {
  await promisify(execFile)(join(root, 'tests/support/rabbitmq'), ['install']);
  const home = mkdtempSync(join(tmpdir(), 'leveret-cluster-'));
  writeFileSync(join(home, '.erlang.cookie'), crypto.randomUUID(), { mode: 0o400 });
  writeFileSync(join(home, 'plugins'), '[].');
  const shared = {
    PATH: PROGRAMS + delimiter + process.env.PATH,
    HOME: home,
    LANG: 'C.UTF-8',
    ERL_EPMD_ADDRESS: '127.0.0.1',
    ERL_EPMD_PORT: await lastingPort(),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(home, 'plugins'),
    // Idle schedulers would otherwise spin, and starve the other nodes.
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '+sbwt none +sbwtdcpu none +sbwtdio none',
  };
  const names = Array.from({ length: size }, (_, index) => `node${index}@localhost`);
  const nodes = [];
  for (const name of names) {
    const [folder, port] = [join(home, name), await lastingPort()];
    const settings = [
      `listeners.tcp.1 = 127.0.0.1:${port}`,
      'distribution.listener.interface = 127.0.0.1',
      'cluster_formation.peer_discovery_backend = classic_config',
      ...names.map((peer, index) => `cluster_formation.classic_config.nodes.${index + 1} = ${peer}`),
    ];
    mkdirSync(folder);
    writeFileSync(join(folder, 'rabbitmq.conf'), `${settings.join('\n')}\n`);
    const env = {
      ...shared,
      RABBITMQ_NODENAME: name,
      RABBITMQ_DIST_PORT: await lastingPort(),
      RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
      RABBITMQ_MNESIA_BASE: join(folder, 'data'),
      RABBITMQ_LOG_BASE: join(folder, 'log'),
    };
    nodes.push(daemon('rabbitmq-server', [], env, port));
  }
  const epmd = daemon('epmd', [], shared, shared.ERL_EPMD_PORT);
  const stop = async () => {
    for (const each of [...nodes, epmd]) await each.kill();
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  };
  try {
    await epmd.start();
    await Promise.all(nodes.map((node) => node.start()));
  } catch (error) {
    await stop();
    throw error;
  }
  return { nodes, stop };
}
