import { useLayoutEffect, useState } from 'preact/hooks';
import type { Identity } from './shapes.js';

export type Params = Record<string, string | undefined>;

export interface Route {
  page: string;
  params: Params;
}

/** Routes live in the fragment, which keeps ids out of proxies' logs. */
export function href(page: string, params: Params = {}): string {
  // The empty scope is a scope of its own, and only an absent one means any.
  const isSet = (pair: [string, string | undefined]): pair is [string, string] =>
    Boolean(pair[1]) || (pair[0] === 'scope' && pair[1] === '');
  const query = String(new URLSearchParams(Object.entries(params).filter(isSet)));
  return `#/${page}${query && `?${query}`}`;
}

export function requestHref({ requestId, scope }: Identity): string {
  return href('request', { id: requestId, scope });
}

export function go(page: string, params?: Params): void {
  location.hash = href(page, params);
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [page, ...query] = hash.replace(/^#\/?/, '').split('?');
  return { page: page || 'overview', params: Object.fromEntries(new URLSearchParams(query.join('?'))) };
}
