// Reads the values of options, and the files that they name.
import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { toError } from '../common/thrown';
import { type Call, type Option, UsageError } from './command';

type Options = Call['options'];

export const PASSWORD_FILE: Record<string, Option> = {
  'password-file': { value: 'FILE', summary: "Holds the user's password, unless LEVERET_PASSWORD does" },
};

export function integerOf(options: Options, name: string, most = Number.MAX_SAFE_INTEGER): number | undefined {
  const text = options[name] as string | undefined;
  if (text === undefined) return undefined;
  if (/^\d+$/.test(text) && Number(text) <= most) return Number(text);
  throw new UsageError(`--${name} takes a whole number${most < Number.MAX_SAFE_INTEGER ? ` up to ${most}` : ''}`);
}

export function fileOf(options: Options, name: string): Buffer | undefined {
  return options[name] === undefined ? undefined : read(options[name] as string, `the file of --${name}`);
}

export function tlsFilesOf(options: Options): { cert?: Buffer; key?: Buffer; ca?: Buffer } {
  return { cert: fileOf(options, 'tls-cert'), key: fileOf(options, 'tls-key'), ca: fileOf(options, 'tls-ca') };
}

/** `-` is the standard input. */
export async function readInput(path: string, what: string): Promise<Buffer> {
  return path === '-' ? buffer(process.stdin) : read(path, what);
}

function read(path: string, what: string): Buffer {
  try {
    return readFileSync(path);
  } catch (thrown) {
    const { code, message } = toError(thrown) as NodeJS.ErrnoException;
    throw Object.assign(new Error(`Cannot read ${what}: ${message}`), { code });
  }
}

/** The password is never an argument, since other users of a machine can read those. */
export function loginOf(options: Options): { user: string; password: string } | undefined {
  const user = options.user as string | undefined;
  if (user === undefined) {
    if (options['password-file'] !== undefined) throw new UsageError('--password-file needs --user');
    return undefined;
  }
  if (user === '' || user.includes(':')) throw new UsageError('--user takes a name alone, with no colon or password');
  const file = fileOf(options, 'password-file');
  const password = file ? passwordIn(file) : process.env.LEVERET_PASSWORD;
  if (!password) throw new UsageError('--user needs a password, in LEVERET_PASSWORD or in the file of --password-file');
  return { user, password };
}

function passwordIn(file: Buffer): string {
  if (!isUtf8(file) || file.includes(0)) throw new UsageError('The file of --password-file must be saved as UTF-8');
  return new TextDecoder().decode(file).replace(/\r?\n$/, '');
}
