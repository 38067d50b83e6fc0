// amqplib's callback API, derived from the promise API's types.
import type * as api from '../client/types';

// biome-ignore lint/suspicious/noExplicitAny: as in amqplib's types, whose users read `error.code`
export type Callback<Result = void> = (error: any, result: Result) => void;

/** Each method that gives a promise takes a callback last, and gives its own object. */
type WithCallbacks<Methods, Self> = {
  [Name in keyof Methods]: Methods[Name] extends (...args: infer Args) => Promise<infer Result>
    ? (...args: [...Args, callback?: Callback<Result>]) => Self
    : Methods[Name];
};

type Own<Type> = Omit<Type, keyof api.Emitter<api.ChannelEvents>>;

export interface Channel extends api.Emitter<api.ChannelEvents>, WithCallbacks<Own<api.Channel>, Channel> {}

export interface ConfirmChannel
  extends api.Emitter<api.ChannelEvents>,
    WithCallbacks<Own<api.ConfirmChannel>, ConfirmChannel> {}

interface Create<Made, Given> {
  (callback?: Callback<Made>): Given;
  (options: api.ChannelOptions | undefined, callback: Callback<Made>): Given;
}

type Upkeep<Self> = WithCallbacks<Pick<api.ChannelModel, 'close' | 'updateSecret'>, Self>;

export interface Connection extends api.Emitter<api.ConnectionEvents>, Upkeep<Connection> {
  readonly connection: api.Connection;
  createChannel: Create<Channel, Channel>;
  createConfirmChannel: Create<ConfirmChannel, ConfirmChannel>;
}

export interface RecoveryOptions extends Omit<api.RecoveryOptions, 'setup'> {
  setup?: (model: Connection, done: (error?: Error) => void) => unknown;
}

export interface RecoveringConnection
  extends api.Emitter<Omit<api.RecoveryEvents, 'connect'> & { connect: [model: Connection] }>,
    Upkeep<RecoveringConnection> {
  createChannel: Create<Channel, RecoveringConnection>;
  createConfirmChannel: Create<ConfirmChannel, RecoveringConnection>;
  waitForConnect(callback?: Callback<RecoveringConnection>): this;
}
