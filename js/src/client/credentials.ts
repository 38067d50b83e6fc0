import { Buffer } from 'node:buffer';
import { writeTable } from '../protocol/tables';
import { Writer } from '../protocol/writer';
import type { Credentials } from './types';

/** The ways to log in, for the `credentials` option of `connect`. */
export const credentials = {
  plain: (username: string, password: string): Required<Credentials> => ({
    mechanism: 'PLAIN',
    response: () => Buffer.from(`\0${username}\0${password}`),
    username,
    password,
  }),

  amqplain: (username: string, password: string): Required<Credentials> => ({
    mechanism: 'AMQPLAIN',
    response: () => {
      const writer = new Writer(256);
      writeTable(writer, { LOGIN: username, PASSWORD: password });
      return writer.detach().subarray(4);
    },
    username,
    password,
  }),

  /** Logs in as the subject of the TLS client certificate. */
  external: (): Credentials => ({ mechanism: 'EXTERNAL', response: () => Buffer.alloc(0) }),
};
