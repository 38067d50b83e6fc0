// All that the command prints passes through here, so that no name or path can steer a terminal.

import { printable } from '../common/printable';
import type { OnProgress } from '../host/recovery';

const CLEAR_LINE = '\r\x1b[K';
/** In milliseconds. Work that ends sooner shows no progress. */
const REDRAW_INTERVAL = 200;

export const grouped = (count: number): string => count.toLocaleString('en-US');

export const counted = (count: number, noun: string): string => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Lines in columns, of which the first `textColumns` are set to the left and the rest to the right. */
export function table(rows: string[][], textColumns: number): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells[0].map((_, at) => cells.reduce((width, row) => Math.max(width, row[at].length), 0));
  const pad = (cell: string, at: number) => (at < textColumns ? cell.padEnd(widths[at]) : cell.padStart(widths[at]));
  return cells.map((row) => row.map(pad).join('  '));
}

const canRedraw = (): boolean => process.stderr.isTTY && process.env.TERM !== 'dumb';

export class Terminal {
  private showsProgress = false;
  /** Whether `progress` has drawn its line since `during` last had a turn. */
  private hasProgressed = false;

  constructor(private readonly isJson: boolean) {}

  print(lines: string[]): void {
    this.write(process.stdout, lines);
  }

  /** Prints `value` with `--json`, and otherwise `lines`. */
  result(value: object, lines: string[]): void {
    this.print(this.isJson ? [JSON.stringify(value)] : lines);
  }

  /** For the operator, on stderr, so that stdout holds only the result. */
  note(line: string): void {
    this.write(process.stderr, [line]);
  }

  error({ code, message }: Error & { code?: string }, advice: string[]): void {
    if (this.isJson) this.print([JSON.stringify({ error: { code, message } })]);
    else this.write(process.stderr, [`leveret: ${message}`, ...advice]);
  }

  /** Keeps one line up to date on stderr, if that is a terminal, until something else is printed. */
  progress(label: string): OnProgress | undefined {
    if (!canRedraw()) return undefined;
    let drawnAt = performance.now();
    return (done, total) => {
      if (performance.now() - drawnAt < REDRAW_INTERVAL) return;
      drawnAt = performance.now();
      const share = `${Math.floor((done / total) * 100)}% of ${grouped(Math.ceil(total / 2 ** 20))} MiB`;
      this.hasProgressed = true;
      this.redraw(`${label}: ${share}`);
    };
  }

  /** Like `progress`, for work whose size is not known: it shows the time taken, unless a part shows its progress. */
  during<Result>(label: string, work: Promise<Result>): Promise<Result> {
    if (!canRedraw()) return work;
    let seconds = 0;
    const timer = setInterval(() => {
      seconds++;
      if (!this.hasProgressed) this.redraw(`${label}: ${seconds} s`);
      this.hasProgressed = false;
    }, 1000);
    return work.finally(() => clearInterval(timer));
  }

  private redraw(line: string): void {
    this.showsProgress = true;
    process.stderr.write(`${CLEAR_LINE}${printable(line)}`);
  }

  private write(stream: NodeJS.WriteStream, lines: string[]): void {
    if (this.showsProgress) process.stderr.write(CLEAR_LINE);
    this.showsProgress = false;
    stream.write(lines.map((line) => `${printable(line)}\n`).join(''));
  }
}
