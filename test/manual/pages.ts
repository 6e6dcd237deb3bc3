import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/programs.js';

const inDocs = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
export const PAGES = ['README.md', ...inDocs.map((name) => `docs/${name}`)];

export function textOf(page: string): string {
  return readFileSync(join(ROOT, page), 'utf8');
}

export function blocksOf(page: string): { language: string; code: string }[] {
  return [...textOf(page).matchAll(/^```(.*)\n([\s\S]*?)^```/gm)].map(([, language = '', code = '']) => ({
    language,
    code,
  }));
}

export function snippetsOf(page: string, ...languages: string[]): string[] {
  return blocksOf(page).flatMap(({ language, code }) => (languages.includes(language) ? code : []));
}
