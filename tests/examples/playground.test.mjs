import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { needsChromium, startChromium } from '../support/chromium.mjs';
import { startExample } from './started.mjs';

/** Waits until the story says this, which is drawn after the board. */
const told = (page, text) => page.locator('#latest', { hasText: text }).waitFor();
const press = (page, name) => page.getByRole('button', { name, exact: true }).click();
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

async function board(page) {
  const numbers = async (id) => (await page.locator(`#${id} .number`).allTextContents()).join(' ');
  return { ready: await numbers('ready'), unacked: await numbers('unacked'), dead: await numbers('dead') };
}

async function publish(page, ...texts) {
  for (const text of texts) {
    await page.getByLabel('Message').fill(text);
    await page.keyboard.press('Enter');
  }
  await told(page, `#${texts.length} is confirmed`);
}

async function set(page, label, value) {
  await page.getByLabel(label).fill(value);
  await press(page, 'Apply');
}

describe('js-examples/browser', { ...needsChromium(), timeout: 240_000 }, () => {
  let server;
  let chromium;
  let url;
  before(async () => {
    server = startExample('js-examples/browser/start.mjs');
    chromium = await startChromium();
    [url] = await server.printed(/http:\S+/);
  });
  after(() => Promise.all([server?.stop(), chromium?.close()]));

  /** The playground with empty storage. An uncaught error in it fails the test. */
  async function open(context, options) {
    const profile = await chromium.browser.newContext(options);
    profile.setDefaultTimeout(60_000);
    const errors = [];
    profile.on('weberror', (event) => errors.push(event.error()));
    context.after(() => profile.close().then(() => assert.deepEqual(errors, [])));
    const page = await profile.newPage();
    await page.goto(url);
    await told(page, 'Publish a few');
    return page;
  }

  it('moves messages as they are acked and nacked and as consumers die, and says why', async (context) => {
    const page = await open(context);
    await publish(page, 'a', 'b', 'c', 'd', 'e');
    await told(page, 'every consumer is at its prefetch');
    assert.deepEqual(await board(page), { ready: '#3 #4 #5', unacked: '#1 #2', dead: '' });

    await press(page, 'Ack #1');
    await told(page, 'A acked #1');
    await press(page, 'Nack, requeue #2');
    await told(page, '#2 went to A, marked redelivered');
    await press(page, 'Nack, reject #3');
    await told(page, '#3 was dead-lettered, because it was nacked');
    assert.deepEqual(await board(page), { ready: '#5', unacked: '#2 #4', dead: '#3' });

    await press(page, 'Kill consumer A');
    await told(page, 'It never acked #2, #4');
    assert.deepEqual(await board(page), { ready: '#2 #4 #5', unacked: '', dead: '#3' });
    await press(page, 'Add consumer');
    await set(page, 'Prefetch', '3');
    await told(page, '#5 went to A');
    await press(page, 'Purge');
    await told(page, 'Purged 1 dead letter.');
    assert.deepEqual(await board(page), { ready: '', unacked: '#2 #4 #5', dead: '' });
  });

  it('applies a length limit and a TTL to ready messages only, and a reload keeps everything', async (context) => {
    const page = await open(context);
    await publish(page, 'a', 'b', 'c', 'd');
    await set(page, 'Length limit', '1');
    await told(page, '#3 was dead-lettered, because the queue was over its length limit');
    assert.deepEqual(await board(page), { ready: '#4', unacked: '#1 #2', dead: '#3' });

    await set(page, 'Length limit', '5');
    await told(page, 'published its 3 messages again');
    await page.reload();
    await told(page, '4 messages came back');
    assert.deepEqual(await board(page), { ready: '#4', unacked: '#1 #2', dead: '#3' });
    assert.equal(await page.getByLabel('Length limit').inputValue(), '5');

    await set(page, 'TTL', '1');
    await told(page, '#4 was dead-lettered, because it was still ready when its TTL ran out');
    assert.deepEqual(await board(page), { ready: '', unacked: '#1 #2', dead: '#3 #4' });
  });

  it('works by keyboard, and focus survives updates', async (context) => {
    const page = await open(context);
    const keys = async (...names) => {
      for (const name of names) await page.keyboard.press(name);
    };
    await keys('Tab', 'Enter', 'Enter', 'Enter');
    await told(page, '#3 is confirmed');
    for (let i = 0; i < 12 && (await focused(page)) !== 'Ack #1'; i++) await keys('Tab');
    assert.equal(await focused(page), 'Ack #1');

    await page.evaluate(() => document.querySelector('#publish').requestSubmit());
    await told(page, '#4 is confirmed');
    assert.equal(await focused(page), 'Ack #1');
    await keys('Enter');
    await told(page, 'A acked #1');
    assert.equal(await focused(page), 'Ack #2');
    await keys('Shift+Tab', 'Space');
    await told(page, 'Consumer A is gone');
    assert.equal(await focused(page), 'Add consumer');
  });

  it('shows markup as text, and fits a phone even with a long word', async (context) => {
    const page = await open(context, { viewport: { width: 320, height: 640 } });
    const texts = ['<img src=x onerror=alert(1)>', 'w'.repeat(200), '<b>żółć</b> 🐇'];
    await publish(page, ...texts);
    assert.deepEqual((await page.locator('.text').allTextContents()).sort(), texts.sort());
    assert.equal(await page.locator('.text *').count(), 0);
    assert.equal(
      await page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth),
      0,
    );
  });

  it('explains itself in a second tab, which takes over when the first closes', async (context) => {
    const first = await open(context);
    await publish(first, 'a');
    const second = await first.context().newPage();
    await second.goto(url);
    await second.getByText('open in another tab').waitFor();
    assert.equal(await second.getByLabel('Message').isVisible(), false);

    await first.close();
    await told(second, '1 message came back');
    assert.deepEqual(await board(second), { ready: '', unacked: '#1', dead: '' });
  });
});
