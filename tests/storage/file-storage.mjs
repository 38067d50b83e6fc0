import { loadSource } from '../support/source.mjs';

export const { FileStorage } = loadSource('node/file-storage.ts');
