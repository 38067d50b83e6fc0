import { loadSource } from '../support/source.mjs';

export const { requireLocation, requireStorage: storageAt } = loadSource('broker/locations.ts');
