import { useEffect, useState } from 'preact/hooks';
import { apiEvents, asProblem, type Problem } from './api.js';

export interface Query<Data> {
  /** The last good answer, which outlasts a failed refresh. */
  data: Data | undefined;
  problem: Problem | undefined;
  /** When `data` came. */
  loadedAt?: string | undefined;
}

export function refreshAll(): void {
  apiEvents.dispatchEvent(new Event('changed'));
}

/** Loads when `key` changes, after each action, and as often as `everyMs` says while the tab is in view. */
export function useQuery<Data>(
  key: string,
  load: () => Promise<Data>,
  everyMs: (data: Data | undefined) => number | undefined = () => 5000,
): Query<Data> {
  const [state, setState] = useState<Query<Data> & { key: string }>();
  useEffect(() => {
    let timer: number | undefined;
    let latestLoad = 0;
    let data: Data | undefined;
    let loadedAt: string | undefined;
    const run = async (): Promise<void> => {
      clearTimeout(timer);
      const thisLoad = ++latestLoad;
      const outcome = await load().then(
        (loaded) => ({ data: loaded, problem: undefined }),
        (error: unknown) => ({ data, problem: asProblem(error) }),
      );
      if (thisLoad !== latestLoad) return;
      data = outcome.data;
      if (!outcome.problem) loadedAt = new Date().toISOString();
      setState({ key, ...outcome, loadedAt });
      const delay = everyMs(data);
      if (delay !== undefined) timer = window.setTimeout(runIfVisible, delay);
    };
    const runIfVisible = (): void => void (document.hidden || run());
    const ended = new AbortController();
    apiEvents.addEventListener('changed', run, { signal: ended.signal });
    document.addEventListener('visibilitychange', runIfVisible, { signal: ended.signal });
    void run();
    return () => {
      latestLoad++;
      clearTimeout(timer);
      ended.abort();
    };
  }, [key]);
  return state?.key === key ? state : { data: undefined, problem: undefined };
}
