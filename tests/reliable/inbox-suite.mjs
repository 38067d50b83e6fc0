import assert from 'node:assert/strict';
import { it } from 'node:test';

export async function openInbox(t, open, location) {
  const db = open(location);
  t.after(db.close);
  await db.exec('CREATE TABLE IF NOT EXISTS effects (name text)');
  return {
    db,
    inbox: await db.inbox('billing', { table: 'in"box' }),
    effect: (name, then) => (tx) => db.exec(`INSERT INTO effects VALUES ('${name}')`, tx, then),
    effects: async () => (await db.rows('SELECT name FROM effects')).map((row) => row.name),
  };
}

export function inboxSuite(open, locate) {
  it('gives duplicates no second effect, even at the same moment on two handles', async (t) => {
    const location = await locate(t);
    const sides = [await openInbox(t, open, location), await openInbox(t, open, location)];
    const message = { properties: { messageId: "it's 1" } };
    const ran = await Promise.all([...sides, ...sides].map(({ inbox, effect }) => inbox.once(message, effect('paid'))));
    assert.deepEqual(ran.sort(), [false, false, false, true]);
    assert.deepEqual(await sides[0].effects(), ['paid']);
  });

  it('forgets the id with the work when the work throws', async (t) => {
    const { inbox, effect, effects } = await openInbox(t, open, await locate(t));
    const failing = effect('undone', () => assert.fail('declined'));
    await assert.rejects(inbox.once('1', failing), /declined/);
    assert.equal(await inbox.once('1', effect('done')), true);
    assert.deepEqual(await effects(), ['done']);
  });

  it('keeps consumers apart, and prunes by age', async (t) => {
    const { db, inbox } = await openInbox(t, open, await locate(t));
    const other = await db.inbox('shipping', { table: 'in"box' });
    const both = async () => [await inbox.once('1', () => {}), await other.once('1', () => {})];
    assert.deepEqual(await both(), [true, true]);
    assert.equal(await inbox.prune(3_600_000), 0);
    assert.equal(await inbox.prune(0), 1);
    assert.deepEqual(await both(), [true, false]);
  });

  it('refuses a message without an id', async (t) => {
    const { inbox } = await openInbox(t, open, await locate(t));
    await assert.rejects(inbox.once({ properties: {} }, assert.fail), /no messageId/);
  });
}
