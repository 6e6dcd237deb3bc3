import { RATE } from '../harness/suite.js';
import type { Results } from './results.js';
import { formatNumber, median, valuesOf } from './tables.js';

const LABELS: Record<string, string> = {
  floor: 'Floor: batched SQL, no queue',
  'pg-boss-by-hand': 'pg-boss, batched by hand',
  transitions: 'Onceward transitions',
  shared: 'Onceward shared handlers',
  handlers: 'Onceward handlers',
  'pg-boss': 'pg-boss',
  recipe: 'BullMQ and a Redis lock',
  dbos: 'DBOS',
};
const OURS = ['transitions', 'shared', 'handlers'];
const [LEFT, PANEL, BAR, ROW, TOP] = [200, 520, 450, 26, 34];

function panel(title: string, results: Results, left: number): string[] {
  const rates = Object.keys(LABELS).map((name) => median(valuesOf(results, [name, RATE])));
  const bars = Object.keys(LABELS).flatMap((name, row) => {
    const [rate = 0, y] = [rates[row], TOP + row * ROW];
    const width = Math.max(1, Math.round((BAR * rate) / Math.max(...rates)));
    return [
      `<rect x="${left}" y="${y}" width="${width}" height="18" fill="${OURS.includes(name) ? '#2563eb' : '#9ca3af'}"/>`,
      `<text x="${left + width + 6}" y="${y + 14}">${formatNumber(rate)}</text>`,
    ];
  });
  return [`<text x="${left}" y="22" font-weight="bold">${title}</text>`, ...bars];
}

/** The median rate of each contestant, as bars. */
export function chart(title: string, results: Results): string {
  const labels = Object.values(LABELS);
  const [width, height] = [LEFT + PANEL, TOP + labels.length * ROW + 6];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" font-family="sans-serif" font-size="13" fill="#111827">`,
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    ...labels.map(
      (label, row) => `<text x="${LEFT - 8}" y="${TOP + row * ROW + 14}" text-anchor="end">${label}</text>`,
    ),
    ...panel(title, results, LEFT),
    '</svg>\n',
  ].join('\n');
}
