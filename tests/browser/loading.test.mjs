import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { Broker } from 'leveret';
import { needsChromium } from '../support/chromium.mjs';
import { expectGreetings, GREETINGS, useBrowser } from './suite.mjs';

describe('the browser build, with no bundler', { ...needsChromium(), timeout: 300_000 }, () => {
  const browser = useBrowser();

  async function listening(t, origins) {
    const broker = await Broker.open('memory:');
    t.after(() => broker.close());
    return { broker, ...(await broker.listen({ protocol: 'http', port: 0, origins })) };
  }

  it('runs from a module script and in a Web Worker, under a policy that forbids eval', (t) =>
    expectGreetings(t, browser, `${browser.site.origin}/tests/browser/pages/index.html`));

  it('runs in a service worker', async (t) => {
    assert.equal(await (await browser.tab(t, 'ask')).call('askServiceWorker'), GREETINGS);
  });

  it("lets a service worker use a page's broker", async (t) => {
    const owner = await browser.tab(t, 'app');
    await owner.call('start', 'indexeddb:greetings');
    assert.equal(await (await browser.tab(t, 'ask')).call('askServiceWorker'), GREETINGS);
  });

  it('reaches a broker in Node over ws:, with large messages, and notices its end', async (t) => {
    const { broker, url } = await listening(t, [browser.site.origin]);
    const { call } = await browser.tab(t, 'app');
    await call('start', url);
    assert.deepEqual(await call('publish', 'large', 4, 900_000), Array(4).fill('confirmed'));
    assert.equal((await broker.queues())[0].ready, 4);
    assert.deepEqual(await call('takeAll'), ['large1', 'large2', 'large3', 'large4']);
    await broker.close();
    await call('untilHas', 'events', ['close']);
  });

  it('says what may be wrong when a WebSocket is refused', async (t) => {
    const { url } = await listening(t, []);
    const { call } = await browser.tab(t, 'app');
    await assert.rejects(call('start', url), /allow this page's origin/);
  });

  it('says why it cannot use a location', async (t) => {
    const { call } = await browser.tab(t, 'app');
    await assert.rejects(call('start', 'amqp://127.0.0.1'), /needs TCP/);
    await assert.rejects(call('start', 'indexeddb:'), /Expected a name/);
  });
});
