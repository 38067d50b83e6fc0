// The page's requests. The token lasts as long as the tab, and the password is never kept.
import type { Summary, Views } from '../node/http/dashboard/views';

const TOKEN = 'leveret-token';
/** In milliseconds. A replay may work for longer than a view may take. */
const VIEW_TIMEOUT = 15_000;
const CHANGE_TIMEOUT = 45_000;

export class RequestError extends Error {
  /** @param status 0 if the broker did not answer. */
  constructor(
    readonly status: number,
    reason: string,
  ) {
    super(reason);
  }
}

async function request<Result>(path: string, body?: object, login?: string): Promise<Result> {
  const authorization = login ?? `Bearer ${sessionStorage.getItem(TOKEN)}`;
  let response: Response;
  let answer: Result & { reason?: string };
  try {
    response = await fetch(`dashboard/api/${path}`, {
      headers: { authorization, 'content-type': 'application/json' },
      // Otherwise the browser would answer a 401 with a login box of its own.
      credentials: 'omit',
      signal: AbortSignal.timeout(body ? CHANGE_TIMEOUT : VIEW_TIMEOUT),
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
    });
    answer = JSON.parse((await response.text()) || '{}');
  } catch {
    throw new RequestError(0, 'The broker does not answer.');
  }
  if (!response.ok) throw new RequestError(response.status, answer.reason ?? response.statusText);
  return answer;
}

export const isLoggedIn = (): boolean => sessionStorage.getItem(TOKEN) !== null;

export async function logIn(user: string, password: string): Promise<void> {
  const login = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  sessionStorage.setItem(TOKEN, (await request<{ token: string }>('login', {}, `Basic ${login}`)).token);
}

export function logOut(): void {
  request('logout', { token: sessionStorage.getItem(TOKEN) }).catch(() => {});
  sessionStorage.removeItem(TOKEN);
}

export function load<Name extends keyof Views>(name: Name, query: URLSearchParams) {
  return request<{ summary: Summary; view: Views[Name] }>(`${name}?${query}`);
}

export const post = <Result>(name: string, query: URLSearchParams, body: object) =>
  request<Result>(`${name}?${query}`, body);
