// Gathers the licences of the crates and packages that are built into dist/. It runs after the other parts.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { publish, root } from './tools.mjs';

const CRATES = ['codec', 'core', 'engine', 'bindings-node', 'bindings-wasm'];
const BUNDLES = ['bundle.js', 'browser/bundle.mjs', 'workerd/bundle.mjs'];
const INTRODUCTION = `Leveret's bundles, addons and wasm module contain code of the projects below, and of Rust's standard library
(MIT OR Apache-2.0, https://github.com/rust-lang/rust/blob/HEAD/COPYRIGHT).`;

const read = (...path) => readFileSync(join(...path), 'utf8').replaceAll('\r\n', '\n');
const all = (text, pattern) => [...text.matchAll(pattern)].map((match) => match[1]);

/** Of a choice between MIT and another, only MIT's text is given. */
function licenseText(folder, expression) {
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying)/i.test(file));
  const mit = expression.includes(' AND ') ? [] : files.filter((file) => /mit/i.test(file));
  return (mit.length > 0 ? mit : files).map((file) => read(folder, file).trim()).join('\n\n');
}

/** esbuild names each source file in a comment. */
function packages() {
  const names = BUNDLES.flatMap((file) =>
    all(read(root, 'dist', file), /^\/\/ .*node_modules\/((?:@[^/]+\/)?[^/]+)/gm),
  );
  return [...new Set(names)].map((name) => {
    const folder = join(root, 'node_modules', name);
    const { version, license } = JSON.parse(read(folder, 'package.json'));
    return { name, version, license, url: `https://www.npmjs.com/package/${name}`, text: licenseText(folder, license) };
  });
}

/** What Cargo.lock leads to from our `[dependencies]`. Cargo unpacks a crate when a build or `cargo fetch` needs it. */
function crates() {
  const sources = join(process.env.CARGO_HOME ?? join(homedir(), '.cargo'), 'registry', 'src');
  const locked = read(root, 'Cargo.lock')
    .split('[[package]]')
    .filter((entry) => entry.includes('\nsource = '));
  const direct = (crate) =>
    all(/\[dependencies\]\n((?:.+\n)*)/.exec(read(root, crate, 'Cargo.toml'))?.[1] ?? '', /^([\w-]+)/gm);
  const names = new Set(CRATES.flatMap(direct));
  const found = [];
  for (const name of names) {
    for (const entry of locked.filter((entry) => entry.includes(`\nname = "${name}"\n`))) {
      const [version] = all(entry, /^version = "(.+)"/gm);
      const folder = readdirSync(sources)
        .map((index) => join(sources, index, `${name}-${version}`))
        .find(existsSync);
      const manifest = folder && read(folder, 'Cargo.toml');
      if (!manifest || /^proc-macro = true/m.test(manifest)) continue;
      const [license = 'see its text'] = all(manifest, /^license = "(.+)"/gm);
      found.push({
        name,
        version,
        license,
        url: `https://crates.io/crates/${name}`,
        text: licenseText(folder, license),
      });
      for (const dependency of all(entry, /^ "([\w-]+)/gm)) names.add(dependency);
    }
  }
  if (found.length === 0) throw new Error(`No crate is unpacked in ${sources}. Run 'cargo fetch'.`);
  return found;
}

export function gatherLicenses() {
  const byText = new Map();
  for (const { name, version, license, url, text } of [...packages(), ...crates()]) {
    byText.set(text, [...(byText.get(text) ?? []), `${name} ${version} (${license}), ${url}`]);
  }
  const sections = [...byText].map(
    ([text, titles]) => `${titles.sort().join('\n')}\n\n${text || 'Published without a licence file.'}`,
  );
  publish('THIRD-PARTY-LICENSES.txt', `${[INTRODUCTION, ...sections.sort()].join(`\n\n${'='.repeat(80)}\n\n`)}\n`);
}
