export type * from 'leveret';
export { connect, credentials, IllegalOperationError } from 'leveret';
