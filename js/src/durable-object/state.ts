/** The part of a Durable Object's `ctx.storage` that a broker uses. */
export interface ObjectStorage {
  readonly sql: {
    readonly databaseSize: number;
    exec(query: string, ...values: unknown[]): Iterable<Record<string, unknown>>;
  };
  transactionSync<Result>(run: () => Result): Result;
  sync(): Promise<void>;
  setAlarm(time: number): Promise<void>;
  deleteAlarm(): Promise<void>;
}

/** The part of a Durable Object's `ctx` that a broker uses. */
export interface ObjectState {
  readonly storage: ObjectStorage;
}
