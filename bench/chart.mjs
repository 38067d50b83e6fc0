// A bar chart of ratios, as SVG. It has a background of its own, so it reads on a page of any colour.
const [WIDTH, TOP, ROW, BAR, LEFT, RIGHT] = [640, 48, 28, 18, 230, 70];

const STYLE = `
    svg { --paper: #fff; --ink: #1f2328; --edge: #d1d9e0; --bar: #0969da; --weakest: #9a6700 }
    @media (prefers-color-scheme: dark) {
      svg { --paper: #0d1117; --ink: #e6edf3; --edge: #3d444d; --bar: #4493f8; --weakest: #d29922 }
    }
    text { fill: var(--ink); font: 14px system-ui, sans-serif }
    .title { font-weight: 600; font-size: 15px }
    .paper { fill: var(--paper); stroke: var(--edge) }
    .bar { fill: var(--bar) }
    .weakest { fill: var(--weakest) }
  `;

const escaped = (text) => text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);

/** Rounded down, as in the tables. */
const times = (ratio) => `${ratio < 10 ? (Math.floor(ratio * 10) / 10).toFixed(1) : Math.floor(ratio)} ×`;

/** `bars` are `{ label, ratio, isWeakest }`. The scale is linear and starts at 0. */
export function drawChart(title, bars) {
  const height = TOP + bars.length * ROW + 8;
  const unit = (WIDTH - LEFT - RIGHT) / Math.max(...bars.map((bar) => bar.ratio));
  const shapes = bars.flatMap(({ label, ratio, isWeakest }, index) => {
    const [y, length] = [TOP + index * ROW, Math.max(1, Math.round(ratio * unit))];
    return [
      `<text x="${LEFT - 10}" y="${y + 14}" text-anchor="end">${escaped(label)}</text>`,
      `<rect class="${isWeakest ? 'weakest' : 'bar'}" x="${LEFT}" y="${y}" width="${length}" height="${BAR}" rx="2"/>`,
      `<text x="${LEFT + length + 8}" y="${y + 14}">${times(ratio)}</text>`,
    ];
  });
  const parts = [
    `<title>${escaped(`${title}: ${bars.map(({ label, ratio }) => `${label} ${times(ratio)}`).join('; ')}`)}</title>`,
    `<style>${STYLE}</style>`,
    `<rect class="paper" x="0.5" y="0.5" width="${WIDTH - 1}" height="${height - 1}" rx="6"/>`,
    `<text class="title" x="16" y="28">${escaped(title)}</text>`,
    ...shapes,
  ];
  const size = `width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" role="img" ${size}>\n  ${parts.join('\n  ')}\n</svg>\n`;
}
