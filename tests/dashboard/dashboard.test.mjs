import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, before, describe, it } from 'node:test';
import { declareMany, kill, may, openApi } from '../http/api.mjs';
import { needsChromium, startChromium } from '../support/chromium.mjs';
import { LowStorage } from '../support/disk.mjs';
import { bodyOf, send } from '../support/observe.mjs';

const markup = (place) => `"'><img src=x id=injected onerror=alert(1)><script>alert(2)</script>&amp;${place}`;

describe('the dashboard in Chromium', needsChromium(), () => {
  let chromium;
  before(async () => {
    chromium = await startChromium();
  });
  after(() => chromium?.close());

  /** A tab on a new broker. `problems` gets its errors, its dialogs, and its requests to anywhere else. */
  async function open(t, options) {
    const opened = await openApi(t, options);
    const address = `http://127.0.0.1:${opened.port}/`;
    const page = await chromium.context.newPage();
    t.after(() => page.close());
    const problems = [];
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (line) => /Security Policy|Trusted/.test(line.text()) && problems.push(line.text()));
    page.on('dialog', (dialog) => problems.push(dialog.message()) && dialog.dismiss());
    page.on('request', (request) => request.url().startsWith(address) || problems.push(request.url()));
    await page.goto(address);
    const see = (text) => page.getByText(text).locator('visible=true').first().waitFor();
    const click = (role, name) => page.getByRole(role, { name }).first().click();
    const tab = (name) => page.locator('header').getByRole('link', { name }).click();
    async function logIn(user = 'guest', password = 'guest') {
      await page.getByLabel('User').fill(user);
      await page.getByLabel('Password').fill(password);
      await page.keyboard.press('Enter');
    }
    const enter = (...login) => logIn(...login).then(() => see('Per second'));
    return { ...opened, page, problems, see, click, tab, logIn, enter };
  }

  it('logs in, survives a reload without keeping the password, and logs out', async (t) => {
    const { broker, page, problems, see, click, logIn, enter, statusOf } = await open(t, { guest: false });
    await broker.setUser('änn', 'pässword', { tags: ['management'], permissions: may('') });
    await broker.setUser('app', 'pw');
    await click('button', 'Continue as guest');
    await see('does not let guest in');
    await logIn('änn', 'wrong');
    await see('The user or the password is wrong');
    await logIn('app', 'pw');
    await see("needs the tag 'management'");
    await enter('änn', 'pässword');
    await page.reload();
    await click('link', 'jobs');
    await see('You have no permission to read this queue');
    const [token, ...rest] = await page.evaluate(() => [sessionStorage, localStorage].flatMap(Object.values));
    assert.deepEqual([rest, await page.context().cookies()], [[], []]);
    const status = () => statusOf('GET /api/whoami', { headers: { authorization: `Bearer ${token}` } });
    assert.equal(await status(), 200);
    await Promise.all([page.waitForResponse(/logout/), click('button', 'Log out')]);
    assert.deepEqual([await status(), await page.getByText('jobs').count()], [401, 0]);

    await logIn('änn', 'pässword');
    await see('Gets messages from');
    await broker.deleteUser('änn');
    await see('Your session has ended');
    assert.deepEqual(problems, []);
  });

  it('shows markup in names, headers and bodies as text, on every page of a phone', async (t) => {
    const { broker, page, problems, see, click, tab, enter } = await open(t, { trace: true });
    await page.setViewportSize({ width: 360, height: 700 });
    await enter();
    const connection = await broker.connect({ clientProperties: { connection_name: markup('connection') } });
    const channel = await connection.createChannel();
    await channel.assertExchange(markup('exchange'), 'direct');
    await channel.assertQueue(markup('queue'), { deadLetterExchange: markup('argument') });
    await channel.bindQueue(markup('queue'), markup('exchange'), markup('key'));
    const options = { messageId: markup('id'), headers: { [markup('header')]: markup('value') } };
    for (const body of [markup('dropped'), markup('held'), markup('body'), [0, 255, 65], 'left\u202eright']) {
      channel.publish(markup('exchange'), markup('key'), Buffer.from(body), options);
    }
    channel.reject(await channel.get(markup('queue')), false);
    await channel.prefetch(1);
    await channel.consume(markup('queue'), () => {}, { consumerTag: markup('consumer') });

    async function shows(...places) {
      await see(markup(places[0]));
      for (const line of await page.locator('summary').all()) await line.click();
      const text = await page.locator('main').innerText();
      for (const place of places) assert.ok(text.includes(markup(place)), place);
      assert.equal(await page.locator('main img, main script').count(), 0);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      return text;
    }
    await shows('queue');
    await click('link', markup('queue'));
    const text = await shows(
      'body',
      'held',
      'queue',
      'exchange',
      'key',
      'id',
      'header',
      'value',
      'consumer',
      'argument',
    );
    assert.match(text, /0000 {2}00 ff 41 +\.\.A/);
    assert.ok(text.includes('left\\u202eright'));
    for (const [name, ...places] of [
      ['Exchanges', 'exchange', 'queue', 'key'],
      ['Connections', 'connection'],
      ['Drops', 'dropped', 'queue', 'header'],
      ['Hints', 'argument', 'queue'],
      ['Trace', 'id', 'queue', 'consumer', 'connection'],
    ]) {
      await tab(name);
      await page.getByRole('heading', { level: 1, name: name.slice(0, 4) }).waitFor();
      await shows(...places);
    }
    assert.deepEqual(problems, []);
    await assert.rejects(page.evaluate("document.body.innerHTML = '<b>'"), /TrustedHTML/);
  });

  it('pages, sorts and searches 10,000 queues by keyboard', async (t) => {
    const { channel, page, problems, see, enter } = await open(t);
    await declareMany(channel, 9999);
    send(channel, 'queue-07777', 'a', 'b');
    await enter();
    await see('10,000 queues');
    assert.equal(await page.locator('tbody tr').count(), 50);
    await page.getByRole('link', { name: 'Next' }).focus();
    for (const number of [2, 3]) {
      await page.keyboard.press('Enter');
      await see(`${number} of 200`);
    }
    await page.locator('th').getByRole('link', { name: 'Ready' }).press('Enter');
    await page.locator('tbody tr:first-child', { hasText: 'queue-07777' }).waitFor();
    await page.getByRole('searchbox').pressSequentially('QUEUE-0123');
    await see(/^10 queues$/);
    await page.keyboard.type('x');
    await see('No queue matches');
    assert.deepEqual(problems, []);
  });

  it('replays dead letters', async (t) => {
    const { broker, channel, page, see, click, enter } = await open(t);
    await kill(channel, '..', ['a', 'b']);
    await kill(channel, 'sms', ['c']);
    channel.sendToQueue('dead', Buffer.from('claimed'), { headers: { 'x-death': [{ queue: 'jobs' }] } });
    await enter();
    await click('link', /^dead$/);
    await see('Replay dead letters');
    const choices = await page.getByLabel('back to').locator('option').allTextContents();
    assert.deepEqual(
      [await page.getByLabel('back to').inputValue(), choices],
      ['', ['wherever each died', '..', 'sms']],
    );
    await page.getByLabel('back to').selectOption('sms');
    await click('button', 'Replay');
    await see('Replayed 1 message.');
    await see('2 left here: The message died in another queue.');
    await page.getByLabel('back to').selectOption({ label: 'wherever each died' });
    await page.getByLabel('Send at most').fill('100');
    await click('button', 'Replay');
    await see('Replayed 2 messages.');
    await see('1 left here: This broker did not dead-letter');
    assert.deepEqual((await broker.peek('sms')).map(bodyOf), ['c']);
    await openQueue(page, '..');
    await page.locator('summary', { hasText: /^b/ }).waitFor();
  });

  it('says that the disk is why publishers are blocked', async (t) => {
    const { see, enter } = await open(t, { location: new LowStorage() });
    await enter();
    await see('Publishers are blocked. The disk is nearly full.');
  });

  it('says when a delayed message is due', async (t) => {
    const { channel, see, tab, enter } = await open(t, { trace: true });
    await channel.assertExchange('later', 'x-delayed-message', { arguments: { 'x-delayed-type': 'direct' } });
    channel.publish('later', '', Buffer.from('a'), { headers: { 'x-delay': 40 * 86_400_000 } });
    await enter();
    await tab('Trace');
    await see(/delayed for 960 h, until (09|10)\/02\/2030/);
  });

  it('says that publishers are blocked, that a queue is gone, and that the broker is', async (t) => {
    const { broker, channel, connection, page, see, click, tab, enter } = await open(t, { memoryLimit: 100_000 });
    await enter();
    send(channel, 'jobs', ...Array(11).fill('x'.repeat(10_000)));
    await once(connection, 'blocked');
    await tab('Trace');
    await see('Tracing is off');
    await see(/Publishers are blocked. Messages take .* of memory/);
    await openQueue(page, 'jobs');
    await see('Gets messages from');
    await channel.deleteQueue('jobs');
    await click('button', 'Look again');
    await see("There is no queue 'jobs'");
    await tab('Queues');
    await see('There are no queues yet');
    await broker.close();
    await see('Disconnected');
  });
});

async function openQueue(page, name) {
  await page.locator('header').getByRole('link', { name: 'Queues' }).click();
  await page.getByRole('link', { name, exact: true }).click();
}
