// An adapter for `tests/conformance/run.mjs`: Leveret's client, and the broker at BROKER_URL.
import { connect } from 'leveret';

export default async () => ({ connect: () => connect(process.env.BROKER_URL) });
