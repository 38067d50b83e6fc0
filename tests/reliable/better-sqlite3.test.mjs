import { describe } from 'node:test';
import { needs } from '../support/outside.mjs';
import { BETTER_SQLITE, DRIVERS, hasBetterSqlite } from './databases.mjs';
import { sqliteSuite } from './sqlite-suite.mjs';

describe('better-sqlite3', needs(BETTER_SQLITE, hasBetterSqlite()), () => sqliteSuite(DRIVERS['better-sqlite3']));
