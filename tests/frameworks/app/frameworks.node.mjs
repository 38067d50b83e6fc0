import { test } from 'node:test';

globalThis.test = test;
await import('./frameworks.runner.mjs');
