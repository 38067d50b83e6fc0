// CI runs this file once more, on a Node that has the module.
import { describe } from 'node:test';
import { DRIVERS, hasNodeSqlite } from './databases.mjs';
import { sqliteSuite } from './sqlite-suite.mjs';

const skip = Number.parseInt(process.versions.node, 10) < 24 && !hasNodeSqlite() && 'this Node has no node:sqlite';

describe('node:sqlite', { skip }, () => sqliteSuite(DRIVERS['node:sqlite']));
