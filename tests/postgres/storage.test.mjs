import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Broker } from 'leveret';
import pg from 'pg';
import { storageContract } from '../storage/contract.mjs';
import { numbered, numberOf, persist, range, Store } from '../storage/store.mjs';
import { bodiesOf, describeOnPostgres, openJobs, until } from './server.mjs';
import { storageAt } from './storage.mjs';

const MIB = 1 << 20;

describeOnPostgres(
  'A journal in PostgreSQL',
  (site) => {
    describe('keeps the contract', () => {
      for (const { name, run } of storageContract) {
        test(name, () => {
          const location = site.location();
          return run(() => storageAt(location));
        });
      }
    });

    test('a check creates no table', async () => {
      const url = await site.server.createDatabase();
      await assert.rejects(Broker.check(url), /There is no journal in postgres:/);
      await Broker.open(url).then((broker) => broker.close());
      assert.equal((await Broker.check(url)).wasClean, true);
    });

    test('brokers that start together in a new database keep their messages apart', async (t) => {
      const url = await site.server.createDatabase();
      const names = ['a', 'b', 'c'];
      const openAll = () => Promise.all(names.map((name) => openJobs(t, `${url}?broker=${name}`)));
      for (const [index, { broker, channel }] of (await openAll()).entries()) {
        await persist(channel, 'jobs', [names[index]]);
        await broker.close();
      }
      assert.deepEqual(await Promise.all((await openAll()).map(({ broker }) => bodiesOf(broker))), [
        ['a'],
        ['b'],
        ['c'],
      ]);
    });

    test('a write that takes several statements is all or nothing', async () => {
      const location = site.location();
      const storage = storageAt(location);
      await storage.open({ create: true });
      await storage.write(7, 0, new Uint8Array(8));
      await site.server.query(`ALTER TABLE leveret_journal ADD CONSTRAINT short CHECK (start < ${12 * MIB})`);
      await assert.rejects(storage.write(7, 8, new Uint8Array(13 * MIB)), /"short"/);
      await storage.close();
      await site.server.query('ALTER TABLE leveret_journal DROP CONSTRAINT short');
      let again;
      const { segments } = await until('it opens', () => {
        again = storageAt(location);
        return again.open({ create: false }).catch(() => {});
      });
      await again.close();
      assert.deepEqual(segments, [{ id: 7, size: 8 }]);
    });

    test('a backup goes from a folder to PostgreSQL and back, and each copy carries on', async (t) => {
      const [first, last, location] = [new Store(t), new Store(t), site.location()];
      const bodies = (count, from) => range(count, from).map((number) => numbered(number, 7001));
      const onFile = await openJobs(t, first.location);
      await persist(onFile.channel, 'jobs', bodies(1500, 0));
      await onFile.broker.backup(location);
      await assert.rejects(onFile.broker.backup(location), /holds a broker's data already/);

      const onPostgres = await openJobs(t, location, { engine: 'wasm' });
      await persist(onPostgres.channel, 'jobs', bodies(500, 1500));
      await onPostgres.broker.backup(last.location);

      const back = await openJobs(t, last.location);
      await persist(back.channel, 'jobs', bodies(1, 2000));
      await back.broker.close();
      assert.deepEqual((await last.peek('native')).map(numberOf), range(2001));
    });

    test('the space of acked messages is reclaimed without autovacuum', async (t) => {
      const url = await site.server.createDatabase();
      const { channel } = await openJobs(t, url);
      const client = new pg.Client(url);
      await client.connect();
      t.after(() => client.end());
      const count = async (sql) => Number(Object.values((await client.query(sql)).rows[0])[0]);
      for (let round = 0; round < 16; round++) {
        await persist(channel, 'jobs', Array(4).fill(Buffer.alloc(MIB)));
        await channel.purgeQueue('jobs');
      }
      await until(
        'old segments are gone',
        async () => (await count('SELECT sum(length(bytes)) FROM leveret_journal')) < 32 * MIB,
      );
      await until('their pages are free', async () => {
        await client.query('CREATE EXTENSION IF NOT EXISTS pgstattuple');
        const vacuums = await count("SELECT vacuum_count FROM pg_stat_user_tables WHERE relname = 'leveret_journal'");
        return vacuums > 0 && (await count("SELECT dead_tuple_len FROM pgstattuple('leveret_journal')")) < 16 * MIB;
      });
    });
  },
  { autovacuum: 'off' },
);
