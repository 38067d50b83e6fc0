const whole = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });

export const grouped = (count: number): string => whole.format(count);
export const compact = (count: number): string => short.format(count);
export const counted = (count: number, noun: string): string => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;
export const rate = (value: number): string => (value > 0 && value < 10 ? value.toFixed(1) : grouped(value));
export const clockTime = (at: number): string => new Date(at).toLocaleTimeString('en-GB');

export function bytes(size: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return power === 0 ? `${size} B` : `${(size / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${grouped(ms / 3_600_000)} h`;
}

/** Sixteen bytes a line: the offset, the bytes, and those that are ASCII. */
export function hexDump(hex: string): string {
  const lines = (hex.match(/.{1,32}/g) ?? []).map((line, index) => {
    const pairs = line.match(/../g) as string[];
    const letters = String.fromCharCode(...pairs.map((pair) => Number.parseInt(pair, 16))).replace(/[^ -~]/g, '.');
    return `${(index * 16).toString(16).padStart(4, '0')}  ${pairs.join(' ').padEnd(47)}  ${letters}`;
  });
  return lines.join('\n');
}
