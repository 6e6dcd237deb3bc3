import type { QueryConfig } from 'pg';
import { SetupError } from '../../request/errors.js';

const SET_LOCAL = /\bset\s+local\s+(time\s+zone|session\s+authorization|[\w."]+)/gi;
const SET_CONFIG = /set_config\s*\(\s*(?:'([^']+)'|\$(\d+))?(?![^()]*,\s*false\s*\))/gi;
const OTHER_NAMES: Record<string, string> = {
  'time zone': 'timezone',
  'session authorization': 'session_authorization',
  schema: 'search_path',
  names: 'client_encoding',
};

/** The settings that a text changes until the end of its transaction. What a function does inside itself does not show. */
export function localSettingsOf({ text, values }: QueryConfig, heads: string[][]): string[] {
  const setsLocal = heads.some(([verb, what]) => verb === 'set' && what === 'local');
  const bySet = (setsLocal ? [...text.matchAll(SET_LOCAL)] : []).map(([, name = '']) => {
    const plain = name.toLowerCase().replaceAll('"', '').replace(/\s+/, ' ');
    return OTHER_NAMES[plain] ?? plain;
  });
  const byCall = [...text.matchAll(SET_CONFIG)].map(([, literal, place]) => {
    const name: unknown = literal ?? values?.[Number(place) - 1];
    if (typeof name === 'string') return name.toLowerCase();
    throw new SetupError(
      'A joined client must undo set_config when its transaction ends. Give the name as a literal or a parameter.',
    );
  });
  return [...bySet, ...byCall];
}

export function readSettings(names: string[]): QueryConfig {
  return { text: 'select name, current_setting(name, true) as value from unnest($1::text[]) as name', values: [names] };
}

export function writeSettings(settings: ReadonlyMap<string, string | null>): QueryConfig {
  // The role comes back first, since it may be the one with the right to change the others.
  const text = `select set_config(name, value, true) from (
    select * from unnest($1::text[], $2::text[]) as setting (name, value)
    order by name <> 'session_authorization', name <> 'role') as ordered`;
  return { text, values: [[...settings.keys()], [...settings.values()]] };
}

/** Whether the text may take another role, or give up the one that it has. */
export function changesRole({ text, values = [] }: QueryConfig, heads: string[][]): boolean {
  const isRole = (word: unknown): boolean => /^(role|(session_)?authorization)$/i.test(String(word));
  if (heads.some(([verb, ...rest]) => verb === 'do' || (verb === 'reset' && rest[0] === 'all'))) return true;
  if (heads.some(([verb, ...rest]) => (verb === 'set' || verb === 'reset') && rest.slice(0, 3).some(isRole)))
    return true;
  return /set_config/i.test(text) && [...values, ...(text.match(/\w+/g) ?? [])].some(isRole);
}
