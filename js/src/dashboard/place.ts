// Where the reader is. It is all in the address, as in `#queues?find=mail&page=2`, so any view can be linked to.
type Keys = Record<string, string | number | undefined>;

export function here(): { page: string; query: URLSearchParams } {
  const [page, ...query] = location.hash.slice(1).split('?');
  return { page: page || 'queues', query: new URLSearchParams(query.join('?')) };
}

export function linkTo(page: string, keys: Keys = {}): string {
  const given = Object.entries(keys).flatMap(([key, value]) => (value ? [[key, String(value)]] : []));
  return given.length > 0 ? `#${page}?${new URLSearchParams(given)}` : `#${page}`;
}

/** This view with other keys, from its first page unless they say otherwise. */
export function linkWith(keys: Keys): string {
  const { page, query } = here();
  return linkTo(page, { ...Object.fromEntries(query), page: undefined, ...keys });
}
