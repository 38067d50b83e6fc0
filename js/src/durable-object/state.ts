/** The part of a Durable Object's `ctx.storage` that a broker uses. */
export interface ObjectStorage {
  /** Its SQLite database. */
  readonly sql: {
    /** In bytes. */
    readonly databaseSize: number;
    /** Runs a statement, and gives its rows. */
    exec(query: string, ...values: unknown[]): Iterable<Record<string, unknown>>;
  };
  /** Runs a function in one transaction. */
  transactionSync<Result>(run: () => Result): Result;
  /** Resolves when the writes so far are durable. */
  sync(): Promise<void>;
  /** Sets the object's one alarm, in milliseconds since 1970. */
  setAlarm(time: number): Promise<void>;
  /** Clears the alarm. */
  deleteAlarm(): Promise<void>;
}

/** The part of a Durable Object's `ctx` that a broker uses. */
export interface ObjectState {
  /** The object's storage, which must be of the SQLite kind. */
  readonly storage: ObjectStorage;
}
