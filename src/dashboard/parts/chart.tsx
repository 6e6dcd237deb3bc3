import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { number, timeOfDay } from '../data/format.js';
import type { Sample } from '../data/shapes.js';
import type { Tone } from './icon.js';

export interface Measure {
  field: Exclude<keyof Sample, 'at'>;
  name: string;
  tone: Tone;
}

export function total(series: Sample[], ...fields: Measure['field'][]): number {
  return series.reduce((sum, sample) => fields.reduce((part, field) => part + (sample[field] ?? 0), sum), 0);
}

/** The top of the scale: the next even number with two significant digits, so that the half-way line is round too. */
function ceiling(peak: number): number {
  const step = 2 * 10 ** Math.max(0, Math.floor(Math.log10(peak)) - 1);
  return Math.max(step, Math.ceil(peak / step) * step);
}

/** Stacked bars. The legend gives totals, or the peak of a `level`, and the values of the bar under the pointer. */
export function Chart({ series, measures, level }: { series: Sample[]; measures: Measure[]; level?: boolean }): VNode {
  const [pointed, setPointed] = useState<Sample>();
  const fields = measures.map(({ field }) => field);
  const peak = Math.max(...series.map((sample) => total([sample], ...fields)));
  const top = ceiling(peak);
  const isMissing = (sample: Sample): boolean => fields.some((field) => sample[field] === null);
  const hasGaps = series.some(isMissing);
  const ticks = [series[0], series[series.length >> 1]].map((sample) => sample && timeOfDay(sample.at));
  return (
    <figure class="chart">
      <figcaption>
        {measures.map(({ field, name, tone }) => (
          <span key={field} class={tone}>
            {pointed && isMissing(pointed) ? (
              'not measured'
            ) : (
              <>
                <b>{number(pointed ? total([pointed], field) : level ? peak : total(series, field))}</b> {name}
              </>
            )}
            {level && !pointed && (hasGaps ? ' at most, when measured' : ' at most')}
          </span>
        ))}
        {hasGaps && !pointed && <span class="unmeasured">no worker measured it</span>}
        {pointed && <time>{timeOfDay(pointed.at)}</time>}
      </figcaption>
      <div class="scale" aria-hidden="true" style={{ visibility: peak === 0 ? 'hidden' : undefined }}>
        <span>{number(top)}</span>
        <span>{number(top / 2)}</span>
        <span>0</span>
      </div>
      <div class="bars" aria-hidden="true" onPointerLeave={() => setPointed(undefined)}>
        {peak === 0 && !hasGaps && <p>None in this span</p>}
        {series.map((sample) => (
          <div
            key={sample.at}
            class={isMissing(sample) ? 'unmeasured' : undefined}
            onPointerEnter={() => setPointed(sample)}
          >
            {measures.map(
              ({ field, tone }) =>
                !!sample[field] && <i key={field} class={tone} style={{ height: `${(100 * sample[field]) / top}%` }} />,
            )}
          </div>
        ))}
      </div>
      <div class="ticks" aria-hidden="true">
        <span>{ticks[0]}</span>
        <span>{ticks[1]}</span>
        <span>now</span>
      </div>
    </figure>
  );
}
