import { writeFileSync } from 'node:fs';
import type { Definitions, ImportResult } from '../../server/definitions-file';
import { type Call, type Command, EXIT, UsageError } from '../command';
import { describeSkipped } from '../findings';
import { ask, TARGET_OPTIONS } from '../target';
import { grouped } from '../terminal';
import { readInput } from '../values';

export const definitions: Command = {
  name: 'definitions',
  operands: ['import|export', '[FILE]'],
  summary: "Read or write RabbitMQ's definitions.json",
  details: [
    'Users, permissions, policies, virtual hosts, exchanges, queues and bindings. An export holds password hashes.',
    'An import names what it skips, and a file with a fault changes nothing.',
    'A FILE of - is the standard input or output. That is where an export goes by default.',
  ],
  options: TARGET_OPTIONS,

  async run(call) {
    const [action, file] = call.operands;
    if (action === 'export') await exportTo(call, file ?? '-');
    else if (action !== 'import') throw new UsageError("Say 'definitions import' or 'definitions export'");
    else if (file === undefined) throw new UsageError('Missing FILE');
    else await importFrom(call, file);
    return EXIT.ok;
  },
};

async function importFrom(call: Call, file: string): Promise<void> {
  const body = await readInput(file, 'the definitions');
  const { value } = await ask<ImportResult>(call, { method: 'POST', path: ['definitions'], body, creates: true });
  const counts = Object.entries(value.imported).map(([kind, count]) => `${kind} ${grouped(count)}`);
  call.terminal.result(value, [...describeSkipped(value.skipped), `Imported: ${counts.join(', ')}.`]);
}

async function exportTo(call: Call, file: string): Promise<void> {
  const { value } = await ask<Definitions>(call, { path: ['definitions'] });
  const text = JSON.stringify(value, null, 2);
  if (file === '-') return call.terminal.result(value, text.split('\n'));
  writeFileSync(file, `${text}\n`, { mode: 0o600 });
  call.terminal.result({ file }, [`Exported to ${file}.`]);
}
