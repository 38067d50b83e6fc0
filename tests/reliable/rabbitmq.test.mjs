import { after, before, describe } from 'node:test';
import amqplib from 'amqplib';
import { hasRabbitMq, needs } from '../support/outside.mjs';
import { startCluster } from './cluster.mjs';
import { BETTER_SQLITE, DRIVERS, hasBetterSqlite } from './databases.mjs';
import { forwardSuite } from './forward-suite.mjs';
import { outboxSuite } from './outbox-suite.mjs';
import { poolSuite } from './pool-suite.mjs';
import { sqliteFile } from './sqlite-suite.mjs';
import { workerSuite } from './worker-suite.mjs';

describe('on amqplib and RabbitMQ', needs('RabbitMQ', hasRabbitMq()), () => {
  const broker = { library: amqplib };
  let cluster;
  before(async () => {
    cluster = await startCluster(1);
    broker.port = cluster.nodes[0].port;
  });
  after(() => cluster?.stop());

  describe('worker', () => workerSuite(broker));
  describe('pool', () => poolSuite(broker));
  describe('forward', () => forwardSuite(broker));
  describe('outbox', needs(BETTER_SQLITE, hasBetterSqlite()), () => {
    outboxSuite(broker, DRIVERS['better-sqlite3'], sqliteFile);
  });
});
