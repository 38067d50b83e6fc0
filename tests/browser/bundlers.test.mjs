import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, describe, it } from 'node:test';
import { promisify } from 'node:util';
import { needsChromium } from '../support/chromium.mjs';
import { root } from '../support/program.mjs';
import { startSite } from './site.mjs';
import { expectGreetings, useBrowser } from './suite.mjs';

const run = promisify(execFile);
const pageFor = (script) => `<!doctype html><meta charset="utf-8"><script type="module" src="${script}"></script>`;

/** Each is told only what to build and where to. */
const BUNDLERS = {
  async Vite(app, outDir) {
    const { build } = await import('vite');
    await build({ root: app, logLevel: 'error', build: { outDir } });
  },
  async webpack(app, path) {
    const { default: webpack } = await import('webpack');
    const stats = await promisify(webpack)({ context: app, entry: './main.mjs', output: { path } });
    if (stats.hasErrors()) throw new Error(stats.toString('errors-only'));
    writeFileSync(join(path, 'index.html'), pageFor('main.js'));
  },
  async esbuild(app, outdir) {
    const { build } = await import('esbuild');
    // It does not follow `new Worker`, so the worker is an entry point, whose name must stay.
    const files = { entryPoints: ['main.mjs', 'worker.mjs'], outdir, outExtension: { '.js': '.mjs' } };
    await build({ absWorkingDir: app, bundle: true, format: 'esm', ...files });
    writeFileSync(join(outdir, 'index.html'), pageFor('main.mjs'));
  },
};

describe('the packed tarball, bundled with no configuration', { ...needsChromium(), timeout: 600_000 }, () => {
  const browser = useBrowser();
  let app;

  // It is unpacked with none of its dependencies, so the browser build cannot lean on one.
  before(async () => {
    app = mkdtempSync(join(tmpdir(), 'leveret-bundlers-'));
    cpSync(join(root, 'tests/browser/pages'), app, { recursive: true });
    const installed = join(app, 'node_modules/leveret');
    mkdirSync(installed, { recursive: true });
    const packed = await run('npm', ['pack', '--ignore-scripts', '--json', '--pack-destination', app], { cwd: root });
    await run('tar', [
      '-xzf',
      join(app, JSON.parse(packed.stdout)[0].filename),
      '-C',
      installed,
      '--strip-components=1',
    ]);
  });

  after(() => app && rmSync(app, { recursive: true, force: true }));

  for (const [name, bundle] of Object.entries(BUNDLERS)) {
    it(`runs in a page and a Web Worker under ${name}`, async (t) => {
      const output = join(app, `built-by-${name}`);
      await bundle(app, output);
      const site = await startSite((path) => readFileSync(join(output, path)));
      t.after(site.close);
      await expectGreetings(t, browser, `${site.origin}/index.html`);
    });
  }
});
