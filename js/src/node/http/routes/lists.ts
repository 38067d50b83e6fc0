import type { Table } from '../../../protocol/tables';
import type { Role } from '../caller';
import { type Call, HttpError, type Route, wholeNumber } from '../route';

type Rows = (call: Call) => Table[] | Promise<Table[]>;

/** The rows that the caller may see, and only those of the path's virtual host if it names one. */
export function visible<Row extends { vhost?: unknown }>({ caller, params }: Call, rows: Row[]): Row[] {
  return rows.filter(({ vhost }) => (params.vhost ?? vhost) === vhost && caller.sees(vhost));
}

export function listRoutes(paths: string[], rows: Rows, role: Role = 'management'): Route[] {
  const handle = async (call: Call) => paged(call.query, sorted(call.query, await rows(call)));
  return paths.map((path) => ({ method: 'GET', path, role, handle }));
}

/** RabbitMQ's `sort`, which may be a dotted path, and `sort_reverse`. */
export function sorted<Row extends object>(query: URLSearchParams, rows: Row[]): Row[] {
  const path = query.get('sort')?.split('.', 4);
  if (!path) return rows;
  const sign = query.get('sort_reverse') === 'true' ? -1 : 1;
  const keyed = rows.map((row) => {
    const value = path.reduce<unknown>((inner, key) => (inner as Table | undefined)?.[key], row);
    return { row, key: typeof value === 'string' || typeof value === 'number' ? value : Number(value === true) };
  });
  return keyed.sort((a, b) => sign * (Number(a.key > b.key) - Number(a.key < b.key))).map(({ row }) => row);
}

/** RabbitMQ's `columns`, and its `page` with `page_size` and `name`. */
function paged(query: URLSearchParams, rows: Table[]): unknown {
  const columns = query
    .get('columns')
    ?.split(',')
    .map((column) => column.split('.')[0]);
  const narrow = (row: Table) => (columns ? Object.fromEntries(columns.map((key) => [key, row[key]])) : row);
  if (!query.has('page')) return rows.map(narrow);
  const name = query.get('name')?.toLowerCase() ?? '';
  if (name && query.get('use_regex') === 'true') throw new HttpError(400, "'use_regex' is not supported");
  const [page, size] = ['page', 'page_size'].map((key) => wholeNumber(key, query.get(key) ?? 100));
  if (page === 0 || size === 0) throw new HttpError(400, "'page' and 'page_size' start at 1");
  const matching = rows.filter((row) => String(row.name).toLowerCase().includes(name));
  const items = matching.slice((page - 1) * size, page * size).map(narrow);
  return {
    items,
    page,
    page_size: size,
    page_count: Math.ceil(matching.length / size),
    item_count: items.length,
    filtered_count: matching.length,
    total_count: rows.length,
  };
}
