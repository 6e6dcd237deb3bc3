import type { VNode } from 'preact';

const RING = 'M10 2.5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15';

const PATHS = {
  overview: 'M4 16v-5m6 5V4m6 12V8',
  requests: 'M3.5 5h13m-13 5h13m-13 5h8',
  inbox: 'M3 11l2-7h10l2 7v5H3zm0 0h4l1 2h4l1-2h4',
  machines: 'M3 3h5v5H3zm9 9h5v5h-5zM8 5.5h6.5V12',
  schedules: 'M3 5h14v12H3zm0 4h14M7 3v3m6-3v3',
  search: 'M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M13 13l4 4',
  copy: 'M7 7h9v9H7zM4 13V4h9',
  check: 'M4.5 10.5 8 14l7.5-8',
  good: `${RING}M6.8 10.2 9 12.4l4.2-4.6`,
  warn: 'M10 3l8 13.5H2zm0 5v4m0 2.2v.1',
  bad: `${RING}M7.5 7.5l5 5m0-5-5 5`,
  busy: `${RING}M10 6v4l2.5 2`,
  plain: `${RING}M7 10h6`,
  theme: `${RING}v15M10 6h6m-6 4h7m-7 4h6`,
};

export type IconName = keyof typeof PATHS;
export type Tone = 'good' | 'warn' | 'bad' | 'busy' | 'plain';

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 20 20" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
