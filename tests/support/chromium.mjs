// Real Chromium, driven through Playwright. It is spawned here, so that a test can kill it and reopen its profile.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { locate, needs } from './outside.mjs';

const program = process.env.CHROMIUM || ['chromium', 'chromium-browser', 'google-chrome'].map(locate).find(Boolean);

const FLAGS = [
  '--headless',
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-dev-shm-usage',
  '--remote-debugging-port=0',
  // Nothing is sent on it. Chromium ends when it closes, so even a killed test leaves no browser behind.
  '--remote-debugging-pipe',
  // Chromium refuses to start its sandbox as root.
  ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
];

/** Options for `describe`: see `needs`. Set CHROMIUM to a path if the program is not on PATH. */
export const needsChromium = () => needs('Chromium', program !== undefined);

function devToolsUrl(child) {
  return new Promise((resolve, reject) => {
    let output = '';
    child.stderr.setEncoding('utf8').on('data', (text) => {
      output = (output + text).slice(-4000);
      const found = /DevTools listening on (ws:\S+)\s/.exec(output);
      if (found) resolve(found[1]);
    });
    child.once('error', reject);
    child.once('exit', () => reject(new Error(`Chromium ended as it started:\n${output}`)));
  });
}

/**
 * Resolves to Playwright's `browser`, the profile's `context`, `open(url)` for a new tab, and `close()`, which is a
 * SIGKILL of every Chromium process. Without `profile` it uses a temporary folder, which `close()` removes.
 */
export async function startChromium({ profile, flags = [] } = {}) {
  if (!program) throw new Error('Chromium is not on PATH. Install it, or set CHROMIUM to its path.');
  const folder = profile ?? mkdtempSync(join(tmpdir(), 'leveret-chromium-'));
  const child = spawn(program, [...FLAGS, ...flags, `--user-data-dir=${folder}`, 'about:blank'], {
    detached: true,
    stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe'],
  });
  const killGroup = () => {
    try {
      process.kill(-child.pid, 'SIGKILL');
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  };
  process.once('exit', killGroup);

  async function close() {
    process.off('exit', killGroup);
    if (child.pid !== undefined && child.exitCode === null && child.signalCode === null) {
      killGroup();
      await once(child, 'exit');
    }
    for (const stream of child.stdio) stream?.destroy();
    if (!profile) rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  }

  try {
    const browser = await chromium.connectOverCDP(await devToolsUrl(child), { timeout: 120_000 });
    const [context] = browser.contexts();
    context.setDefaultTimeout(60_000);
    async function open(url) {
      const page = await context.newPage();
      await page.goto(url);
      return page;
    }
    return { browser, context, open, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Ends a tab's process with no warning to its scripts. */
export async function crash(page) {
  const session = await page.context().newCDPSession(page);
  const crashed = page.waitForEvent('crash');
  // The tab is gone before it can answer.
  session.send('Page.crash').catch(() => {});
  await crashed;
}
