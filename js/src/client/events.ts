/** What every view of a connection passes on. Each has its own rule for `close`. */
export const CONNECTION_EVENTS = ['error', 'blocked', 'unblocked', 'update-secret-ok'];
