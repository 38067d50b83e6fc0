// Installs the application in `app` with the packed tarball, outside the checkout.
import { cpSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { locate } from '../support/outside.mjs';
import { root, runNode } from '../support/program.mjs';

function npm(cwd, ...args) {
  const program = process.env.npm_execpath ?? realpathSync(locate('npm'));
  const quietly = ['--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'];
  return runNode([program, ...args, ...quietly], { cwd, timeout: 600_000 });
}

function editJson(path, edit) {
  const data = JSON.parse(readFileSync(path, 'utf8'));
  edit(data);
  writeFileSync(path, JSON.stringify(data));
}

/** Returns the folders of two copies: one with the real amqplib and the test runners, and one with the alias. */
export function installApplications(scratch) {
  const packed = JSON.parse(npm(root, 'pack', '--json', '--pack-destination', scratch, '.', './alias'));
  const [leveret, alias] = packed.map(({ filename }) => `file:${join(scratch, filename)}`);
  const [plain, aliased] = ['plain', 'aliased'].map((name) => join(scratch, name));
  for (const folder of [plain, aliased]) cpSync(join(root, 'tests/frameworks/app'), folder, { recursive: true });
  cpSync(join(root, 'js-examples/testing'), join(plain, 'ladder'), { recursive: true });
  cpSync(join(root, 'js-examples/opentelemetry'), join(plain, 'opentelemetry'), { recursive: true });

  editJson(join(plain, 'package.json'), ({ dependencies }) => Object.assign(dependencies, { leveret }));
  editJson(join(aliased, 'package.json'), (manifest) => {
    Object.assign(manifest.dependencies, { leveret, amqplib: alias });
    Object.assign(manifest, { overrides: { amqplib: '$amqplib' }, devDependencies: {} });
  });
  // npm keeps a nested copy that is locked, in spite of the override.
  editJson(join(aliased, 'package-lock.json'), ({ packages }) => {
    for (const path of Object.keys(packages)) if (path.endsWith('node_modules/amqplib')) delete packages[path];
  });
  for (const folder of [plain, aliased]) npm(folder, 'install', '--include=dev');
  return { plain, aliased };
}
