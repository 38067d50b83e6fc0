import type { Command, Option } from './command';

const synopsis = ({ name, operands }: Command): string => [name, ...operands].join(' ');

function columns(rows: string[][]): string[] {
  const width = Math.max(...rows.map(([left]) => left.length));
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`);
}

function optionList(options: Record<string, Option>): string[] {
  const rows = Object.entries(options).map(([name, { short, value, summary }]) => [
    `${short ? `-${short}, ` : ''}--${name}${value ? ` ${value}` : ''}`,
    summary,
  ]);
  return ['Options:', ...columns(rows)];
}

export function overview(commands: Command[], options: Record<string, Option>): string[] {
  return [
    'Usage: leveret COMMAND [OPTIONS]',
    '',
    'Commands:',
    ...columns(commands.map((command) => [synopsis(command), command.summary])),
    '',
    ...optionList(options),
    '',
    "A location is a folder's path, or a URL such as file:./data.",
    'Exit codes: 0 done, 1 damage found or message unrouted, 2 wrong usage, 3 failed.',
  ];
}

export function commandHelp(command: Command, options: Record<string, Option>): string[] {
  const usage = `Usage: leveret ${synopsis(command)} [OPTIONS]`;
  return [usage, '', `${command.summary}.`, ...command.details, '', ...optionList(options)];
}
