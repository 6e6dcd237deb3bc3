import type { QueryConfig, QueryResult } from 'pg';

type Callback = (error: unknown, result?: QueryResult) => void;
export type Query = string | (QueryConfig & { callback?: Callback });
export type QueryMethod = (query: Query, ...rest: unknown[]) => Promise<QueryResult> | undefined;

/** pg's `query`, in its forms with a promise and with a callback. `onThrow` is given what a callback throws. */
export function queryMethod(
  run: (config: QueryConfig) => Promise<QueryResult>,
  onThrow: (error: unknown) => void,
): QueryMethod {
  return (query, ...rest) => {
    const values = rest.find(Array.isArray);
    const callback = (rest.find((given) => typeof given === 'function') ?? Object(query).callback) as
      | Callback
      | undefined;
    const result = run(toConfig(query, values));
    if (!callback) return result;
    result.then((answer) => callback(null, answer), callback).catch(onThrow);
    return undefined;
  };
}

export function toConfig(query: Query, values: unknown[] | undefined): QueryConfig {
  if (typeof query === 'string') return values ? { text: query, values } : { text: query };
  if ('submit' in query) throw new TypeError('This client takes plain queries, and no cursors or streams.');
  const { callback, ...config } = query;
  // Tagged templates such as sql-template-strings give their text through a getter.
  return { ...config, text: query.text, ...(values && { values }) };
}
