import { type Channel, channel, tracingChannel } from 'node:diagnostics_channel';
import type { Diagnostics } from '../client/diagnostics';

function tracing(name: string): Diagnostics['publish'] & Diagnostics['deliver'] {
  const all = tracingChannel(name);
  const [start, end, error] = [all.start, all.end, all.error] as Channel[];
  return {
    isOn: () => start.hasSubscribers || end.hasSubscribers || error.hasSubscribers,
    trace: (run, context) => all.traceSync(run, context),
  };
}

export const diagnostics: Diagnostics = {
  publish: tracing('leveret:publish'),
  deliver: tracing('leveret:deliver'),
  hint: channel('leveret:hint'),
};
