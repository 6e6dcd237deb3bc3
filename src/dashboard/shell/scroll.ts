import { useLayoutEffect } from 'preact/hooks';

const RESTORE_MS = 5000;

/**
 * Starts a new page at its top, and a page that one has come back to where it was left. The browser cannot do that,
 * since the page is still short when it tries.
 */
export function useScrollMemory(pageKey: string): void {
  useLayoutEffect(() => {
    history.scrollRestoration = 'manual';
    const hash = location.hash;
    const wanted: number = history.state?.scrollY ?? 0;
    const ended = new AbortController();
    const { signal } = ended;
    let restoring = wanted > 0;
    const restore = (): void => {
      scrollTo(0, wanted);
      if (scrollY >= wanted - 1) stopRestoring();
    };
    const growth = new ResizeObserver(restore);
    const stopRestoring = (): void => {
      restoring = false;
      growth.disconnect();
    };
    const timer = setTimeout(stopRestoring, RESTORE_MS);
    scrollTo(0, 0);
    if (restoring) growth.observe(document.body);
    for (const type of ['wheel', 'touchmove', 'keydown'])
      addEventListener(type, stopRestoring, { signal, passive: true });
    // Browsers limit how often the history may be written, so it is written when the page is about to be left.
    const remember = (): void => {
      if (!restoring && location.hash === hash) history.replaceState({ scrollY }, '');
    };
    for (const type of ['click', 'submit', 'scrollend']) addEventListener(type, remember, { signal, capture: true });
    return () => {
      clearTimeout(timer);
      stopRestoring();
      ended.abort();
    };
  }, [pageKey]);
}
