// Fails the type check if the two platforms drift apart.
import type * as node from '../node/platform';
import type * as web from './platform';

type Provides<Platform extends typeof node> = Platform;
export type WebPlatform = Provides<typeof web>;
