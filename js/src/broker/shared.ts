import type { Broker } from './broker';

/** The brokers that `connect` can find, by location. One stays here until it has let go of its storage. */
const shared = new Map<string, Promise<Broker>>();

/** Finds the broker at a location, or creates it. `use` runs in the same tick as the check that it is not closing. */
export async function withShared<Result>(
  key: string,
  create: () => Promise<Broker>,
  use: (broker: Broker, isNew: boolean) => Result | Promise<Result>,
): Promise<Result> {
  for (let opening = shared.get(key); opening; opening = shared.get(key)) {
    const broker = await opening;
    if (!broker.isClosing) return use(broker, false);
    await broker.close().catch(() => {});
  }
  const opening = create();
  const unshare = () => void shared.delete(key);
  shared.set(key, opening);
  opening.catch(unshare);
  const broker = await opening;
  broker.unshare = unshare;
  return use(broker, true);
}
