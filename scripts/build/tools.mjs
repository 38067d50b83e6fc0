// What the build's parts share: the manifest, writing to dist/, and programs, which are installed on first use.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const WASM_TARGET = 'wasm32-unknown-unknown';

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

/** The entry points that package.json exports, such as 'index' for js/src/index.ts. */
export const entryPoints = () =>
  Object.values(manifestIn(root).exports).flatMap((entry) =>
    entry.require ? basename(entry.require.default, '.js') : [],
  );

/** Output goes to stderr by default, because `npm pack` prints the tarball's name on stdout. */
export function run(command, args, env = {}, stdout = 2) {
  const shell = process.platform === 'win32' && /^np[mx]$/.test(command);
  execFileSync(command, args, { cwd: root, stdio: ['ignore', stdout, 2], env: { ...process.env, ...env }, shell });
}

export const output = (command, args) => execFileSync(command, args, { cwd: root, encoding: 'utf8' }).trim();

export const npx = (...args) => run('npx', ['--no', '--', ...args]);

/** Replaces a file in one step, so that a running program never sees half of it. */
export function publish(name, content, mode = 0o666) {
  const path = join(root, 'dist', name);
  if (existsSync(path) && readFileSync(path).equals(Buffer.from(content))) return;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, content, { mode });
  renameSync(`${path}.${process.pid}`, path);
}

export function installPackages() {
  const { devDependencies } = manifestIn(root);
  const isInstalled = ([name, version]) => {
    const folder = join(root, 'node_modules', name);
    return existsSync(join(folder, 'package.json')) && version.endsWith(manifestIn(folder).version);
  };
  if (Object.entries(devDependencies).every(isInstalled)) return;
  run('npm', ['install', '--include=dev', '--ignore-scripts', '--no-save', '--dry-run=false']);
}

/** Makes sure that Rust can target wasm, and returns the folder of the wasm-bindgen tools that match the crate. */
export function wasmTools() {
  if (!existsSync(output('rustc', ['--print', 'target-libdir', '--target', WASM_TARGET]))) {
    run('rustup', ['target', 'add', WASM_TARGET]);
  }
  const [, version] = /name = "wasm-bindgen"\s+version = "(.+)"/.exec(readFileSync(join(root, 'Cargo.lock'), 'utf8'));
  const home = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'leveret', `wasm-bindgen-${version}`);
  if (!existsSync(join(home, 'bin'))) {
    console.error(`Installing wasm-bindgen ${version} into ${home}. This takes a minute or two, once.`);
    // Optimising it would take minutes, to save a second on each build.
    run('cargo', ['install', 'wasm-bindgen-cli', '--debug', '--locked', '--version', version, '--root', home]);
  }
  return join(home, 'bin');
}
