// All that the command prints passes through here, so that no name or path can steer a terminal.
import type { OnProgress } from '../storage/copies';

/** Control characters, line breaks, and the marks that reorder text. */
const UNSAFE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;
const CLEAR_LINE = '\r\x1b[K';
/** In milliseconds. Work that ends sooner shows no progress. */
const REDRAW_INTERVAL = 200;

/** The escapes are JSON's, so JSON text keeps its meaning. */
function printable(line: string): string {
  return line.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export const grouped = (count: number): string => count.toLocaleString('en-US');

export const counted = (count: number, noun: string): string => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;

export class Terminal {
  private showsProgress = false;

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
    if (!process.stderr.isTTY || process.env.TERM === 'dumb') return undefined;
    let drawnAt = performance.now();
    return (done, total) => {
      if (performance.now() - drawnAt < REDRAW_INTERVAL) return;
      drawnAt = performance.now();
      this.showsProgress = true;
      const share = `${Math.floor((done / total) * 100)}% of ${grouped(Math.ceil(total / 2 ** 20))} MiB`;
      process.stderr.write(`${CLEAR_LINE}${printable(label)}: ${share}`);
    };
  }

  private write(stream: NodeJS.WriteStream, lines: string[]): void {
    if (this.showsProgress) process.stderr.write(CLEAR_LINE);
    this.showsProgress = false;
    stream.write(lines.map((line) => `${printable(line)}\n`).join(''));
  }
}
