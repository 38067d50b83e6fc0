// Bundles the TypeScript for browsers and for workerd, as ES modules that need nothing from a bundler.
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { entryPoints, publish, root } from './tools.mjs';

const built = (name) => readFileSync(join(root, 'dist', name));

/** The modules of js/src/web/generated.d.ts. */
const generated = {
  name: 'generated',
  setup(build) {
    build.onResolve({ filter: /^#wasm-module$/ }, () => ({ path: '../leveret.wasm', external: true }));
    build.onResolve({ filter: /^#wasm-(glue|text)$/ }, ({ path }) => ({ path, namespace: 'generated' }));
    build.onLoad({ filter: /glue/, namespace: 'generated' }, () => ({ contents: built('wasm-glue.js') }));
    build.onLoad({ filter: /text/, namespace: 'generated' }, () => ({
      contents: gzipSync(built('leveret.wasm'), { level: 9 }),
      loader: 'base64',
    }));
  },
};

export async function bundleWeb() {
  const { build } = await import('esbuild');
  const entries = entryPoints();
  for (const runtime of ['browser', 'workerd']) {
    const names = entries.map((_, index) => `entry${index}`);
    const contents = entries
      .map((entry, index) => `export * as ${names[index]} from './js/src/${entry}.ts';`)
      .join('\n');
    const options = {
      absWorkingDir: root,
      bundle: true,
      write: false,
      format: 'esm',
      target: 'es2022',
      minifySyntax: true,
      plugins: [generated],
      tsconfigRaw: {},
      alias: {
        '#platform': './js/src/web/platform.ts',
        '#ports': './js/src/web/ports.ts',
        '#runtime': `./js/src/web/${runtime}.ts`,
        'node:buffer': 'buffer',
        'node:events': 'events',
      },
    };
    const { outputFiles } = await build({ ...options, stdin: { contents, resolveDir: root } });
    publish(`${runtime}/bundle.mjs`, outputFiles[0].contents);

    const files = entries.map((entry) => `js/src/${entry}.ts`);
    const { metafile } = await build({ ...options, entryPoints: files, outdir: '.', metafile: true });
    for (const [file, { exports }] of Object.entries(metafile.outputs)) {
      const entry = basename(file, '.js');
      const load = `import { ${names[entries.indexOf(entry)]} as api } from './bundle.mjs';`;
      publish(
        `${runtime}/${entry}.mjs`,
        `${load}\nexport const { ${exports.join(', ')} } = api;\nexport default api;\n`,
      );
    }
  }
}
