// Tokens that stand for a login, so that a page need not keep a password. They are not cookies: a browser would send
// those by itself, and to every other port of the host.
import { randomBytes } from 'node:crypto';
import { GUEST } from '../../client/credentials';
import type { Admin, User } from '../../server/admin';

/** Milliseconds without a request after which a session ends. */
const IDLE_LIMIT = 12 * 3_600_000;
const MOST_FOR_A_USER = 64;

interface Session {
  name: string;
  /** Of the password at the login. The built-in guest has none. */
  hash: unknown;
  usedAt: number;
}

export class Sessions {
  private readonly byToken = new Map<string, Session>();

  constructor(private readonly admin: Admin) {}

  open(name: string): string {
    const own = [...this.byToken].filter(([, session]) => session.name === name);
    own.sort(([, a], [, b]) => b.usedAt - a.usedAt);
    for (const [token] of own.slice(MOST_FOR_A_USER - 1)) this.close(token);
    const token = randomBytes(32).toString('base64url');
    this.byToken.set(token, { name, hash: this.hashOf(name), usedAt: Date.now() });
    return token;
  }

  close(token: string): void {
    this.byToken.delete(token);
  }

  /** The user as they are now. A new password ends their sessions. */
  async userOf(token: string, isLoopback: boolean): Promise<User | undefined> {
    const session = this.byToken.get(token);
    if (!session) return undefined;
    const { name, hash, usedAt } = session;
    if (Date.now() - usedAt > IDLE_LIMIT || hash !== this.hashOf(name)) return void this.close(token);
    session.usedAt = Date.now();
    return this.admin.logIn(name, hash === undefined ? Buffer.from(GUEST) : undefined, isLoopback);
  }

  private hashOf(user: string): unknown {
    return this.admin.user(user)?.password_hash;
  }
}
