// The promise API's channels, with callbacks in place of their promises.
import { Channel, ConfirmChannel } from '../client/channel';
import { isolate } from '../common/thrown';
import type { Callback } from './types';

/** How many arguments come before each method's callback. */
const CALLBACK_AT = {
  close: 0,
  recover: 0,
  waitForConfirms: 0,
  checkQueue: 1,
  purgeQueue: 1,
  checkExchange: 1,
  cancel: 1,
  assertQueue: 2,
  deleteQueue: 2,
  deleteExchange: 2,
  get: 2,
  prefetch: 2,
  assertExchange: 3,
  consume: 3,
  bindQueue: 4,
  unbindQueue: 4,
  bindExchange: 4,
  unbindExchange: 4,
};

/** Without a callback, a refusal still shows as an `error` event. A bad argument would not, so it is thrown. */
export function callBack<Result>(work: Promise<Result>, callback?: Callback<Result>): void {
  work.then(
    (result) => isolate(() => callback?.(null, result)),
    (error) =>
      isolate(() => {
        if (!callback && error instanceof TypeError) throw error;
        (callback as ((error: unknown) => void) | undefined)?.(error);
      }),
  );
}

/** A subclass, so that events come from the very object that users hold. Only `open` still gives a promise. */
function withCallbacks(Base: typeof Channel): typeof Channel {
  class CallbackChannel extends Base {}
  for (const [name, at] of Object.entries(CALLBACK_AT)) {
    if (!(name in Base.prototype)) continue;
    Reflect.set(CallbackChannel.prototype, name, function (this: Channel, ...args: unknown[]): Channel {
      // Looked up now, since instrumentation may have wrapped it.
      const method = Reflect.get(Base.prototype, name);
      callBack(method.apply(this, args.slice(0, at)), args[at] as Callback<unknown> | undefined);
      return this;
    });
  }
  return CallbackChannel;
}

export const CallbackChannel = withCallbacks(Channel);
export const CallbackConfirmChannel = withCallbacks(ConfirmChannel);
