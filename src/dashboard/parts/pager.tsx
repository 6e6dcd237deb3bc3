import type { VNode } from 'preact';
import { href, type Params } from '../data/route.js';

// Beyond this, the way back leads to the newest page.
const MOST_REMEMBERED = 50;

/** A cursor leads only to older pages, so `back` carries the cursors of those before this one. */
export function Pager({ page, params, next }: { page: string; params: Params; next: string | undefined }): VNode {
  const earlier = params.back?.split('.') ?? [];
  const to = (cursor: string | undefined, back: string[]): string =>
    href(page, { ...params, cursor, back: back.slice(-MOST_REMEMBERED).join('.') });
  return (
    <div class="row pager">
      {earlier.length > 0 && (
        <a class="button" href={to(undefined, [])}>
          Newest
        </a>
      )}
      {params.cursor && (
        <a class="button" href={to(earlier.at(-1), earlier.slice(0, -1))}>
          Newer
        </a>
      )}
      {next && (
        <a class="button" href={to(next, params.cursor ? [...earlier, params.cursor] : [])}>
          Older
        </a>
      )}
    </div>
  );
}
