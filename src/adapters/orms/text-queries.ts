import type { QueryConfig, QueryResult } from 'pg';
import type { Queryable } from '../postgres/driver.js';
import { prepareValue } from '../postgres/prepare-value.js';
import type { OrmClient } from './orm-client.js';

// Each ORM converts values in its own way, and an app may have added parsers, such as one that rounds a bigint.
// So only text passes through the ORM: parameters as pg would send them, and results as the statement's own parsers
// expect them.

const BOOLEAN = 16;

interface Answer {
  /** A JSON list of objects, whose values are text or null. */
  rows: string;
  /** The hex of a row of nulls in Postgres' binary format: a count, and then a type and a length for each column. */
  types: string;
}

/**
 * Runs Onceward's statements through an ORM. Only a SELECT can give rows, and an array or a time in them is
 * written as in JSON.
 */
export function textQueries(orm: OrmClient): Queryable {
  return {
    async query({ text, values = [], types }: QueryConfig): Promise<QueryResult> {
      const sent = values.map(asText);
      if (!isSelect(text)) {
        if (/\breturning\b/i.test(text)) throw new Error("Only a SELECT gives rows through an ORM's transaction.");
        await orm.run(text, sent);
        return { rows: [] as unknown[] } as QueryResult;
      }
      const [answer] = await orm.run(withTextAnswer(text), sent);
      return { rows: parseRows(answer as Answer, types) } as QueryResult;
    },
  };
}

/** A WITH clause that writes cannot be nested in another statement. */
function isSelect(text: string): boolean {
  return /^\s*select\b/i.test(text) || (/^\s*with\b/i.test(text) && !/\b(insert|update|delete)\b/i.test(text));
}

function asText(value: unknown): string | null {
  const prepared = prepareValue(value);
  return prepared === null || typeof prepared === 'string' ? prepared : `\\x${prepared.toString('hex')}`;
}

/** JSON does not tell a bigint from an integer, and `record_send` is the one way to ask SQL for the types of any row. */
function withTextAnswer(select: string): string {
  return `with answer as materialized (${select})
    select encode(record_send(row(blank.*)), 'hex') as types, (
      select coalesce(json_agg((
        select coalesce(json_object_agg(key, value), '{}') from json_each_text(to_json(answer.*)))), '[]')::text
      from answer) as rows
    from (select) one left join answer blank on false`;
}

function parseRows(answer: Answer, parsers: QueryConfig['types']): object[] {
  const header = Buffer.from(answer.types, 'hex');
  const parse = (text: string, column: number): unknown => {
    const type = header.readUInt32BE(4 + 8 * column);
    // JSON spells out `true` and `false`, where Postgres sends their first letters.
    const sent = type === BOOLEAN ? text.charAt(0) : text;
    return parsers ? parsers.getTypeParser(type)(sent) : sent;
  };
  return (JSON.parse(answer.rows) as Record<string, string | null>[]).map((row) =>
    Object.fromEntries(
      Object.entries(row).map(([name, text], column) => [name, text === null ? null : parse(text, column)]),
    ),
  );
}
