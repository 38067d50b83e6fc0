// Vitest's alias does not reach into packages, which Node loads.
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
Object.assign(require('amqplib'), require('leveret'));
Object.assign(require('amqplib/callback_api'), require('leveret/callback_api'));
