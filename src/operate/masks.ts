import type { Queryable } from '../adapters/postgres/driver.js';
import { plainArray, queryRows, withinBatchBytes } from '../adapters/postgres/sql.js';
import type { App } from '../define/app.js';
import { groupBy } from '../flow/lists.js';
import { Mask } from '../request/hide.js';
import { isGuard } from '../request/identity.js';
import { finishedAmong } from '../results/distributed-sql.js';

const MOST_GENERATIONS = 8;

/** What the commands of an app hide, by this process's code and by that of the workers of the last day. */
export class HiddenFields {
  private constructor(
    /** A value may pass from one command to another, so a name that any command hides is hidden in all. */
    readonly names: string[],
    private readonly knownCommands: ReadonlySet<string>,
  ) {}

  static async read(on: Queryable, app: App): Promise<HiddenFields> {
    const rows = await queryRows<{ hide: string; commands: string }>(
      on,
      `select distinct to_jsonb(hide) as hide, to_jsonb(commands) as commands
       from onceward.workers where app = $1 and hide is not null`,
      [app.name],
    );
    const reported = (column: 'hide' | 'commands'): string[] => rows.flatMap((row) => JSON.parse(row[column]));
    const names = new Set([...ownHiddenNames(app), ...reported('hide')]);
    return new HiddenFields([...names], new Set([...app.commands.keys(), ...reported('commands')]));
  }

  /** Nothing says what an unknown command hides, so its mask hides everything. */
  maskFor(command: string): Mask {
    return new Mask(this.names, !this.knownCommands.has(command) && !isGuard({ command }));
  }
}

export function ownHiddenNames(app: App): string[] {
  return [...new Set([...app.commands.values()].flatMap(({ hide }) => hide))];
}

/** A request's mask, which has learned the hidden values of its input and of those of its ancestors. */
export interface RequestMask {
  mask: Mask;
  /** Its own input as JSON text, if that may hold a hidden field. */
  input: string | undefined;
}

interface Source {
  seqs: string;
  seq: string;
  command: string;
  input: string | null;
  fits: boolean;
}

// Each request is read once, however many of the listed ones descend from it.
const SOURCES = `
  with recursive family (listed, seq, depth) as (
    select seq, seq, 0 from unnest($1::bigint[]) as seq
    union
    select listed, parent_seq, depth + 1 from family cross join lateral (
      select parent_seq from onceward.children where child_seq = family.seq and created limit 1) parent
    where depth < ${MOST_GENERATIONS})
  select seqs, seq, command, fits, case when fits then input end as input from (
    select *, ${withinBatchBytes('octet_length(input)')} as fits from (
      select seqs, member.seq, command,
        case when exists (select from unnest($2::text[]) as name where strpos(input, name) > 0) then input end as input
      from (select seq, string_agg(listed::text, ',') as seqs from family group by seq) member join (
        select seq, command, input from onceward.pending where seq = any(array(select seq from family))
        union all select seq, command, input from ${finishedAmong('select seq from family', 'input')}
      ) request using (seq)) found) sized`;

/** Gives a mask for each request. One whose sources are too large to read hides everything. */
export async function readMasks(
  on: Queryable,
  hidden: HiddenFields,
  requests: { seq: string; command: string }[],
): Promise<RequestMask[]> {
  const quoted = hidden.names.map((name) => JSON.stringify(name));
  const sources = await queryRows<Source>(on, SOURCES, [plainArray(requests, ({ seq }) => seq), quoted]);
  const links = sources.flatMap((source) => {
    const input: unknown = JSON.parse(source.input ?? 'null');
    return source.seqs.split(',').map((listed) => ({ listed, source, input }));
  });
  const byRequest = groupBy(links, ({ listed }) => listed);
  return requests.map(({ seq, command }) => {
    const mask = hidden.maskFor(command);
    const own = byRequest.get(seq) ?? [];
    for (const { source, input } of own) {
      mask.learn(input);
      mask.hidesAll ||= !source.fits || hidden.maskFor(source.command).hidesAll;
    }
    return { mask, input: own.find(({ source }) => source.seq === seq)?.source.input ?? undefined };
  });
}
