// Small helpers for plain objects.

export const isObject = (v) => v !== null && typeof v === 'object' && !Array.isArray(v);
export const mapValues = (o, fn) => Object.fromEntries(Object.entries(o).map(([k, v]) => [k, fn(v, k)]));
export const pick = (o, keys) => Object.fromEntries(keys.filter((k) => o?.[k] !== undefined).map((k) => [k, o[k]]));
